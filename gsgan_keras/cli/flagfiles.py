"""Flagfiles, as people and their editors write them."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import charset_normalizer

from gsgan_keras.errors import UserError

_LARGEST = 2**20
# Word processors turn two hyphens into a dash, and straight quotes into curly ones.
_LINE = re.compile(r"[-\u2013\u2014]*(?P<name>[A-Za-z_][\w-]*)(?:(?:\s*=\s*|\s+)(?P<value>.*))?")
_QUOTED = re.compile(r"""["'\u201c\u2018](?P<inside>[^"\u201d]*?)["'\u201d\u2019](?:\s+#.*)?""")


def expand(arguments: Sequence[str]) -> list[str]:
    """The arguments, with each `--flagfile` replaced by its flags. Later flags override earlier ones."""
    expanded: list[str] = []
    remaining = iter(arguments)
    for argument in remaining:
        name, equals, value = argument.partition("=")
        if name in ("--flagfile", "-flagfile"):
            expanded += _read(Path(value if equals else next(remaining, "")).expanduser(), ())
        else:
            expanded.append(argument)
    return expanded


def _read(path: Path, including: tuple[Path, ...]) -> Iterator[str]:
    if not path.is_file():
        where = f", which {including[-1]} includes" if including else ""
        raise UserError(f"There is no flagfile {path}{where}. Check the path in --flagfile.")
    if any(path.samefile(outer) for outer in including):
        raise UserError(f"{path} includes itself. Remove that --flagfile line.")
    text = charset_normalizer.from_path(path).best() if path.stat().st_size <= _LARGEST else None
    if text is None:
        raise UserError(f"{path} is not a flagfile. Save it as plain text, with one --flag=value per line.")
    for number, raw in enumerate(str(text).splitlines(), 1):
        line = raw.strip().strip("\ufeff\u200b\x1a").removesuffix(" \\").strip()
        if not line or line.startswith(("#", "//")):
            continue
        if not (match := _LINE.fullmatch(line)):
            raise UserError(
                f"{path}, line {number}: {line[:60]!r} is not a flag. Write --name=value, or start it with #."
            )
        name, value = match["name"], match["value"]
        if value is not None:
            quoted = _QUOTED.fullmatch(value)
            value = quoted["inside"] if quoted else re.sub(r"(^|\s+)#(\s.*|$)", "", value)
            if not value and "=" not in line.partition("#")[0]:
                value = None
            elif not quoted and re.search(r"\s--\w", value):
                raise UserError(f"{path}, line {number} has several flags. Put each on a line of its own.")
        if name == "flagfile":
            included = Path((value or "").replace("\\", "/")).expanduser()
            beside = path.parent / included
            yield from _read(beside if beside.exists() else included, (*including, path))
        else:
            yield f"--{name}" if value is None else f"--{name}={value}"
