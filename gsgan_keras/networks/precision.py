"""Moving saved networks to float32. Weights are float32 under every policy, so only the config changes."""

from typing import Any

import keras


def in_float32(config: Any) -> Any:
    """A serialized Keras object, with every mixed-precision policy replaced by float32."""
    if isinstance(config, list | tuple):
        return type(config)(map(in_float32, config))
    if not isinstance(config, dict):
        return config
    if config.get("class_name") == "DTypePolicy":
        return {**config, "config": {"name": "float32"}}
    return {
        key: "float32" if key == "dtype" and str(value).startswith("mixed_") else in_float32(value)
        for key, value in config.items()
    }


def float32_copy(network: keras.Model) -> keras.Model:
    """A copy of a functional network that computes in float32 and shares no variable with it."""
    copy = type(network).from_config(in_float32(network.get_config()))
    copy.set_weights(network.get_weights())
    return copy
