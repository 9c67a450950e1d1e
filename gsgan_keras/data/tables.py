"""Tables with a row for each image: CSV, CelebA's list, JSON lines, Parquet and StyleGAN's dataset.json."""

import collections
import csv
import io
import itertools
import json
import re
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from gsgan_keras.data.decoding import IMAGE_SUFFIXES, suffix_of
from gsgan_keras.data.sources.base import Table
from gsgan_keras.errors import UserError
from gsgan_keras.names import abridge, counted, normalize
from gsgan_keras.text import decoded

_FILE_HEADING = re.compile(r"(?=.*\w)(image|img|file|photo)?[ _-]?(file)?(name|id|path)?", re.IGNORECASE)


class Row(NamedTuple):
    title: str
    line: int
    path: str
    cells: tuple[str, ...]  # All but the path.

    def __str__(self) -> str:
        return f"Line {self.line} of {self.title}"


def _key(path: str) -> tuple[str, list[str]]:
    """A file's name without its case, extension and leading zeros, and its folders from the nearest."""
    *folders, name = [part for part in path.casefold().split("/") if part not in ("", ".")] or [""]
    stem = name.rpartition(".")[0] if suffix_of(name) in IMAGE_SUFFIXES else name
    return stem.lstrip("0") or "0" if stem.isdigit() else stem, folders[::-1]


