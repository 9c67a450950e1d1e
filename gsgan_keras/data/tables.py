"""Attribute tables: CelebA's list, and CSV files as people and spreadsheets save them."""

import collections
import csv
import functools
import io
import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gsgan_keras.data.decoding import IMAGE_SUFFIXES, suffix_of
from gsgan_keras.errors import UserError
from gsgan_keras.labels import Labels, LabelSet
from gsgan_keras.names import abridge, counted, normalize

_DELIMITERS = ",;\t| "
_HEAD_LINES = 100
# Spreadsheets write true and false in their user's language.
_YES = ("true", "yes", "y", "t", "wahr", "vrai", "verdadero", "vero", "waar")
_NO = ("false", "no", "n", "f", "falsch", "faux", "falso", "onwaar")
_FLAGS: dict[str | float, int] = {1: 1, 0: 0, -1: 0, **dict.fromkeys(_YES, 1), **dict.fromkeys(_NO, 0)}
_FILE_HEADING = re.compile(r"(image|img|file|photo)?[ _-]?(file)?(name|id|path)?", re.IGNORECASE)

Row = tuple[int, list[str]]  # A line number and its cells.


def lines(title: str, contents: bytes) -> Iterator[str]:
    """The lines of a text file in any encoding."""
    import charset_normalizer

    is_workbook = contents.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0"))
    # ASCII tells the detector nothing more after its start, and it would make several copies of it.
    evidence = contents[: 2**16] if contents.isascii() else contents
    guess = None if is_workbook else charset_normalizer.from_bytes(evidence).best()
    if guess is None:
        raise UserError(f"{title} is not a text file. Save the table as CSV.")
    text = io.TextIOWrapper(io.BytesIO(contents), guess.encoding, newline="")
    return (line.lstrip("\ufeff") for line in text)


@functools.lru_cache(1000)
def _flag(cell: str) -> int | None:
    """1 for yes and 0 for no, also as `TRUE`, `+1` or `1,0`; `None` for anything else."""
    text = unicodedata.normalize("NFKC", cell).strip().lower().replace("\N{MINUS SIGN}", "-").lstrip("'")
    try:
        return _FLAGS.get(float(text.replace(",", ".")))
    except ValueError:
        return _FLAGS.get(text)


def _rows(text: Iterable[str], delimiter: str) -> Iterator[Row]:
    """The rows that are not empty."""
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
    flag_columns: set[int]  # Those that are mostly yes and no, as opposed to remarks or numbers.


def _no_attributes(title: str) -> UserError:
    return UserError(f"{title} has no attributes. Each row needs an image's name and cells of 1/0 or yes/no.")


def _is_file_heading(cell: str) -> bool:
    return bool(cell.strip(" _-") and _FILE_HEADING.fullmatch(cell.strip()))


def _find_format(title: str, head: list[str]) -> _Format:
    """The delimiter is the one that uncovers most yes/no cells; the headings are just above those."""

    def flags(cells: list[str]) -> int:
        return sum(_flag(cell) is not None for cell in cells) if len(cells) > 1 else 0

    delimiter = max(_DELIMITERS, key=lambda one: sum(flags(cells) for _, cells in _rows(head, one)))
    rows = list(_rows(head, delimiter))
    widths = collections.Counter(len(cells) for _, cells in rows if flags(cells))
    if not widths:
        raise _no_attributes(title)
    width = widths.most_common(1)[0][0]

    def is_data(cells: list[str]) -> bool:
        if len(cells) > 1 and any(suffix_of(cell.strip()) in IMAGE_SUFFIXES for cell in cells):
            return True
        return len(cells) == width and flags(cells) > 0 and not any(map(_is_file_heading, cells))

    first = next((position for position, (_, cells) in enumerate(rows) if is_data(cells)), 0)
    first_line, example = rows[first]
    if not first:
        raise UserError(f"{title} has no headings above line {first_line}. Add a row that names the columns.")
    above = [cells for _, cells in reversed(rows[:first])]
    labelled = (cells for cells in above if len(cells) == len(example) and any(map(_is_file_heading, cells)))
    headings = [normalize(cell.strip()) for cell in next(labelled, above[0])]
    if len(headings) == len(example) - 1 and example[-1].strip() and not _is_file_heading(headings[0]):
        headings.insert(0, "")  # CelebA and R don't name the first column.
    candidates = itertools.chain(
        (column for column, cell in enumerate(example) if suffix_of(cell.strip()) in IMAGE_SUFFIXES),
        (column for column, heading in enumerate(headings) if _is_file_heading(heading)),
        (column for column, cell in enumerate(example) if cell.strip()),
    )
    body = itertools.zip_longest(*(cells for _, cells in rows[first:]), fillvalue="")
    verdicts = ([_flag(cell) is not None for cell in column if cell.strip()] for column in body)
    flag_columns = {column for column, found in enumerate(verdicts) if found and 2 * sum(found) >= len(found)}
    return _Format(delimiter, first_line, headings, next(candidates), flag_columns)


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
    for line, cells in rows:
        if line < form.first_line:
            continue
        if "".join(cells[len(form.headings) :]).strip():
            raise UserError(
                f"Line {line} of {title} has {len(cells)} cells under {len(form.headings)} headings. "
                "Name every column, and quote a name that contains the separator."
            )
        cells += [""] * (len(form.headings) - len(cells))
        flags = [_flag(cells[column]) for column in columns]
        fault = None
        if None in flags:  # An error only if an image needs this row: it may be a total, or a footnote.
            column = columns[flags.index(None)]
            fault = f"{cells[column]!r} under {form.headings[column]!r}"
        if not cells[form.file_column].strip():
            continue
        parts, exact = _key(cells[form.file_column])
        yield "".join(parts), exact, line, None if fault else bytes(flags), fault  # type: ignore[arg-type]


