"""PyTorch's two formats for a state dict, read without PyTorch."""

import io
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from gsgan_keras import pickles

_TYPES = {"FloatStorage": "<f4", "DoubleStorage": "<f8", "HalfStorage": "<f2", "LongStorage": "<i8"}
_MAGIC = 0x1950A86A20F9469CFC6C


def _tensors(saved: dict[str, Any]) -> dict[str, Any]:
    """Each tensor's storage, offset, shape and strides. A parameter wraps its tensor."""
    return {k: (v.state[0] if v.name == "_rebuild_parameter" else v).state[:4] for k, v in saved.items()}


def read_state_dict(path: Path) -> dict[str, np.ndarray]:
    contents = path.read_bytes()
    file = io.BytesIO(contents)
    if contents.startswith(b"PK"):  # Since PyTorch 1.6: a zip of one pickle, and a file for each storage.
        archive = zipfile.ZipFile(file)
        folder = archive.namelist()[0].partition("/")[0]
        tensors = _tensors(pickles.load(io.BytesIO(archive.read(f"{folder}/data.pkl")), "utf-8"))
        stored = {key: archive.read(f"{folder}/data/{key}") for (_, _, key, *_), *_ in tensors.values()}
    else:  # Before: five pickles, and then each storage after its length.
        if pickles.load(file) != _MAGIC:
            raise ValueError("it is not a PyTorch file")
        _, _, saved, keys = (pickles.load(file, "utf-8") for _ in range(4))
        tensors = _tensors(saved)
        sizes = {key: np.dtype(_TYPES[kind.args[0]]).itemsize for (_, kind, key, *_), *_ in tensors.values()}
        stored = {key: file.read(int.from_bytes(file.read(8), "little") * sizes[key]) for key in keys}
    arrays = {}
    for name, ((_, kind, key, *_), offset, shape, strides) in tensors.items():
        dtype = np.dtype(_TYPES[kind.args[0]])
        steps = [each * dtype.itemsize for each in strides]
        arrays[name] = np.ndarray(
            shape, dtype, stored[key], offset * dtype.itemsize, steps
        )  # It checks bounds.
    return arrays
