"""Runs SavedModels through TensorFlow's C loader: python run_saved_models.py EXPORT INPUTS OUT ..."""

import ctypes
import importlib.util
import sys
from pathlib import Path

import numpy as np
from tensorboard.compat.proto.meta_graph_pb2 import MetaGraphDef

folder = Path(importlib.util.find_spec("tensorflow").origin).parent
sys.modules["gsgan_keras"] = sys.modules["tensorflow"] = None  # Importing them is now an error.
for pattern in ("libtensorflow_framework.*", "libtensorflow_cc.*"):
    library = ctypes.CDLL(str(min(folder.glob(pattern))), ctypes.RTLD_GLOBAL)
TYPES = {"float32": 1, "int32": 3, "uint8": 4}
Pointer = ctypes.c_void_p


class Output(ctypes.Structure):
    _fields_ = (("operation", Pointer), ("index", ctypes.c_int))


class Buffer(ctypes.Structure):
    _fields_ = (("data", Pointer), ("length", ctypes.c_size_t))


def call(name, *arguments, result=Pointer):
    function = getattr(library, f"TF_{name}")
    function.restype = result
    returned = function(*arguments)
    return Pointer(returned) if result is Pointer else returned


def checked(name, *arguments):
    returned = call(name, *arguments, status := call("NewStatus"))
    assert call("GetCode", status, result=ctypes.c_int) == 0, call("Message", status, result=ctypes.c_char_p)
    return returned


def array_of(kind, values):
    return (kind * len(values))(*values)


def endpoint(graph, tensor):
    name, _, index = tensor.name.partition(":")
    return Output(call("GraphOperationByName", graph, name.encode()), int(index))


def tensor_of(rows):
    shape, size = array_of(ctypes.c_int64, rows.shape), ctypes.c_size_t(rows.nbytes)
    tensor = call("AllocateTensor", TYPES[rows.dtype.name], shape, rows.ndim, size)
    ctypes.memmove(call("TensorData", tensor), rows.tobytes(), rows.nbytes)
    return tensor


def run(session, graph, signature, inputs):
    feeds = array_of(Output, [endpoint(graph, signature.inputs[name]) for name in inputs])
    values, result = array_of(Pointer, list(map(tensor_of, inputs.values()))), Pointer()
    fetch = ctypes.byref(endpoint(graph, signature.outputs["image"])), ctypes.byref(result), 1
    checked("SessionRun", session, None, feeds, values, len(inputs), *fetch, None, 0, None)
    shape = [call("Dim", result, axis, result=ctypes.c_int64) for axis in range(4)]
    return np.frombuffer(ctypes.string_at(call("TensorData", result), int(np.prod(shape))), np.uint8).reshape(
        shape
    )


for export, inputs, out in zip(*[iter(sys.argv[1:])] * 3, strict=True):
    graph, buffer, tags = call("NewGraph"), call("NewBuffer"), array_of(ctypes.c_char_p, [b"serve"])
    options = call("NewSessionOptions")
    session = checked("LoadSessionFromSavedModel", options, None, export.encode(), tags, 1, graph, buffer)
    described = ctypes.cast(buffer, ctypes.POINTER(Buffer)).contents
    signatures = MetaGraphDef.FromString(ctypes.string_at(described.data, described.length)).signature_def
    batches = [{name: rows[:batch] for name, rows in np.load(inputs).items()} for batch in (1, 7)]
    np.savez(out, *[run(session, graph, signatures["serving_default"], batch) for batch in batches])
