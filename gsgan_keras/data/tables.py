"""Attribute tables: CelebA's list, and CSV files as people and spreadsheets save them."""

import collections
import csv
import io
import itertools
import re
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from gsgan_keras.data.decoding import IMAGE_SUFFIXES, suffix_of
from gsgan_keras.data.labels import Labels, LabelSpace
from gsgan_keras.data.names import Tally, counted, normalize
from gsgan_keras.errors import UserError

_DELIMITERS = ",;\t| "
_HEAD_LINES = 100
_YES = ("1", "true", "yes", "y", "t", "wahr", "vrai", "verdadero", "vero", "waar")
_NO = ("0", "-1", "false", "no", "n", "f", "falsch", "faux", "falso", "onwaar")
_FLAGS = dict.fromkeys(_YES, 1) | dict.fromkeys(_NO, 0)
_FILE_HEADING = re.compile(r"(image|img|file|photo)?[ _-]?(file)?(name|id|path)?", re.IGNORECASE)

Row = tuple[int, list[str]]  # A line number and its cells.


def lines(title: str, contents: bytes) -> Iterator[str]:
    """The lines of a text file in any encoding."""
    import charset_normalizer

    guess = (
        None
        if contents.startswith((b"PK\3\4", b"\xd0\xcf"))
        else charset_normalizer.from_bytes(contents).best()
    )
    if guess is None:
        raise UserError(f"{title} is not a text file. Save the table as CSV.")
    text = io.TextIOWrapper(io.BytesIO(contents), guess.encoding, newline="")
    return (line.lstrip("\ufeff") for line in text)


def _flag(cell: str) -> int | None:
    """1 for yes and 0 for no, also as `TRUE`, `+1` or `1,0`; `None` for anything else."""
    text = cell.strip().lower().replace("\N{MINUS SIGN}", "-").lstrip("'+")
    return _FLAGS.get(re.sub(r"(?<=\d)[.,]0*$", "", text))


def _rows(text: Iterable[str], delimiter: str) -> Iterator[Row]:
    """The rows that are neither empty nor comments."""
    if delimiter == " ":
        text = (line.strip().replace("\t", " ") for line in text)
    reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True)
    return ((reader.line_num, cells) for cells in reader if "".join(cells).strip())


@dataclass(frozen=True)
class _Format:
    delimiter: str
    first_line: int
    headings: list[str]
    file_column: int


def _find_format(title: str, head: list[str]) -> _Format:
    """The delimiter is the one that uncovers most yes/no cells; the headings are just above those."""

    def flags(cells: list[str]) -> int:
        return sum(_flag(cell) is not None for cell in cells) if len(cells) > 1 else 0

    delimiter = max(_DELIMITERS, key=lambda one: sum(flags(cells) for _, cells in _rows(head, one)))
    rows = list(_rows(head, delimiter))
    widths = collections.Counter(len(cells) for _, cells in rows if flags(cells))
    if not widths:
        raise UserError(
            f"{title} has no attributes. Each row needs an image's name and cells of 1/0 or yes/no."
        )
    width = widths.most_common(1)[0][0]
    first = next(
        position
        for position, (_, cells) in enumerate(rows)
        if any(suffix_of(cell.strip()) in IMAGE_SUFFIXES for cell in cells if position)
        and len(cells) > 1
        or (flags(cells) and len(cells) == width and not _FILE_HEADING.fullmatch(cells[0].strip() or "?"))
    )
    first_line, example = rows[first]
    if not first:
        raise UserError(f"{title} has no headings above line {first_line}. Add a row that names the columns.")
    headings = [normalize(cell.strip()) for cell in rows[first - 1][1]]
    if len(headings) == len(example) - 1 and example[-1].strip():  # CelebA and R don't name the first column.
        headings.insert(0, "")
    candidates = itertools.chain(
        (column for column, cell in enumerate(example) if suffix_of(cell.strip()) in IMAGE_SUFFIXES),
        (column for column, heading in enumerate(headings) if heading and _FILE_HEADING.fullmatch(heading)),
        (column for column, cell in enumerate(example) if cell.strip()),
    )
    return _Format(delimiter, first_line, headings, next(candidates))


def _key(path: str) -> tuple[list[str], str]:
    """A path's parts from the file upwards, spelled loosely, and the file's exact name.

    The loose spelling has no letter case and no extension, and a number has lost its leading zeros,
    as it does in a spreadsheet.
    """
    parts = [part for part in normalize(path.strip()).replace("\\", "/").split("/") if part not in ("", ".")]
    exact = parts[-1] if parts else ""
    stem = exact.rpartition(".")[0] if suffix_of(exact) in IMAGE_SUFFIXES else exact
    stem = stem.lstrip("0") if stem.isdigit() else stem
    return [f"{part.casefold()}/" for part in (stem, *reversed(parts[:-1]))], exact


