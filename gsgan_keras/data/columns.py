"""What a table's columns mean: yes/no attributes, classes or tags."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gsgan_keras.data import tables
from gsgan_keras.data.sources.base import Source
from gsgan_keras.data.tables import Row
from gsgan_keras.errors import UserError
from gsgan_keras.labels import Labels, LabelSet
from gsgan_keras.names import abridge, counted, normalize

# Spreadsheets write true and false in their user's language.
_YES = ("true", "yes", "y", "t", "x", "✓", "✔", "wahr", "vrai", "verdadero", "vero", "waar")
_NO = ("false", "no", "n", "f", "falsch", "faux", "falso", "onwaar")
_FLAGS: dict[str | float, int] = {1: 1, 0: 0, -1: -1, **dict.fromkeys(_YES, 1), **dict.fromkeys(_NO, 0)}
_LABEL_HEADING = re.compile(r"(fine_)?(labels?|class(es)?|category|tags?)", re.IGNORECASE)


class Wanted(NamedTuple):
    attributes: Sequence[str]
    column: str | None
    classes: bool
    given: bool  # Whether the user named the table. One that was only found may hold no labels.


def _flag(cell: str) -> int | None:
    """1, 0 or -1, also when written as `TRUE`, `+1` or `1,0`; `None` for anything else."""
    text = unicodedata.normalize("NFKC", cell).lower().replace("\N{MINUS SIGN}", "-").lstrip("'")
    try:
        return _FLAGS.get(float(text.replace(",", ".")))
    except ValueError:
        return _FLAGS.get(text)


def _attribute(heading: str, column: int, used: Sequence[Row], flags: dict[str, int | None]) -> list[bool]:
    if {0, -1} <= set(flags.values()):
        raise UserError(
            f"The column {heading!r} of {used[0].title} has 1, 0 and -1, so either may mean no. Write 1/0 or 1/-1, "
            "or read it as classes with `label_column`."
        )
    flags = flags if {0, -1} & set(flags.values()) else flags | {"": 0}  # Beside only ticks, a blank is no.
    if None in (found := [flags[row.cells[column]] for row in used]):
        row = used[found.index(None)]
        raise UserError(
            f"{row} has {row.cells[column]!r} under {heading!r}. Write 1/0, 1/-1, true/false or yes/no; name only "
            "such columns with `attributes`; or read it as classes with `label_column`."
        )
    return [each == 1 for each in found]


def _name(cell: str) -> str:
    """Without what pandas and spreadsheets add: ".0" after a number, and their words for a missing value."""
    text = " ".join(normalize(cell).split()).strip("'\"")
    return re.sub(r"^(\d+)\.0$|^(?:NaN|nan|n/a|#N/A|#[A-Z/0]+[!?])$", r"\1", text)


def _classes_or_tags(heading: str, column: int, used: Sequence[Row]) -> Labels:
    cells = {row.cells[column] for row in used}
    tagged, text = heading.lower().startswith("tag"), "".join(cells)
    separator = next((each for each in ("|;, " if tagged else "|;") if each in text), "|" * tagged)
    listed = {cell: cell.strip("[]").split(separator) if separator else [cell] for cell in cells}
    listed = {cell: list(map(_name, parts)) for cell, parts in listed.items()}
    names = sorted({name for each in listed.values() for name in each if name})
    names = sorted(names, key=int) if all(map(str.isdecimal, names)) else names
    spelled = {name.casefold(): name for name in names}
    if alike := [name for name in names if spelled[name.casefold()] != name]:
        raise UserError(
            f"{used[0].title} has both {alike[0]!r} and {spelled[alike[0].casefold()]!r}. Use one."
        )
    if separator:
        rows = {cell: np.isin(names, each) for cell, each in listed.items()}
        return Labels.of("attributes", names, [rows[row.cells[column]] for row in used])
    if blank := next((row for row in used if not listed[row.cells[column]][0]), None):
        raise UserError(f"{blank} has nothing under {heading!r}. Give it a class, or move the image out.")
    numbers = {name: number for number, name in enumerate(names)}
    return Labels.of("classes", names, [numbers[listed[row.cells[column]][0]] for row in used])


def labels(headings: list[str], rows: list[Row], source: Source, wanted: Wanted) -> Labels:
    (attributes, label_column, classes, given), notes = wanted, source.request.notes
    flags = [{cell: _flag(cell) for cell in {row.cells[i] for row in rows}} for i in range(len(headings))]
    named = [i for i, heading in enumerate(headings) if heading]
    known = LabelSet("attributes", names=list(dict.fromkeys(headings[i] for i in named)))
    usual = [i for i in named if _LABEL_HEADING.fullmatch(headings[i])]
    yes_no = []
    for i in named:  # Those that are mostly yes and no, as opposed to remarks or numbers.
        verdicts = [flags[i][row.cells[i]] is not None for row in rows[:1000] if row.cells[i]]
        is_flag = 2 * sum(verdicts) >= len(verdicts) and set(flags[i]) != {""}
        yes_no += [i] * (is_flag and not (i in usual and any(k and v is None for k, v in flags[i].items())))
    if label_column:
        if normalize(label_column) not in known.names:
            raise UserError(
                f"{rows[0].title} has no `label_column={label_column!r}`. It has: {abridge(known.names)}."
            )
        single = [headings.index(normalize(label_column))]
    elif classes or not yes_no or (usual and not given and not attributes):
        single = usual[:1] or named * (given and len(named) == 1)
    else:
        single = []
    chosen = (
        single
        or [headings.index(known.names[known.index(name)]) for name in attributes]
        or yes_no * (not classes)
    )
    if given and not rows:
        raise UserError("The table is empty below its headings. Give each image a row.")
    if given and not chosen:
        raise UserError(
            f"{rows[0].title} has no attributes, with cells of 1/0 or yes/no. For classes "
            f"or tags, name their column with `label_column`. It has: {abridge(known.names)}."
        )
    if not (chosen and rows):
        return Labels()
    if twice := [headings[i] for i in chosen if headings.count(headings[i]) > 1]:
        raise UserError(f"{rows[0].title} has two columns named {twice[0]!r}. Rename one.")
    used = tables.joined(rows, source.names)
    if not given:
        notes.append(f"Labels are from {abridge(list(dict.fromkeys(row.title for row in used)))}.")
    elif len(rows) > len(used):
        notes.append(
            f"Ignored {counted(len(rows) - len(used), 'row')} of {rows[0].title} with no image in use."
        )
    if not (attributes or label_column) and (others := [headings[i] for i in named if i not in chosen]):
        notes.append(f"Ignored the columns {abridge(others)}. `label_column` reads one as classes or tags.")
    if single:
        return _classes_or_tags(headings[single[0]], single[0], used)
    values = {headings[i]: np.array(_attribute(headings[i], i, used, flags[i])) for i in chosen}
    return Labels.of("attributes", list(values), np.stack(list(values.values()), axis=1))
