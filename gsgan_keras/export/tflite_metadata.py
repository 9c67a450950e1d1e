"""TFLite's standard metadata, which Android Studio and the support library read."""

from collections.abc import Mapping
from typing import Any

import flatbuffers
from ai_edge_litert import schema_py_generated as schema

from gsgan_keras.export.network import DEFAULT, METADATA_FILE, ServedNetwork

LABELS_FILE = "labels.txt"
_FEATURE, _IMAGE = 1, 2  # ContentProperties
_COLOUR_SPACES = {3: 1, 1: 2}  # By the number of channels.
_DESCRIPTIONS, _AXIS_LABELS, _VALUE_LABELS = 1, 2, 3  # AssociatedFileType
_MEANINGS = {
    "latent": "Standard normal numbers.",
    "class": "The number of a class.",
    "shares": "1 for each label that the result should have, and 0 for the others.",
    "change": "1 for a label to add, -1 for one to take away, and 0 to leave it.",
    "labels": "1 for each label that the image has.",
    "image": "Pixels from 0 to 255.",
}


def _table(builder: flatbuffers.Builder, fields: Mapping[int, Any]) -> int:
    """Writes a table of metadata_schema.fbs from its fields by position: bytes, text, tables or lists of tables."""

    def offset(value: Any) -> int:
        if not isinstance(value, list):
            return builder.CreateString(value) if isinstance(value, str) else _table(builder, value)
        offsets = list(map(offset, value))
        builder.StartVector(4, len(offsets), 4)
        for each in reversed(offsets):
            builder.PrependUOffsetTRelative(each)
        return builder.EndVector()

    written = {slot: offset(value) for slot, value in fields.items() if not isinstance(value, int)}
    builder.StartObject(max(fields, default=-1) + 1)
    for slot, value in fields.items():
        if slot in written:
            builder.PrependUOffsetTRelativeSlot(slot, written[slot], 0)
        else:
            builder.PrependUint8Slot(slot, value, 0)
    return builder.EndObject()


def _tensor(served: ServedNetwork, name: str, role: str, shape: Any) -> dict[int, Any]:
    is_picture = role == "image" and shape[-1] in _COLOUR_SPACES
    content = {0: _IMAGE, 1: {0: _COLOUR_SPACES[shape[-1]]}} if is_picture else {0: _FEATURE, 1: {}}
    described = {0: name, 1: _MEANINGS[role], 3: content}
    if role == "class" or (role not in ("image", "latent") and shape[-1] == len(served.names)):
        described[6] = [
            {0: LABELS_FILE, 1: "The names.", 2: _VALUE_LABELS if role == "class" else _AXIS_LABELS}
        ]
    return described


def described(contents: bytes, served: ServedNetwork) -> bytes:
    """A TFLite model with its metadata. The files that this names must be appended to it."""
    model, subgraphs = schema.ModelT.InitFromPackedBuf(contents), {}
    if len(model.signatureDefs) > 1:  # A client that knows no signatures runs the first subgraph.
        model.signatureDefs.sort(key=lambda each: each.signatureKey.decode() != DEFAULT)
        assert len(model.subgraphs) == len(model.signatureDefs), (
            "Control flow would name subgraphs by number."
        )
        model.subgraphs = [model.subgraphs[each.subgraphIndex] for each in model.signatureDefs]
        for index, signature in enumerate(model.signatureDefs):
            signature.subgraphIndex = index
    for signature in model.signatureDefs:
        function, graph = (
            served.functions[signature.signatureKey.decode()],
            model.subgraphs[signature.subgraphIndex],
        )
        names = {each.tensorIndex: each.name.decode() for each in signature.inputs}
        roles = dict(zip(function.examples, function.roles, strict=True))
        inputs = [_tensor(served, names[i], roles[names[i]], graph.tensors[i].shape) for i in graph.inputs]
        # Generated code has a variable for each name, so the output's must differ from the inputs'.
        name = "translated" if function.output in roles else function.output
        output = _tensor(served, name, function.output, graph.tensors[graph.outputs[0]].shape)
        subgraphs[signature.subgraphIndex] = {0: signature.signatureKey.decode(), 2: inputs, 3: [output]}
    files = [{0: METADATA_FILE, 1: "The inputs, names and preprocessing.", 2: _DESCRIPTIONS}]
    about = {0: type(served.model).__name__, 1: "Exported by gsgan-keras.", 2: f"step {served.model.step}"}
    builder = flatbuffers.Builder()
    root = about | {3: [subgraphs[index] for index in sorted(subgraphs)], 6: files, 7: "1.0.0"}
    builder.Finish(_table(builder, root), b"M001")
    buffer, entry = schema.BufferT(), schema.MetadataT()
    buffer.data, entry.name, entry.buffer = bytes(builder.Output()), "TFLITE_METADATA", len(model.buffers)
    model.buffers.append(buffer)
    model.metadata.append(entry)
    builder = flatbuffers.Builder(len(contents) + 2**16)
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())
