"""The feature networks, by name, by path or as a Keras model."""

import json
import random
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, TypeAlias

import keras

from gsgan_keras.backend import resolve_precision
from gsgan_keras.errors import UserError, unknown_name
from gsgan_keras.pretrained import custom, dinov2, inception_2015, inception_v3, resnet18
from gsgan_keras.pretrained.base import FeatureNet

FeatureNetLike: TypeAlias = str | Path | keras.Model | FeatureNet


class Network(NamedTuple):
    load: Callable[[str, str], FeatureNet]  # Of a location and a precision.
    location: str
    local_copy: str  # What NAME:PATH should point to.
    automatic_precision: str = "float32"  # "auto" only where half precision is known to leave FID alone.


_DINOV2_COPY = "a folder with config.json and model.safetensors"
NETWORKS = {
    "inception": Network(inception_2015.load, inception_2015.URL, "that .pth file"),
    "inception-pytorch-fid": Network(
        inception_2015.load_as_pytorch_fid, inception_2015.URL, "that .pth file"
    ),
    "inception-torchvision": Network(
        inception_v3.load, "timm/inception_v3.tv_in1k", "its model.safetensors", "auto"
    ),
    "resnet18": Network(resnet18.load, resnet18.REPOSITORY, "its model.safetensors", "auto"),
    "dinov2": Network(dinov2.load, "facebook/dinov2-large", _DINOV2_COPY),
    "dinov2-base": Network(dinov2.load, "facebook/dinov2-base", _DINOV2_COPY),
    "dinov2-small": Network(dinov2.load, "facebook/dinov2-small", _DINOV2_COPY),
}
_KERAS_FILE = Network(custom.load, "", "a .keras file")
_INSTALL = {"keras_hub": "pip install 'gsgan-keras[dinov2]'", "tensorflow": "pip install tensorflow"}


def load_feature_net(net: FeatureNetLike = "inception", precision: str = "auto") -> FeatureNet:
    """Loads a feature network now, downloading it if need be. Another is never put in its place.

    Args:
        net: A name in `NETWORKS`; "NAME:PATH" for a local copy of that network; a path alone, whose
            content tells its kind; or a Keras model.
        precision: "float32", "bfloat16", "float16", or "auto": bfloat16 for inception-torchvision and
            resnet18 where the hardware has it, and otherwise float32. A SavedModel or a Keras model keeps its own.

    Raises:
        UserError: The network can't be had. The message gives the ways forward.

    Example:
        >>> load_feature_net("dinov2:models/dinov2-small").features(images).shape
        (100, 384)
    """
    resolve_precision(precision)  # A mistyped one is refused, even for a network that ignores it.
    if isinstance(net, FeatureNet):
        return net
    if isinstance(net, keras.Model):
        return custom.KerasFeatureNet(net)
    name, location = _by_content(net) if isinstance(net, Path) else _parse(net)
    network = NETWORKS.get(name, _KERAS_FILE)
    precision = resolve_precision(network.automatic_precision if precision == "auto" else precision)
    # Keras seeds new layers from Python's generator, which a training run around us may rely on.
    state = random.getstate()
    try:
        return network.load(location, precision)
    except Exception as error:  # Each library has its own errors for a failed download or a wrong file.
        raise UserError(_ways_forward(name, location, network, error)) from error
    finally:
        random.setstate(state)


def is_program(net: str) -> bool:
    """Whether loading it would run a SavedModel."""
    name, location = _parse(net)
    return name == "inception" and inception_2015.is_module(location)


def _parse(text: str) -> tuple[str, str]:
    name, _, location = text.partition(":")
    if name in NETWORKS:
        return name, location or NETWORKS[name].location
    if text and Path(text).expanduser().exists():
        return _by_content(Path(text))
    for name, network in NETWORKS.items():
        if text == network.location:
            return name, text
    raise UserError(f"{unknown_name('feature network', text, NETWORKS)} Or give the path of a local copy.")


def _by_content(path: Path) -> tuple[str, str]:
    path = path.expanduser()
    if not path.exists():
        raise UserError(f"The feature network {path} does not exist. Check `feature_net`.")
    folder = path if path.is_dir() else path.parent
    if path.suffix == ".keras":
        return "keras", str(path)
    if path.name.endswith((".tar.gz", ".tgz", *inception_2015.SUFFIXES)):
        return "inception", str(path)
    if path.suffix == ".safetensors" or (path / "model.safetensors").exists():
        return "dinov2" if _describes_dinov2(folder / "config.json") else "inception-torchvision", str(path)
    if path.name == "saved_model.pb" or (path / "saved_model.pb").exists():
        return "inception", str(folder)
    raise UserError(
        f"{path} is not a feature network. Give `feature_net` a .pth file, a SavedModel folder or its .tar.gz, "
        "a model.safetensors or its folder, or a .keras file."
    )


def _describes_dinov2(config: Path) -> bool:
    try:
        return "dinov2" in json.loads(config.read_bytes())["model_type"]
    except (OSError, ValueError, KeyError, TypeError):
        return False


def _ways_forward(name: str, location: str, network: Network, error: Exception) -> str:
    cause = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".") or type(error).__name__
    if isinstance(error, KeyError):
        cause = f"it has no {cause}"
    if isinstance(error, ModuleNotFoundError) and error.name in _INSTALL:
        remedy = f"Run {_INSTALL[error.name]}"
    elif name in NETWORKS:
        remedy = f"Get a copy and pass `feature_net='{name}:PATH'`, where PATH is {network.local_copy}"
    else:
        remedy = "Load it in Python and pass the model as feature_net="
    others = ", ".join(
        other
        for other, entry in NETWORKS.items()
        if entry.location != network.location and entry.load is not network.load
    )
    return (
        f"Can't load the feature network {name} from {location} ({cause}). {remedy}; or choose another "
        f"network ({others}), whose scores compare only with its own; or train with `evaluate_every=0`."
    )
