"""Finding the files in a folder, in an archive, or in a folder of archives."""

import io
import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any, NamedTuple

from gsgan_keras.data.decoding import IMAGE_SUFFIXES, SIGNATURE, SIGNATURE_BYTES, BadImage, suffix_of
from gsgan_keras.data.sources import archives
from gsgan_keras.data.sources.base import Table
from gsgan_keras.data.sources.layout import folder_of, role_of
from gsgan_keras.errors import UserError
from gsgan_keras.files import stamp
from gsgan_keras.names import normalize

_LITTER = {"__macosx", "$recycle.bin", "system volume information", "@eadir", "lost+found", "#recycle"}
_LITTER |= {"thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r"}


class Entry(NamedTuple):
    name: str  # Its path in the tree.
    version: str
    location: Any
    archive: Any = None

    @property
    def file_name(self) -> str:
        return self.name.rpartition("/")[2].lower()

    def open(self, limit: int = -1) -> IO[bytes]:
        """The contents, of which only the first `limit` bytes may be there."""
        if self.archive is None:
            return open(self.location, "rb")  # noqa: PTH123 (making a Path takes longer than the read)
        file = io.BytesIO(archives.read(self.location, self.archive, limit))
        file.name = self.name
        return file

    def read(self, limit: int = -1) -> bytes:
        try:
            with self.open(limit) as file:
                return file.read(limit)
        except (BadImage, OSError) as error:
            if limit > 0:
                return b""
            raise UserError(f"Can't read {self.name}: {error}. Download or copy it again.") from None


def _is_litter(name: str) -> bool:
    return name.startswith(".") or name.lower() in _LITTER or name.endswith(":Zone.Identifier")


class Tree:
    """The files under `root`, with every zip, and if `packed` every other archive, as if unpacked where it lies.

    It has the `images`, by their extensions or first bytes, and the `others`, both sorted by their paths; all
    `folders`, each with a final slash; and the archives that are already `unpacked` to a folder of their name.
    """

    def __init__(self, root: Path, packed: bool, stack: ExitStack) -> None:
        self.root, self._packed, self._stack = root, packed, stack
        self.images, self.others = list[Entry](), list[Entry]()
        self.folders, self.unpacked = set[str](), list[str]()
        for entry in self._top(root):
            is_image = suffix_of(entry.name) in IMAGE_SUFFIXES or SIGNATURE.match(entry.read(SIGNATURE_BYTES))
            (self.images if is_image else self.others).append(entry)
        self.images.sort(key=lambda entry: (entry.name, entry.archive is not None))
        self.others.sort(key=lambda entry: entry.name)

    def tables(self, file_names: Sequence[str]) -> list[Table]:
        found = (each for each in self.others if each.file_name in file_names)
        return [Table(f"{each.name} in {self.root}", each.read(), folder_of(each.name)) for each in found]

    def _stem(self, name: str) -> str | None:
        """An archive's name without its extension, or None for any other file."""
        if name[-4:].lower() == ".zip":
            return name[:-4]
        return archives.PACKED.sub("", name) if self._packed and archives.PACKED.search(name) else None

    def _top(self, root: Path) -> Iterator[Entry]:
        if root.is_dir():
            yield from self._walk(os.fspath(root), "", (root.resolve(),))
        elif root.is_file():
            entry = Entry(normalize(root.name), stamp(root), root)
            is_archive = self._stem(root.name) is not None or entry.read(2) == b"PK"
            yield from self._unpack(root, "", "") if is_archive else [entry]

    def _walk(self, path: str, folder: str, ancestors: tuple[Path, ...]) -> Iterator[Entry]:
        is_run = all(Path(path, name).exists() for name in ("run.json", "history.jsonl"))
        if is_run and folder:  # Its sheets are not data, and they change as it trains.
            return
        self.folders.add(folder)
        subfolders, packs, filled = [], [], set()
        with os.scandir(path) as children:
            for child in children:
                if _is_litter(child.name) or (is_run and child.name == "samples"):
                    continue
                name = normalize(child.name)
                try:
                    status = child.stat()
                except OSError:  # A broken link. If it names an image, decoding reports it.
                    yield Entry(folder + name, "", child.path)
                    continue
                if stat.S_ISDIR(status.st_mode):
                    subfolders.append((name, child.path))
                elif (stem := self._stem(name)) is not None:
                    packs.append((stem, Path(child.path)))
                elif stat.S_ISREG(status.st_mode):
                    yield Entry(folder + name, stamp(status), child.path)
        for name, subfolder in sorted(subfolders):
            if (real := Path(subfolder).resolve()) not in ancestors:  # A link may lead back up.
                before = len(self.images)
                yield from self._walk(subfolder, f"{folder}{name}/", (*ancestors, real))
                filled |= {name} if len(self.images) > before else set()
        roles = {role_of(stem) for stem, _ in packs}
        for stem, archive in sorted(packs):
            if stem in filled:
                self.unpacked.append(folder + archive.name)
            elif len(roles) > 1 and None not in roles:  # train.zip and test.zip must not be merged.
                yield from self._unpack(archive, f"{folder}{role_of(stem)}/", "")
            else:
                yield from self._unpack(archive, folder, f"{stem}/" if len(packs) > 1 or filled else "")

    def _unpack(self, path: Path, folder: str, loose_folder: str) -> Iterator[Entry]:
        """The archive's files under `folder`. Those in no folder of the archive go in `loose_folder`."""
        last_parent = parent = None
        for stored, *rest in archives.members(path, self._stack):
            stored_parent, _, name = normalize(stored).rpartition("/")
            if stored_parent != last_parent:
                parts = [part for part in stored_parent.split("/") if part not in ("", ".", "..")]
                last_parent, parent = stored_parent, None
                if not any(map(_is_litter, parts)):
                    parent = folder + ("".join(f"{part}/" for part in parts) or loose_folder)
                    self.folders.add(parent)
            if name and parent is not None and not _is_litter(name):
                yield Entry(parent + name, *rest)
