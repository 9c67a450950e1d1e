"""The 2015 Inception network that published FID and IS values come from, on the weights of pytorch-fid's release."""

import functools
from pathlib import Path

import numpy as np
from keras import ops

from gsgan_keras import backend
from gsgan_keras.backend import Tensor
from gsgan_keras.images import to_float
from gsgan_keras.pretrained import inception_module
from gsgan_keras.pretrained.base import FeatureNet, hash_files, resize_bilinear, to_rgb
from gsgan_keras.pretrained.download import from_url
from gsgan_keras.pretrained.inception_v3 import InceptionV3
from gsgan_keras.pretrained.pytorch_files import read_state_dict

URL = "https://github.com/mseitzer/pytorch-fid/releases/download/fid_weights/pt_inception-2015-12-05-6726825d.pth"
SHA256 = "6726825d0af5f729cebd5821db510b11b1cfad8faad88a03f1befd49fb9129b2"
SUFFIXES = (".pth", ".pt")
_SIDE = 299


def _as_tensorflow_1(images: Tensor) -> Tensor:
    """The original graph's input: a bilinear resize that aligns the first pixels' corners, and (x - 128) / 128."""
    x = ops.cast(to_rgb(images), "float32")
    for axis in (2, 1):
        size = x.shape[axis]
        places = np.arange(_SIDE, dtype=np.float32) * np.float32(size / _SIDE)
        before = places.astype(np.int32)
        low, high = (ops.take(x, each, axis) for each in (before, np.minimum(before + 1, size - 1)))
        x = low + (high - low) * (places - before).astype(np.float32).reshape(-1, *[1] * (3 - axis))
    return (x - 128) / 128


def _as_pytorch_fid(images: Tensor) -> Tensor:
    return resize_bilinear(to_rgb(to_float(images)), (_SIDE, _SIDE))


_INPUTS = {
    "inception": (_as_tensorflow_1, "TensorFlow 1 bilinear to 299x299"),
    "inception-pytorch-fid": (_as_pytorch_fid, "bilinear to 299x299"),
}


def is_module(location: str) -> bool:
    """Whether a location is that of TF-GAN's SavedModel, and not of a file of weights."""
    return not location.lower().endswith(SUFFIXES)


def load(location: str, precision: str, name: str = "inception") -> FeatureNet:
    """From a .pth file, by path or URL; or from TF-GAN's module."""
    if name == "inception" and is_module(location):
        return inception_module.load(location)
    is_url = location.startswith(("http://", "https://"))
    path = from_url(location, SHA256) if is_url else Path(location).expanduser()
    weights = read_state_dict(path)
    if weights["fc.weight"].shape != (1008, 2048):
        raise ValueError("it lacks the 1,008 logits of the 2015 network")
    network, (prepared, resize) = InceptionV3(weights, precision, as_in_2015=True), _INPUTS[name]
    run = backend.inference_function(lambda images: network(prepared(images)), [])
    return FeatureNet(run, name, hash_files([path]), resize, precision, has_logits=True)


load_as_pytorch_fid = functools.partial(load, name="inception-pytorch-fid")