def _split(lines: Iterable[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    lines = (line.strip().replace("\t", " ") for line in lines) if delimiter == " " else lines
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=False)
    return ((reader.line_num, list(map(str.strip, cells))) for cells in reader if "".join(cells).strip())


def _from_text(title: str, text: str, stems: Collection[str]) -> tuple[list[str], int, Iterator[Any]]:
    """The separator is the one that sets the images' names apart, and the headings are above those."""

    def naming(cells: list[str]) -> list[int]:
        files = [i for i, cell in enumerate(cells) if suffix_of(cell) in IMAGE_SUFFIXES]
        return files or [
            i for i, cell in enumerate(cells) if cell and _key(cell.replace("\\", "/"))[0] in stems
        ]

    def headed(cells: list[str]) -> list[int]:
        return [i for i, cell in enumerate(cells) if _FILE_HEADING.fullmatch(cell)]

    def named_rows(delimiter: str) -> int:
        return sum(
            bool(cells[1:] and (naming(cells) or headed(cells))) for _, cells in _split(head, delimiter)
        )

    head = list(itertools.islice(io.StringIO(text[: 2**20], newline=""), 100))
    rows = list(_split(head, delimiter := max("\t;|, ", key=named_rows)))
    example = next((i for i, (_, cells) in enumerate(rows) if cells[1:] and naming(cells)), len(rows))
    top = next((i for i in reversed(range(example)) if rows[i][1][1:] and headed(rows[i][1])), None)
    if top is None and example == len(rows):
        raise UserError(f"{title} has no column of image names. Add one, headed 'file', beside the labels.")
    if not example:
        raise UserError(f"{title} has no headings above line {rows[0][0]}. Add a row that names the columns.")
    (line, headings), cells = rows[example - 1 if top is None else top], rows[min(example, len(rows) - 1)][1]
    if top is None and len(headings) == len(cells) - 1 and cells[-1]:
        headings.insert(0, "")  # CelebA and R don't name the first column.
    files = [i for i in naming(cells) if suffix_of(cells[i]) in IMAGE_SUFFIXES and i < len(headings)]
    body = (row for row in _split(io.StringIO(text, newline=""), delimiter) if row[0] > line)
    return headings, (files or headed(headings) or naming(cells))[0], body


def _cell(value: Any) -> str:
    return (
        "".join(f"{each}|" for each in value)
        if isinstance(value, list)
        else ""
        if value is None
        else str(value)
    )


def _from_records(table: Table, encoding: str | None) -> tuple[list[str], int, Iterator[Any]]:
    if table.contents.startswith(b"PAR1"):
        import pyarrow.parquet

        records = pyarrow.parquet.read_table(io.BytesIO(table.contents)).to_pylist()
    elif re.search(r"\.json( in |$)", table.title):
        labels = json.loads(decoded(*table[:2], encoding)).get("labels") or []
        records = [{"file_name": name, "label": label} for name, label in labels]
    else:
        records = [json.loads(line) for line in decoded(*table[:2], encoding).split("\n") if line.strip()]
    headings = list(dict.fromkeys(key for record in records for key in record)) or ["file_name"]
    named = [
        heading
        for heading in ("file_name", *headings)
        if heading in headings and _FILE_HEADING.fullmatch(heading)
    ]
    rows = ([_cell(record.get(heading)) for heading in headings] for record in records)
    return headings, headings.index(named[0]), enumerate(rows, 1)


def read(tables: Sequence[Table], names: Sequence[str], encoding: str | None) -> tuple[list[str], list[Row]]:
    """The headings of tables that share their columns, and all their rows."""
    stems, shared, rows = {_key(name)[0] for name in names}, None, []
    for table in tables:
        try:
            if re.match(rb"PAR1|(\xef\xbb\xbf)?\s*\{", table.contents):
                headings, column, body = _from_records(table, encoding)
            else:
                headings, column, body = _from_text(table.title, decoded(*table[:2], encoding), stems)
            for line, cells in body:
                if "".join(cells[len(headings) :]):
                    raise UserError(
                        f"Line {line} of {table.title} has {len(cells)} cells under {len(headings)} headings. "
                        "Name every column, and quote a name that contains the separator."
                    )
                cells = (cells + [""] * len(headings))[: len(headings)]
                if path := normalize(cells.pop(column)).replace("\\", "/"):
                    rows.append(Row(table.title, line, table.folder + path, tuple(map(sys.intern, cells))))
        except UserError:
            raise
        except (csv.Error, ValueError, TypeError, AttributeError, LookupError, OSError) as error:
            raise UserError(
                f"Can't read {table.title} ({error}). Each row needs a file_name and labels."
            ) from None
        headings = [normalize(each) for i, each in enumerate(headings) if i != column]
        if (shared := shared or headings) != headings:
            raise UserError(f"{tables[0].title} and {table.title} have other columns. Give them the same.")
    return shared or [], rows


def _fitting(name: str, by_stem: dict[str, list[Row]]) -> list[Row]:
    """The rows for an image. They may give more of its path than `name` does, or less. The closest count."""
    stem, ours = _key(name)

    def closeness(row: Row) -> tuple[int, ...]:
        theirs, files = _key(row.path)[1], [each.rpartition("/")[2] for each in (row.path, name)]
        shared = min(len(ours), len(theirs))
        fits = ours[:shared] == theirs[:shared]
        return fits, shared, ours == theirs, files[0] == files[1], files[0].lower() == files[1].lower()

    rows = by_stem.get(stem, [])
    if len(rows) > 8 and (exact := by_stem.get(f"/{name}")):
        return exact
    best = (True,) if len(rows) == 1 and rows[0].path == name else max(map(closeness, rows), default=(False,))
    return [row for row in rows if best[0] and (len(rows) == 1 or closeness(row) == best)]


def joined(rows: Sequence[Row], names: Sequence[str]) -> list[Row]:
    """Each image's row."""
    by_stem, owners = collections.defaultdict[str, list[Row]](list), dict[int, str]()
    for row in rows:
        by_stem[_key(row.path)[0]].append(row)
    for row in [row for alike in by_stem.values() if len(alike) > 8 for row in alike]:
        by_stem[f"/{row.path}"].append(row)  # Where each class has its 1.jpg, a search would be slow.
    found = [_fitting(name, by_stem) for name in names]
    if missing := [name for name, fitting in zip(names, found, strict=True) if not fitting]:
        raise UserError(
            f"{rows[0].title if rows else 'The table'} has no row for {len(missing):,} of the "
            f"{counted(len(names), 'image')}: {abridge(missing)}. Add the rows, or move those images out of the data."
        )
    for name, (row, *others) in zip(names, found, strict=True):
        if other := next((each for each in others if each.cells != row.cells), None):
            raise UserError(
                f"Lines {row.line} and {other.line} of {row.title} disagree about {name}. Remove one."
            )
        if (owner := owners.setdefault(id(row), name)) is not name:
            raise UserError(
                f"{row} fits both {owner} and {name}. Give each its own row, with folder and extension."
            )
        # A spreadsheet drops the zeros of a bare number. Files that are numbered otherwise may be another set's.
        ours, theirs = (each.rpartition("/")[2].partition(".") for each in (name, row.path))
        padded = theirs[2] or len(theirs[0]) > len(ours[0])
        if padded and ours[0].isdigit() and ours[0] != theirs[0] and len(rows) > len(names):
            raise UserError(
                f"{row} is for {row.path}, which may not be {name}: the table lists a larger set, whose files "
                "are numbered otherwise. Give the images the names that the table has."
            )
    return [row for row, *_ in found]
