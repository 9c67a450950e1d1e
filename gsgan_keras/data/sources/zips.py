"""Reading a zip one member at a time.

`zipfile` keeps an object for every member, about 250 MB for 500,000 images. The record layouts are
those of PKWARE's APPNOTE.TXT, section 4.3.
"""

import bz2
import mmap
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from gsgan_keras.data.decoding import BadImage
from gsgan_keras.errors import UserError

MAX_MEMBER_BYTES = 2**30

_END, _END64 = struct.Struct("<12xII"), struct.Struct("<40xQQ")
_END64_AND_LOCATOR_BYTES = 76
_CENTRAL = struct.Struct("<4s4xHH4xIIIHHH8xI")
_LOCAL = struct.Struct("<26xHH")
_ENCRYPTED = 1
_STORED, _DEFLATED, _BZIP2 = 0, 8, 12
_ZIP64_FIELD, _UNICODE_PATH_FIELD, _SEE_ZIP64 = 0x0001, 0x7075, 0xFFFFFFFF


class Member(NamedTuple):
    offset: int
    packed_size: int
    size: int
    method: int
    crc: int


class Zip:
    """A mapped zip file. Any thread may `read`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if not path.stat().st_size:
            raise self._damaged()
        with path.open("rb") as file:
            self._data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)

    def close(self) -> None:
        self._data.close()

    def _damaged(self) -> UserError:
        return UserError(f"{self.path} is not a whole zip file. Download or copy it again.")

    def members(self) -> Iterator[tuple[str, Member]]:
        """Each member with its path. That of a folder ends in a slash."""
        try:
            yield from self._members()
        except (struct.error, StopIteration, RuntimeError):
            raise self._damaged() from None

    def _members(self) -> Iterator[tuple[str, Member]]:
        data = self._data
        end = data.rfind(b"PK\5\6", max(0, len(data) - 2**17))
        if end < 0:
            raise self._damaged()
        length, start = _END.unpack_from(data, end)
        if (end64 := end - _END64_AND_LOCATOR_BYTES) >= 0 and data[end64 : end64 + 4] == b"PK\6\6":
            end, (length, start) = end64, _END64.unpack_from(data, end64)
        position = end - length
        prefix = position - start  # Bytes before the first member, as in a self-extracting zip.
        if prefix < 0:
            raise self._damaged()
        while position < end:
            magic, flags, method, crc, packed_size, size, name_bytes, extra_bytes, comment_bytes, offset = (
                _CENTRAL.unpack_from(data, position)
            )
            if magic != b"PK\1\2":
                raise self._damaged()
            extra = position + _CENTRAL.size + name_bytes
            name = data[extra - name_bytes : extra]
            position = extra + extra_bytes + comment_bytes
            for kind, field in _fields(data[extra : extra + extra_bytes]) if extra_bytes else ():
                if kind == _UNICODE_PATH_FIELD:
                    name = field[5:] or name
                elif kind == _ZIP64_FIELD:
                    wide = iter(struct.unpack_from(f"<{len(field) // 8}Q", field))
                    narrow = (size, packed_size, offset)
                    size, packed_size, offset = [next(wide) if one == _SEE_ZIP64 else one for one in narrow]
            if flags & _ENCRYPTED or method not in (_STORED, _DEFLATED, _BZIP2):
                fault = "has a password" if flags & _ENCRYPTED else "uses an unusual compression"
                raise UserError(f"{self.path} {fault}. Unpack it, and give the folder instead.")
            try:
                text = name.decode()  # macOS and Linux write UTF-8 without setting its flag.
            except UnicodeDecodeError:
                text = name.decode("cp437")
            yield text.replace("\\", "/"), Member(prefix + offset, packed_size, size, method, crc)

    def read(self, member: Member, limit: int | None = None) -> bytes:
        """The member's contents, or only their first `limit` bytes."""
        if limit is None and member.size > MAX_MEMBER_BYTES:
            raise BadImage("over the limit of 1 GiB for a file in a zip")
        size = min(member.size, limit or member.size)
        try:
            start = member.offset + _LOCAL.size + sum(_LOCAL.unpack_from(self._data, member.offset))
            packed = self._data[start : start + min(member.packed_size, 2**20 if limit else 2**31)]
            if member.method == _STORED or not size:
                contents = packed[:size]
            else:
                unpacker = zlib.decompressobj(-15) if member.method == _DEFLATED else bz2.BZ2Decompressor()
                contents = unpacker.decompress(packed, size)
        except (struct.error, zlib.error, OSError):
            raise BadImage("damaged inside the zip") from None
        if limit is None and zlib.crc32(contents) != member.crc:
            raise BadImage("damaged inside the zip")
        return contents


def _fields(extra: bytes) -> Iterator[tuple[int, bytes]]:
    while len(extra) >= 4:
        kind, length = struct.unpack_from("<HH", extra)
        yield kind, extra[4 : 4 + length]
        extra = extra[4 + length :]