def _matches(by_stem: Mapping[str, list[tuple]], name: str) -> list[tuple]:
    """The rows for an image. They may give more of its path than `name` does, or less."""
    parts, exact = _key(name)
    key, alike = "".join(parts), by_stem.get(parts[0], [])
    rows = [row for row in alike if row[0].startswith(key)]
    while not rows and len(parts) > 1:
        parts.pop()
        rows = [row for row in alike if row[0] == "".join(parts)]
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
        notes: receives a sentence on rows and columns that are not used.
    """
    text = lines(title, contents)
    head = list(itertools.islice(text, _HEAD_LINES))
    try:
        form = _find_format(title, head)
        columns = _choose_columns(title, form, attributes, notes)
        records = _records(title, _rows(itertools.chain(head, text), form.delimiter), form, columns)
        values = _join(title, list(records), names, notes)
    except csv.Error as error:
        raise UserError(
            f"Can't read {title} ({error}). Look for a quotation mark that is not closed."
        ) from None
    headings = [form.headings[column] for column in columns]
    return Labels.of("attributes", headings, np.frombuffer(values, np.uint8).reshape(len(names), -1))


def _choose_columns(title: str, form: _Format, attributes: Sequence[str], notes: list[str]) -> list[int]:
    named = [column for column, name in enumerate(form.headings) if name and column != form.file_column]
    headings = [form.headings[column] for column in named]
    first = {name: named[headings.index(name)] for name in headings}
    space = LabelSet("attributes", names=list(first))
    columns = list(dict.fromkeys(first[space.names[space.index(name)]] for name in attributes))
    if not attributes:
        columns = [column for column in named if column in form.flag_columns]
        if others := [form.headings[column] for column in named if column not in columns]:
            notes.append(f"Ignored the columns of {title} that are not yes or no: {abridge(others)}.")
    if not columns:
        raise _no_attributes(title)
    for column in columns:
        if headings.count(form.headings[column]) > 1:
            raise UserError(f"{title} has two columns named {form.headings[column]!r}. Rename one.")
    return columns


def _join(title: str, records: list[tuple], names: Sequence[str], notes: list[str]) -> bytearray:
    count, only_flags = len(records), all(_flag(row[1]) is not None for row in records)
    if not count or (only_flags and count > 2):
        raise UserError(f"{title} has no column of image names. Add one, headed 'file'.")
    by_stem = collections.defaultdict(list)
    for row in records:
        by_stem[row[0].partition("/")[0] + "/"].append(row)
    owner = np.full(records[-1][2] + 1, -1, np.int32)  # The image that each line describes.
    values, missing = bytearray(), []
    for position, name in enumerate(names):
        rows = _matches(by_stem, name)
        if not rows:
            missing.append(name)
            continue
        for _, _, line, flags, fault in rows:
            if fault:
                raise UserError(
                    f"Line {line} of {title} has {fault}. Write 1/0, 1/-1, true/false or yes/no, or name "
                    "only such columns with `attributes`."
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
    if missing:
        raise UserError(
            f"{title} has no row for {len(missing):,} of the {counted(len(names), 'image')}: {abridge(missing)}. "
            "Add the rows, or move those images out of the data."
        )
    if unused := count - int((owner >= 0).sum()):
        notes.append(f"Ignored {counted(unused, 'row')} of {title} with no image in use.")
    return values
