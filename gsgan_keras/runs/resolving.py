"""A run's settings: those that the user gives, then those of the run that is resumed or fine-tuned."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gsgan_keras.errors import UserError, look_up, unknown_name
from gsgan_keras.models import KINDS
from gsgan_keras.models.settings import Role, Settings
from gsgan_keras.runs.folder import RunFolder


def default_run_dir(data: str) -> str:
    return str(Path("runs") / (Path(data.replace(":", "_")).resolve().stem or "run"))


def resolve(given: Mapping[str, Any]) -> tuple[Settings, list[str]]:
    """The settings, and the names of those that the user has chosen.

    With `run_dir` but no `data`, every stored setting applies. With `data`, the command is taken to be
    whole, and only what the first command left open is kept as it was then chosen.
    """
    given = {"run_dir": default_run_dir(given.get("data", "")), **given}
    folder, inherited, chosen = RunFolder(given["run_dir"]), {}, set(given)
    known = {name for kind in KINDS.values() for name in kind.fields()}
    if folder.manifest.exists() and (folder.saved_steps() or "data" not in given):
        stored = folder.read_manifest()["settings"]
        if "given" not in stored:
            raise UserError(
                f"{folder.path} was trained by a script. Resume it with that, or choose another `run_dir`."
            )
        earlier = stored.pop("given")
        if unknown := sorted(stored.keys() - known):
            raise UserError(f"{folder.manifest} has the unknown setting {unknown[0]!r}. Upgrade gsgan-keras.")
        inherited = {k: v for k, v in stored.items() if "data" not in given or k not in earlier}
        chosen.update(() if "data" in given else earlier)
    elif given.get("init_from"):
        stored = RunFolder(given["init_from"]).read_manifest()["settings"]
        shapes = KINDS.get(stored.get("model"), Settings).names([Role.NETWORKS])
        inherited = {name: stored[name] for name in shapes & stored.keys()}
    values = {"model": Settings.model, **inherited, **given}
    kind = look_up("`model`", values["model"], KINDS)
    for name in sorted(given.keys() - kind.fields().keys()):
        if name not in known:
            raise unknown_name("setting", name, kind.fields())
        if given[name] and name != "conditional":  # A model that has no such setting always is.
            raise UserError(f"`{name}` has no meaning for `model={values['model']!r}`. Leave it out.")
    own: dict[str, Any] = {
        k: tuple(v) if isinstance(v, list) else v for k, v in values.items() if k in kind.fields()
    }
    return kind(**own), sorted(chosen)