def _records(title: str, rows: Iterable[Row], form: _Format, columns: list[int]) -> Iterator[tuple]:
    known: dict[str, int | None] = {}
    for line, cells in rows:
        if line < form.first_line:
            continue
        if "".join(cells[len(form.headings) :]).strip():
            raise UserError(
                f"Line {line} of {title} has {len(cells)} cells under {len(form.headings)} headings. "
                "Name every column, and quote a name that contains the separator."
            )
        cells += [""] * (len(form.headings) - len(cells))
        chosen = [cells[column] for column in columns]
        if len(known) > 1000:
            known.clear()
        known.update((cell, _flag(cell)) for cell in set(chosen).difference(known))
        flags = list(map(known.get, chosen))
        fault = None
        if None in flags:  # An error only if an image needs this row: it may be a total, or a footnote.
            column = columns[flags.index(None)]
            fault = f"{cells[column]!r} under {form.headings[column]!r}"
        parts, exact = _key(cells[form.file_column])
        yield "".join(parts), exact, line, None if fault else bytes(flags), fault  # type: ignore[arg-type]


def _matches(database: sqlite3.Connection, name: str) -> list[tuple]:
    """The rows for an image. They may give more of its path than `name` does, or less."""
    parts, exact = _key(name)
    key = "".join(parts)
    select = "SELECT key, exact, line, flags, fault FROM rows WHERE "
    rows = database.execute(select + "key >= ? AND key < ?", (key, key[:-1] + "0")).fetchall()  # "0" > "/"
    while not rows and len(parts) > 1:
        parts.pop()
        rows = database.execute(select + "key = ?", ("".join(parts),)).fetchall()
    if len(rows) > 1:
        rows = [row for row in rows if row[0] == key] or rows
        rows = [row for row in rows if row[1] == exact] or rows
    return rows


def read_attributes(
    title: str, contents: bytes, names: Sequence[str], attributes: Sequence[str], notes: list[str]
) -> Labels:
    """The attributes of the images called `names`.

    Args:
        title: the table's name, for messages.
        contents: the table's bytes.
        attributes: the columns to read. With none, all are read.
        notes: receives a sentence on rows that match no image.
    """
    text = lines(title, contents)
    head = list(itertools.islice(text, _HEAD_LINES))
    try:
        form = _find_format(title, head)
        named = [column for column, name in enumerate(form.headings) if name and column != form.file_column]
        space = LabelSpace("attributes", tuple(form.headings[column] for column in named))
        columns = list(dict.fromkeys(named[space.index(name)] for name in attributes)) or named
        headings = [form.headings[column] for column in columns]
        if repeated := [heading for heading in headings if space.names.count(heading) > 1]:
            raise UserError(f"{title} has two columns named {repeated[0]!r}. Rename one.")
        with closing(sqlite3.connect("")) as database:  # On disk, so that memory stays flat.
            database.execute("CREATE TABLE rows (key, exact, line, flags, fault)")
            records = _records(title, _rows(itertools.chain(head, text), form.delimiter), form, columns)
            database.executemany("INSERT INTO rows VALUES (?, ?, ?, ?, ?)", records)
            database.execute("CREATE INDEX by_key ON rows (key)")
            values = _join(title, database, names, notes)
    except csv.Error as error:
        raise UserError(
            f"Can't read {title} ({error}). Look for a quotation mark that is not closed."
        ) from None
    return Labels.of_attributes(headings, np.frombuffer(values, np.uint8).reshape(len(names), len(columns)))


def _join(title: str, database: sqlite3.Connection, names: Sequence[str], notes: list[str]) -> bytearray:
    count, last_line = database.execute("SELECT count(*), max(line) FROM rows").fetchone()
    owner = np.full(last_line + 1, -1, np.int32)  # The image that each line describes.
    values, missing = bytearray(), Tally()
    for position, name in enumerate(names):
        rows = _matches(database, name)
        if not rows:
            missing.add(name)
            continue
        for _, _, line, flags, fault in rows:
            if fault:
                raise UserError(
                    f"Line {line} of {title} has {fault}. Write 1/0, 1/-1, true/false or yes/no, or name "
                    "only such columns with --attributes."
                )
            if flags != rows[0][3]:
                raise UserError(
                    f"Lines {rows[0][2]} and {line} of {title} disagree about {name}. Remove one."
                )
            if owner[line] >= 0:
                raise UserError(
                    f"Line {line} of {title} fits both {names[owner[line]]} and {name}. Give each image a "
                    "row of its own, with its folder and extension."
                )
            owner[line] = position
        values += rows[0][3]
    if missing.count:
        raise UserError(
            f"{title} has no row for {missing.count:,} of the {counted(len(names), 'image')}: {missing}. "
            "Add the rows, or move those images out of the data."
        )
    if unused := count - int((owner >= 0).sum()):
        notes.append(f"Ignored {counted(unused, 'row')} of {title} with no image in use.")
    return values
