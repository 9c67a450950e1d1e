"""Zips as other systems write them."""

import contextlib
import re
import zipfile
import zlib
from pathlib import Path

from gsgan_keras.data.decoding import BadImage
from gsgan_keras.errors import UserError

MAX_MEMBER_BYTES = 2**30
_ENCRYPTED, _UTF8 = 0x1, 0x800
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2)
_UNICODE_PATH = re.compile(
    rb"up(..)\x01....", re.DOTALL
)  # Info-ZIP's extra field: its length and a checksum.


def opened(path: Path) -> zipfile.ZipFile:
    try:
        archive = zipfile.ZipFile(path)
    except (zipfile.BadZipFile, UnicodeDecodeError, NotImplementedError):
        raise UserError(f"{path} is not a whole zip file. Download or copy it again.") from None
    for member in archive.infolist():
        if member.flag_bits & _ENCRYPTED or member.compress_type not in _METHODS:
            archive.close()
            fault = "has a password" if member.flag_bits & _ENCRYPTED else "uses an unusual compression"
            raise UserError(f"{path} {fault}. Unpack it, and give the folder instead.")
    return archive


def path_of(member: zipfile.ZipInfo) -> str:
    """macOS and Linux write UTF-8 without saying so, and Windows may write backslashes."""
    name = member.filename
    with contextlib.suppress(UnicodeError):
        if field := _UNICODE_PATH.search(member.extra):
            name = member.extra[field.end() :][: int.from_bytes(field[1], "little") - 5].decode() or name
        elif not (member.flag_bits & _UTF8 or name.isascii()):
            name = name.encode("cp437").decode()
    return name.replace("\\", "/")


def read(archive: zipfile.ZipFile, member: zipfile.ZipInfo, limit: int = -1) -> bytes:
    """The member's contents, or only their first `limit` bytes. Any thread may call this."""
    if limit < 0 and member.file_size > MAX_MEMBER_BYTES:
        raise BadImage("over the limit of 1 GiB for a file in a zip")
    try:
        with archive.open(member) as file:
            return file.read(member.file_size + 1 if limit < 0 else limit)
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError):
        raise BadImage("damaged inside the zip") from None
