"""A run's settings: those that the user gives, then those of the run that is resumed or fine-tuned."""

import glob
import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from gsgan_keras.errors import UserError, look_up, unknown_name
from gsgan_keras.models import KINDS
from gsgan_keras.models.settings import Settings
from gsgan_keras.runs.folder import RunFolder


class Resolved(NamedTuple):
    settings: Settings
    given: set[str]  # The names of those that this command sets.
    settled: set[str]  # Those, and the ones that come from a stored run. A plan may choose the others.
    chosen: list[str]  # The same, or if it only names a run folder, those that the run's commands have set.


def _without_suffix(data: str) -> Path:
    """A source as a path. A folder and its zip are the same."""
    path = (
        Path(data.replace(":", "_") if data.startswith(("tfds:", "builtin:")) else data)
        .expanduser()
        .resolve()
    )
    return path.with_suffix("") if path.is_file() else path


def free_name(path: Path) -> Path:
    """`path`, or the first of path-2, path-3 and so on that doesn't exist."""
    numbered = (path.with_name(f"{path.name}-{number}") for number in itertools.count(2))
    return next(each for each in itertools.chain([path], numbered) if not each.exists())


def default_run_dir(data: str) -> str:
    """runs/ and the data's name, with a number if other data of that name has a run there.

    Of several runs on this data, it is the latest.
    """
    source = _without_suffix(data)
    name = source.name.replace(":", "_") or "run"
    first = Path("runs", name)
    numbered = [
        each for each in first.parent.glob(f"{glob.escape(name)}-*") if each.name[len(name) + 1 :].isdecimal()
    ]
    runs = [first.with_suffix(""), first, *numbered]  # Release 0.1.0 cut a folder's name at its last dot.
    folders = [each for each in map(RunFolder, runs) if each.manifest.exists() and each.saved_steps()]
    sources = {each.path: str(each.read_manifest()["settings"].get("data")) for each in folders}
    if same := [path for path, theirs in sources.items() if _without_suffix(theirs) == source]:
        return str(max(same, key=lambda path: RunFolder(path).manifest.stat().st_mtime))
    if first not in sources or not data:
        return str(first)
    moved = (
        _without_suffix(sources[first]).stem == source.stem and not Path(sources[first]).expanduser().exists()
    )
    return str(first if moved else free_name(first))


def _stored(folder: RunFolder) -> dict[str, Any]:
    """A run's settings. One that it is too old to have gets the value that keeps its training as it was."""
    stored = folder.read_manifest()["settings"]
    fields = KINDS.get(stored.get("model"), Settings).fields()
    return {name: facts["before"] for name, facts in fields.items() if facts["before"] is not None} | stored


def resolve(given: Mapping[str, Any]) -> Resolved:
    """The settings for these choices.

    With `run_dir` but no `data`, every stored setting applies. With `data`, the command is taken to be
    whole, and only what the first command left open is kept as it was then chosen.
    """
    given = {**given, "run_dir": given.get("run_dir") or default_run_dir(str(given.get("data", "")))}
    folder, inherited, chosen = RunFolder(given["run_dir"]), {}, set(given)
    known = {name for kind in KINDS.values() for name in kind.fields()}
    if folder.manifest.exists() and (folder.saved_steps() or "data" not in given):
        stored = _stored(folder)
        if "given" not in stored:
            raise UserError(
                f"{folder.path} was trained by a script. Resume it with that, or choose another `run_dir`."
            )
        earlier = stored.pop("given")
        if unknown := sorted(stored.keys() - known):
            raise UserError(f"{folder.manifest} has the unknown setting {unknown[0]!r}. Upgrade gsgan-keras.")
        inherited = {k: v for k, v in stored.items() if "data" not in given or k not in earlier}
        if "steps" in given:  # A new length, in steps or in minutes, replaces the old.
            inherited["minutes"] = None
        elif "minutes" in given and stored["decay_steps"] == 0:
            inherited["steps"] = None
        chosen.update(() if "data" in given else earlier)
    elif given.get("init_from"):
        stored = _stored(RunFolder(given["init_from"]))
        inherited = KINDS[stored["model"]].inherited(stored, given) if stored.get("model") in KINDS else {}
    values = {"model": Settings.model, **inherited, **given}
    kind = look_up("`model`", values["model"], KINDS)
    for name in sorted(given.keys() - kind.fields().keys()):
        if name not in known:
            raise unknown_name("setting", name, kind.fields())
        if given[name] and name != "conditional":  # A model that has no such setting always is.
            raise UserError(f"`{name}` has no meaning for `model={values['model']!r}`. Leave it out.")
    values |= {k: str(v) for k, v in values.items() if isinstance(v, Path)}
    for name, facts in kind.fields().items():
        if isinstance(facts["default"], tuple) and isinstance(values.get(name), str):
            values[name] = values[name].split(",") if values[name] else []
    own: dict[str, Any] = {
        k: tuple(v) if isinstance(v, list) else v for k, v in values.items() if k in kind.fields()
    }
    return Resolved(kind(**own), set(given), set(values), sorted(chosen))
