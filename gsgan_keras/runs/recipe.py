"""What decides a script's training, beside the model's variables. A resumed run must share it."""

import json
from collections.abc import Mapping
from typing import Any

from gsgan_keras.models.base import Model
from gsgan_keras.training.schedules import LinearDecay

# These differ between processes, or come back with the checkpoint.
_INCIDENTAL = {"name", "dtype", "trainable", "seed", "learning_rate", "function"}


def _described(saved: Any) -> str:
    """A serialized Keras object, such as "LeCam(strength=0.3, decay=0.99)"."""
    if isinstance(saved, list | tuple):
        return f"[{', '.join(map(_described, saved))}]"
    if not isinstance(saved, dict) or not isinstance(saved.get("config"), dict):
        return str(saved)
    shown = (
        f"{k}={_described(v)}" for k, v in saved["config"].items() if k not in _INCIDENTAL and v is not None
    )
    return f"{saved['class_name']}({', '.join(shown)})"


def of_fit(model: Model, params: Mapping[str, Any]) -> dict[str, Any]:
    """The settings of the model, of `compile` as it was called, and of `fit`, whose `params` callbacks get."""
    own = {
        k: v
        for k, v in model.get_config().items()
        if k not in ("name", "generator", "discriminator", "names", "label_sets")
    }
    settings = {k: v if isinstance(v, int | float) else _described(v) for k, v in own.items()}
    compiled = json.loads(model.first_compile_config)
    settings["loss"] = compiled["loss"] if isinstance(compiled["loss"], str) else "custom"
    for part in ("g", "d"):
        optimizer = compiled[f"{part}_optimizer"]
        optimizer = optimizer["config"].get("inner_optimizer", optimizer)
        rate = optimizer["config"]["learning_rate"]
        if isinstance(rate, dict):  # A schedule's length may grow.
            rate = (
                rate["config"]["learning_rate"]
                if rate["class_name"] == LinearDecay.__name__
                else rate["class_name"]
            )
        settings[f"{part}_learning_rate"] = float(f"{rate:.6g}") if isinstance(rate, float) else rate
        settings[f"{part}_optimizer"] = _described(optimizer)
    return settings | {name: params[name] for name in ("batch_size", "data", "mirror", "shuffle")}
