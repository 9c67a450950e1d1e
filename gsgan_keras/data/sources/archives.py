"""Files inside other files: zips, tars, and Hugging Face's Parquet files of images."""

import contextlib
import json
import mmap
import re
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gsgan_keras import files
from gsgan_keras.data.decoding import BadImage
from gsgan_keras.errors import UserError
from gsgan_keras.files import short_hash, stamp

MAX_MEMBER_BYTES = 2**30
PACKED = re.compile(r"\.(tar|tgz|tar\.(gz|bz2|xz)|(?<!metadata\.)parquet)$", re.IGNORECASE)
_ENCRYPTED, _UTF8 = 0x1, 0x800
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2)
_UNICODE_PATH = re.compile(rb"up(..)\x01....", re.DOTALL)  # Info-ZIP's field: its length and a checksum.

Index = Iterator[tuple[str, int, int]]  # Each file's path, start and end.


def members(path: Path, stack: contextlib.ExitStack) -> Iterator[tuple[str, str, Any, Any]]:
    """Each file's path, its version, and the two arguments of `read` for it. `stack` closes the archive."""
    if PACKED.search(path.name):
        folder, version = _indexed(path), short_hash(stamp(path))
        with (folder / "contents" if (folder / "contents").exists() else path).open("rb") as file:
            mapped = stack.enter_context(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        for name, start, end in json.loads((folder / "index.json").read_bytes()):
            yield name, version, slice(start, end), mapped
        return
    try:
        archive = stack.enter_context(zipfile.ZipFile(path))
    except (zipfile.BadZipFile, UnicodeDecodeError, NotImplementedError):
        raise UserError(f"{path} is not a whole zip file. Download or copy it again.") from None
    for member in archive.infolist():
        if member.flag_bits & _ENCRYPTED or member.compress_type not in _METHODS:
            fault = "has a password" if member.flag_bits & _ENCRYPTED else "uses an unusual compression"
            raise UserError(f"{path} {fault}. Unpack it, and give the folder instead.")
        name = member.filename  # macOS and Linux write UTF-8 without saying so, and Windows backslashes.
        with contextlib.suppress(UnicodeError):
            if field := _UNICODE_PATH.search(member.extra):
                name = member.extra[field.end() :][: int.from_bytes(field[1], "little") - 5].decode() or name
            elif not (member.flag_bits & _UTF8 or name.isascii()):
                name = name.encode("cp437").decode()
        yield name.replace("\\", "/"), str(member.CRC), member, archive


def read(member: Any, archive: Any, limit: int = -1) -> bytes:
    """The member's contents, or only their first `limit` bytes. Any thread may call this."""
    size = member.stop - member.start if isinstance(member, slice) else member.file_size
    if limit < 0 and size > MAX_MEMBER_BYTES:
        raise BadImage("over the limit of 1 GiB for a file in an archive")
    if isinstance(member, slice):
        return archive[member.start : member.stop if limit < 0 else member.start + min(size, limit)]
    try:
        with archive.open(member) as file:
            return file.read(size + 1 if limit < 0 else limit)
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError):
        raise BadImage("damaged inside the zip") from None


def _indexed(path: Path) -> Path:
    """A folder in the cache with the archive's index and, unless it is a plain tar, its unpacked contents."""
    folder = files.cache_dir("archives") / short_hash(path.resolve()) / short_hash(stamp(path))
    with files.locked(folder.parent):
        if not folder.exists():
            for stale in folder.parent.glob("*/"):
                shutil.rmtree(stale, ignore_errors=True)
            with files.atomic(folder) as scratch:
                scratch.mkdir()
                unpack = _unpack_parquet if path.suffix.lower() == ".parquet" else _unpack_tar
                try:
                    (scratch / "index.json").write_text(json.dumps(list(unpack(path, scratch / "contents"))))
                except Exception as error:  # Each decompressor has errors of its own.
                    if getattr(error, "errno", None) or isinstance(error, UserError):
                        raise
                    raise UserError(f"{path} is damaged or cut short. Download or copy it again.") from None
    return folder


def _unpack_tar(path: Path, contents: Path) -> Index:
    with tarfile.open(path) as archive:
        if not hasattr(archive.fileobj, "raw"):  # It is compressed.
            with contents.open("wb") as file:
                archive.fileobj.seek(0)
                shutil.copyfileobj(archive.fileobj, file, 2**20)  # type: ignore
    with tarfile.open(contents if contents.exists() else path) as archive:
        while member := archive.next():
            if member.isfile() or member.islnk():  # A hard link is how a tar stores a second copy.
                stored = member if member.isfile() else archive.getmember(member.linkname)
                yield member.name, stored.offset_data, stored.offset_data + stored.size


def _unpack_parquet(path: Path, contents: Path) -> Index:
    """Each row's image as a file, and the other columns as their metadata.jsonl."""
    import pyarrow.parquet

    table, lines = pyarrow.parquet.ParquetFile(path), list[str]()
    about = json.loads((table.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
    names = {k: v["names"] for k, v in about.get("info", {}).get("features", {}).items() if "names" in v}
    images = [each.name for each in table.schema_arrow if re.search(r"\b(large_)?binary\b", str(each.type))]
    with contents.open("wb") as file:
        for row in (row for batch in table.iter_batches(64) for row in batch.to_pylist()) if images else ():
            image, *_ = map(row.pop, images)
            row |= {key: dict(enumerate(names[key])).get(row[key]) for key in names.keys() & row.keys()}
            name, start = f"{path.stem}-{len(lines):08}.png", file.tell()
            yield (
                name,
                start,
                start + file.write((image["bytes"] if isinstance(image, dict) else image) or b""),
            )
            lines.append(json.dumps(row | {"file_name": name}, default=str))
        yield (
            "metadata.jsonl",
            file.tell(),
            file.tell() + file.write("\n".join([*lines, ""]).encode() or b"\n"),
        )
