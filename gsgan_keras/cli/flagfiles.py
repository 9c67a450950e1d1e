"""Flagfiles, as people and their editors write them."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from gsgan_keras.errors import UserError

_LARGEST = 2**20
# An installed package holds the configs. In a checkout, they are beside it.
_CONFIGS = [parent / "configs" for parent in Path(__file__).parents[1:3]]
# Word processors turn two hyphens into a dash, and straight quotes into curly ones.
_LINE = re.compile(r"[-\u2013\u2014]*(?P<name>[A-Za-z_][\w-]*)(?:(?:\s*=\s*|\s+)(?P<value>.*))?")
_QUOTED = re.compile(r"""["'\u201c\u2018](?P<inside>[^"\u201d]*?)["'\u201d\u2019](?:\s+#.*)?""")


def expand(arguments: Sequence[str], read: bool = True) -> list[str]:
    """The arguments, with each `--flagfile` replaced by its flags or, unless `read`, left out."""
    expanded: list[str] = []
    remaining = iter(arguments)
    for argument in remaining:
        name, equals, value = argument.partition("=")
        if name in ("--flagfile", "-flagfile"):
            path = Path(value if equals else next(remaining, "")).expanduser()
            expanded += _read(path, ()) if read else ()
        else:
            expanded.append(argument)
    return expanded


def _read(path: Path, including: tuple[Path, ...]) -> Iterator[str]:
    if not path.is_file():
        folder = next(filter(Path.is_dir, _CONFIGS), _CONFIGS[0])
        ours = {
            each.relative_to(folder).with_suffix("").as_posix(): each
            for each in sorted(folder.rglob("*.cfg"))
        }
        name = path.as_posix().removeprefix("configs/").removesuffix(".cfg")
        if name not in ours:
            where = f", which {including[-1]} includes" if including else ""
            listed = ", ".join(each for each in ours if "/" not in each)
            raise UserError(
                f"There is no flagfile {path}{where}. Check the path in --flagfile, or name one of: {listed}."
            )
        path = ours[name]
    if any(path.samefile(outer) for outer in including):
        raise UserError(f"{path} includes itself. Remove that --flagfile line.")
    if path.stat().st_size > _LARGEST:
        raise UserError(f"{path} is too large for a flagfile, which has one --flag=value per line.")
    contents = path.read_bytes()
    # UTF-8, or UTF-16 as Windows marks it. A few short lines are too little to guess a code page from.
    for number, raw in enumerate(contents.decode(json.detect_encoding(contents), "replace").splitlines(), 1):
        line = raw.strip().strip("\ufeff\u200b\x1a").removesuffix(" \\").strip()
        if not line or line.startswith(("#", "//")):
            continue
        if not (match := _LINE.fullmatch(line)):
            raise UserError(
                f"{path}, line {number}: {line[:60]!r} is not a flag. Write --name=value, or start it with #."
            )
        name, value = match["name"].lower(), match["value"]
        if value is not None:
            quoted = _QUOTED.fullmatch(value)
            value = quoted["inside"] if quoted else re.sub(r"(^|\s+)#(\s.*|$)", "", value)
            if not value and "=" not in line.partition("#")[0]:
                value = None
            elif not quoted and re.search(r"\s--\w", value):
                raise UserError(f"{path}, line {number} has several flags. Put each on a line of its own.")
        if "\ufffd" in (value or ""):
            raise UserError(f"{path}, line {number} is in an unknown encoding. Save the file as UTF-8.")
        if name == "flagfile":
            included = Path((value or "").replace("\\", "/")).expanduser()
            beside = path.parent / included
            yield from _read(beside if beside.exists() else included, (*including, path))
        else:
            yield f"--{name}" if value is None else f"--{name}={value}"
