"""What decides a script's training, beside the model's variables. A resumed run must share it."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from gsgan_keras.models.base import Model

# These differ between processes, come back with the checkpoint, or may grow with the run.
_INCIDENTAL = {
    "name",
    "dtype",
    "trainable",
    "seed",
    "function",
    "steps",
    "decay_steps",
    "steps_per_execution",
}
_IN_CHECKPOINTS = {"generator", "discriminator", "names", "label_sets", "preprocessing"}


def _facts(name: str, saved: Any) -> Iterator[tuple[str, Any]]:
    """A serialized object's class under `name`, and its arguments under names such as "augment.transforms"."""
    if isinstance(saved, list) and all(isinstance(each, dict) for each in saved):
        yield name, [each.get("class_name") for each in saved]
        for each in saved:
            yield from _facts(f"{name}.{each.get('class_name')}", each)
    elif isinstance(saved, dict) and isinstance(config := saved.get("config"), dict):
        if "inner_optimizer" in config:  # A run may go on in another precision, with no loss scale.
            yield from _facts(name, config["inner_optimizer"])
            return
        yield name, saved["class_name"]
        for key in sorted(config.keys() - _INCIDENTAL):
            yield from _facts(f"{name}.{key}", config[key])
    elif not isinstance(saved, dict):
        yield name, float(f"{saved:.6g}") if isinstance(saved, float) else saved


def of_fit(model: Model, params: Mapping[str, Any]) -> dict[str, Any]:
    """The settings of the model, of `compile` as it was called, and of `fit`, whose `params` callbacks get."""
    saved = model.get_config() | json.loads(model.first_compile_config)
    saved["loss"] = saved["loss"] if isinstance(saved["loss"], str) else "custom"
    names = saved.keys() - _INCIDENTAL - _IN_CHECKPOINTS
    facts = dict(fact for name in sorted(names) for fact in _facts(name, saved[name]))
    for part in ("g", "d"):  # With or without a decay, it is the rate at the start that counts.
        rate = facts.pop(f"{part}_optimizer.learning_rate", None)
        facts[f"{part}_learning_rate"] = facts.pop(f"{part}_optimizer.learning_rate.learning_rate", rate)
    return facts | {name: params[name] for name in ("batch_size", "data", "mirror", "shuffle")}
