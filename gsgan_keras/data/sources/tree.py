"""Finding the image files in a folder, in zips, or in a folder of zips."""

import collections
import io
import os
import stat
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any, NamedTuple

from gsgan_keras.data.decoding import IMAGE_SUFFIXES, SIGNATURE, SIGNATURE_BYTES, BadImage, suffix_of
from gsgan_keras.data.sources import zips
from gsgan_keras.data.sources.layout import role_of
from gsgan_keras.errors import UserError
from gsgan_keras.names import normalize

_LITTER = {"__macosx", "$recycle.bin", "system volume information", "@eadir", "lost+found", "#recycle"}
_LITTER |= {"thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r"}


class Entry(NamedTuple):
    name: str  # Its path in the tree.
    version: str
    location: str | zipfile.ZipInfo
    archive: zipfile.ZipFile | None = None

    def open(self, limit: int = -1) -> IO[bytes]:
        """The contents, of which only the first `limit` bytes may be there."""
        if isinstance(self.location, str):
            return open(self.location, "rb")  # noqa: PTH123 (making a Path takes longer than the read)
        assert self.archive
        return io.BytesIO(zips.read(self.archive, self.location, limit))

    def read(self) -> bytes:
        try:
            with self.open() as file:
                return file.read()
        except BadImage as error:
            raise UserError(f"Can't read {self.name}: {error}. Download or copy the zip again.") from None

    def starts_as_image(self) -> bool:
        try:
            with self.open(SIGNATURE_BYTES) as file:
                return bool(SIGNATURE.match(file.read(SIGNATURE_BYTES)))
        except (OSError, BadImage):
            return False


def _is_litter(name: str) -> bool:
    return name.startswith(".") or name.lower() in _LITTER or name.endswith(":Zone.Identifier")


class Tree(ExitStack):
    """The files under `root`, with every zip as if it were unpacked where it lies.

    Attributes:
        images: sorted by their paths.
        images_in: how many images each folder holds directly, by its path with a final slash.
        folders: the paths of all folders, with images or without.
        extras: the files whose names are among `wanted`, by name.
        ignored: the other files.
        unpacked: the zips that were passed over for a folder of the same name.
    """

    def __init__(self, root: Path, wanted: frozenset[str]) -> None:
        super().__init__()
        self.images_in: collections.Counter[str] = collections.Counter()
        self.folders: set[str] = set()
        self.extras: dict[str, Entry] = {}
        self.ignored: list[str] = []
        self.unpacked: list[str] = []
        self._wanted = wanted
        try:
            self.images = sorted(self._top(root), key=lambda entry: (entry.name, entry.archive is not None))
        except BaseException:
            self.close()
            raise

    def _top(self, root: Path) -> Iterator[Entry]:
        if root.is_dir():
            yield from self._walk(os.fspath(root), "", (root.resolve(),))
            return
        if root.is_file():
            with root.open("rb") as file:
                if file.read(2) == b"PK" or suffix_of(root.name) == "zip":
                    yield from self._unpack(root, "", "")
                    return
            yield from self._sort_out("", normalize(root.name), "", os.fspath(root))

    def _walk(self, path: str, folder: str, ancestors: tuple[Path, ...]) -> Iterator[Entry]:
        is_run = all(Path(path, name).exists() for name in ("run.json", "history.jsonl"))
        if is_run and folder:  # Its sheets are not data, and they change as it trains.
            return
        self.folders.add(folder)
        subfolders, archives = [], []
        with os.scandir(path) as children:
            for child in children:
                if _is_litter(child.name) or (is_run and child.name == "samples"):
                    continue
                name = normalize(child.name)
                try:
                    status = child.stat()
                except OSError:  # A broken link. If it names an image, decoding reports it.
                    yield from self._sort_out(folder, name, "", child.path)
                    continue
                if stat.S_ISDIR(status.st_mode):
                    subfolders.append((name, child.path))
                elif not stat.S_ISREG(status.st_mode):
                    self.ignored.append(folder + name)
                elif name[-4:].lower() == ".zip":
                    archives.append((name[:-4], Path(child.path)))
                else:
                    version = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
                    yield from self._sort_out(folder, name, version, child.path)
        filled = set()
        for name, subfolder in sorted(subfolders):
            if (real := Path(subfolder).resolve()) not in ancestors:  # A link may lead back up.
                for entry in self._walk(subfolder, f"{folder}{name}/", (*ancestors, real)):
                    filled.add(name)
                    yield entry
        roles = {role_of(stem) for stem, _ in archives}
        for stem, archive in sorted(archives):
            if stem in filled:
                self.unpacked.append(f"{folder}{stem}.zip")
            elif len(roles) > 1 and None not in roles:  # train.zip and test.zip must not be merged.
                yield from self._unpack(archive, f"{folder}{role_of(stem)}/", "")
            else:
                yield from self._unpack(archive, folder, f"{stem}/" if len(archives) > 1 or filled else "")

    def _unpack(self, path: Path, folder: str, loose_folder: str) -> Iterator[Entry]:
        """The zip's images under `folder`. Those in no folder of the zip go in `loose_folder`."""
        archive, last_parent, parent = self.enter_context(zips.opened(path)), None, None
        for member in archive.infolist():
            stored_parent, _, name = normalize(zips.path_of(member)).rpartition("/")
            if stored_parent != last_parent:
                parts = [part for part in stored_parent.split("/") if part not in ("", ".", "..")]
                last_parent, parent = stored_parent, None
                if not any(map(_is_litter, parts)):
                    parent = folder + ("".join(f"{part}/" for part in parts) or loose_folder)
                    self.folders.add(parent)
            if name and parent is not None and not _is_litter(name):
                yield from self._sort_out(parent, name, f"{member.CRC}", member, archive)

    def _sort_out(self, folder: str, name: str, version: str, *place: Any) -> list[Entry]:
        """The file's entry if it is an image, by its extension or else by its first bytes."""
        entry = Entry(folder + name, version, *place)
        if suffix_of(name) in IMAGE_SUFFIXES or entry.starts_as_image():
            self.images_in[folder] += 1
            return [entry]
        if name.lower() in self._wanted:
            self.extras[name.lower()] = entry
        else:
            self.ignored.append(entry.name)
        return []
