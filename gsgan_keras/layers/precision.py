"""Moving saved networks to float32. Weights are float32 under every policy, so only the config changes."""

from typing import Any

import keras

from gsgan_keras.errors import UserError
from gsgan_keras.layers.structure import all_layers


def in_float32(config: Any) -> Any:
    """A serialized Keras object, with every 16-bit policy and type replaced by float32."""
    if isinstance(config, list | tuple):
        return type(config)(map(in_float32, config))
    if not isinstance(config, dict):
        return config
    if config.get("class_name") == "DTypePolicy":
        return {**config, "config": {"name": "float32"}}
    return {
        key: "float32" if key == "dtype" and str(value).endswith("float16") else in_float32(value)
        for key, value in config.items()
    }


def float32_network(network: keras.Model) -> keras.Model:
    """`network` if it computes in float32, and otherwise a copy that does."""
    if all(layer.compute_dtype == "float32" for layer in all_layers(network)):
        return network
    try:
        copy = type(network).from_config(in_float32(network.get_config()))
        copy.set_weights(network.get_weights())
    except (TypeError, ValueError, NotImplementedError):
        raise UserError(
            "The generator is in mixed precision, and can't be rebuilt from its config. Register its layers "
            "with keras.saving.register_keras_serializable, or build it in float32 and copy the weights."
        ) from None
    return copy
