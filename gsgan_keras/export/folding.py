"""Turns a traced network into an inference graph that has no variables.

It works on TensorFlow's operations, not on layers, so users' own networks are folded as ours are:

- Whatever doesn't depend on the inputs is computed once. That is all of spectral normalization.
- A constant scale or shift per channel, which is all that is left of batch normalization, moves into the
  weights of the layer before it or, failing that, of the pointwise layers after it.
"""

import collections
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from gsgan_keras.errors import UserError
from gsgan_keras.export.linear import ConvolutionForm, Linear, biased

_READS = {"ReadVariableOp", "ResourceGather"}


@dataclasses.dataclass(frozen=True, eq=False)
class _Applied:
    """`layer(source)`."""

    layer: Linear
    source: Any


@dataclasses.dataclass(frozen=True, eq=False)
class _Affine:
    """`source * scale + shift`, per channel."""

    source: Any
    scale: np.ndarray
    shift: np.ndarray


@dataclasses.dataclass(frozen=True, eq=False)
class _Kept:
    """An operation that stays as it is."""

    op: tf.Operation
    inputs: Sequence[Any]


@dataclasses.dataclass(frozen=True, eq=False)
class _Output:
    """One of the results of a kept operation."""

    source: _Kept
    index: int


class FoldedGraph:
    """The folded form of a traced function of tensors, which returns one tensor."""

    def __init__(self, traced: tf.types.experimental.ConcreteFunction) -> None:
        self._functions = tf.compat.v1.GraphDef(library=traced.graph.as_graph_def().library)
        self._input_names = [
            each.name for each in traced.inputs[: len(traced.inputs) - len(traced.captured_inputs)]
        ]
        (output,) = traced.outputs
        needed = _ancestors(output)
        ops = [op for op in traced.graph.get_operations() if op in needed]  # Each comes after its inputs.
        varying = {traced.graph.get_tensor_by_name(name).op for name in self._input_names}
        for op in ops:
            random = op.op_def.is_stateful and op.type not in _READS
            if random or any(each.op in varying for each in op.inputs):
                varying.add(op)
        self._uses = collections.Counter(each.name for op in ops for each in op.inputs)

        # What each tensor has become: an array, the name of an input, or one of the classes above.
        self._values: dict[str, Any] = self._constants(traced, ops, varying)
        self._values |= {name: name for name in self._input_names}
        for op in ops:
            if op in varying and op.type != "Placeholder":
                inputs = [self._values[each.name] for each in op.inputs]
                folded, kept = self._folded(op, inputs), _Kept(op, inputs)
                for index, result in enumerate(op.outputs):
                    self._values[result.name] = folded or _Output(kept, index)
        self._steps = _in_order(self._values[output.name])
        del self._values

    def __call__(self, inputs: Sequence[tf.Tensor], form: ConvolutionForm) -> tf.Tensor:
        """Builds the graph in the function being traced. `form` builds each dense layer and convolution."""
        tf.graph_util.import_graph_def(self._functions)
        built: dict[Any, Any] = dict(zip(self._input_names, inputs, strict=True))

        def tensor(value: Any) -> Any:
            return tf.constant(value) if isinstance(value, np.ndarray) else built[value]

        for step in self._steps:
            if isinstance(step, _Applied):
                built[step] = form(step.layer, tensor(step.source))
            elif isinstance(step, _Affine):
                x = tensor(step.source)
                built[step] = biased(x if (step.scale == 1).all() else x * step.scale, step.shift)
            elif isinstance(step, _Kept):
                built[step] = _copy(step.op, [tensor(each) for each in step.inputs])
            else:
                built[step] = built[step.source][step.index]
        return built[self._steps[-1]]

    def _constants(self, traced: Any, ops: list[tf.Operation], varying: set[tf.Operation]) -> dict[str, Any]:
        """The value of each constant that a varying operation reads."""
        wanted = {
            each.name: each for op in ops if op in varying for each in op.inputs if each.op not in varying
        }
        if any(each.dtype in (tf.resource, tf.variant) for each in wanted.values()):
            raise UserError(
                "The generator hands a variable or a table to a tf.function or a loop, which can't be "
                "folded. Take @tf.function off its layers, and read their weights outside of loops."
            )

        @tf.function(autograph=False)
        def compute() -> dict[str, tf.Tensor]:
            tf.graph_util.import_graph_def(self._functions)
            captures = zip(traced.inputs[len(self._input_names) :], traced.captured_inputs, strict=True)
            built = {inner.name: outer for inner, outer in captures}
            for op in ops:
                if op not in varying and op.type != "Placeholder":
                    results = _copy(op, [built[each.name] for each in op.inputs])
                    built |= {old.name: new for old, new in zip(op.outputs, results, strict=True)}
            return {name: built[name] for name in wanted}

        return {name: np.asarray(value) for name, value in compute().items()}

    def _folded(self, op: tf.Operation, inputs: list[Any]) -> Any:
        """What the result of `op` folds to, or `None`."""
        if len(op.outputs) != 1 or op.outputs[0].dtype != tf.float32 or not op.outputs[0].shape.rank:
            return None
        if "data_format" in op.node_def.attr and op.get_attr("data_format") != b"NHWC":
            return None
        if (
            op.type in _LINEAR
            and isinstance(inputs[1], np.ndarray)
            and (layer := _LINEAR[op.type](op, inputs[1]))
        ):
            source = inputs[2 if layer.kind == "up" else 0]
            if isinstance(source, _Affine) and layer.is_pointwise:
                return _Applied(layer.after(source.scale, source.shift), source.source)
            return _Applied(layer, source)
        if op.type in ("Identity", "StopGradient", "Reshape") and _same_shape(op.inputs[0], op.outputs[0]):
            self._uses[op.outputs[0].name] += self._uses[op.inputs[0].name] - 1  # They are now one tensor.
            return inputs[0]
        if op.type == "Reshape" and (shape := op.outputs[0].shape)[1:].is_fully_defined():
            # Keras computes the batch size, and a computed shape keeps TFLite from planning its memory.
            return _Output(_Kept(op, [inputs[0], np.array([-1, *shape[1:]], op.inputs[1].dtype.name)]), 0)
        if op.type in ("AddV2", "BiasAdd", "Sub", "Mul", "RealDiv"):
            return self._arithmetic(op, *inputs)
        return None

    def _arithmetic(self, op: tf.Operation, left: Any, right: Any) -> Any:
        sign = -1 if op.type == "Sub" else 1
        if (
            _is_dense(left) and _is_dense(right) and op.type in ("AddV2", "Sub")
        ):  # Conditional batch norm's shift.
            a, b = left.layer, right.layer
            if left.source is right.source and a.kernel.shape == b.kernel.shape:
                return _Applied(
                    Linear("dense", a.kernel + sign * b.kernel, a.bias + sign * b.bias), left.source
                )
        swapped = isinstance(left, np.ndarray)
        constant, value, tensor = (left, right, op.inputs[1]) if swapped else (right, left, op.inputs[0])
        if not isinstance(constant, np.ndarray) or constant.shape[:-1] != (1,) * (constant.ndim - 1):
            return None
        if (
            not _same_shape(tensor, op.outputs[0])
            or tensor.shape.rank < 2
            or (swapped and op.type == "RealDiv")
        ):
            return None
        ones = np.ones(tensor.shape[-1], np.float32)
        constant = constant.ravel() * ones
        if op.type in ("Mul", "RealDiv"):
            scale, shift = constant if op.type == "Mul" else 1 / constant, 0 * ones
        else:
            scale, shift = (sign * ones, constant) if swapped else (ones, sign * constant)
        if isinstance(value, _Affine):
            return _Affine(value.source, value.scale * scale, value.shift * scale + shift)
        # A convolution whose result is needed elsewhere too would have to run twice.
        if isinstance(value, _Applied) and (self._uses[tensor.name] == 1 or _is_dense(value)):
            return _Applied(value.layer.then(scale, shift), value.source)
        return _Affine(value, scale, shift)


def _unbiased(kind: Any, kernel: np.ndarray, **options: Any) -> Linear:
    return Linear(kind, kernel, np.zeros(kernel.shape[-1], np.float32), **options)


def _dense(op: tf.Operation, kernel: np.ndarray) -> Linear | None:
    if op.get_attr("transpose_a"):
        return None
    return _unbiased("dense", (kernel.T if op.get_attr("transpose_b") else kernel)[None, None])


def _convolution(op: tf.Operation, kernel: np.ndarray) -> Linear | None:
    padding = op.get_attr("padding").decode()
    if (
        padding == "EXPLICIT"
        or set(op.get_attr("dilations")) != {1}
        or op.inputs[0].shape[-1] != kernel.shape[2]
    ):
        return None
    return _unbiased("convolution", kernel, strides=tuple(op.get_attr("strides")[1:3]), padding=padding)


def _transposed(op: tf.Operation, kernel: np.ndarray) -> Linear | None:
    form = kernel.shape[:2], op.get_attr("strides"), op.get_attr("padding")
    doubled = [side and 2 * side for side in op.inputs[2].shape[1:3]]
    if form != ((4, 4), [1, 2, 2, 1], b"SAME") or None in doubled or op.outputs[0].shape[1:3] != doubled:
        return None
    return _unbiased("up", kernel[::-1, ::-1].swapaxes(2, 3))


_LINEAR: Mapping[str, Callable[[tf.Operation, np.ndarray], Linear | None]] = {
    "MatMul": _dense,
    "Conv2D": _convolution,
    "Conv2DBackpropInput": _transposed,
}


def _is_dense(value: Any) -> bool:
    return isinstance(value, _Applied) and value.layer.kind == "dense"


def _same_shape(a: tf.Tensor, b: tf.Tensor) -> bool:
    """Whether the shapes are known to be equal, given that the first axes are."""
    return (
        a.shape.rank == b.shape.rank
        and a.shape[1:].is_fully_defined()
        and a.shape.as_list() == b.shape.as_list()
    )


def _ancestors(tensor: tf.Tensor) -> set[tf.Operation]:
    found, pending = set(), [tensor.op]
    while pending:
        if (op := pending.pop()) not in found:
            found.add(op)
            pending += [each.op for each in op.inputs]
    return found


def _in_order(result: Any) -> list[Any]:
    """The steps that `result` needs, each after its own inputs. Deep networks would overflow a recursion."""
    done: dict[Any, None] = {}
    pending = [result]
    while pending:
        step = pending[-1]
        inputs = step.inputs if isinstance(step, _Kept) else [step.source]
        missing = [each for each in inputs if not isinstance(each, np.ndarray | str) and each not in done]
        if missing:
            pending += missing
        else:
            done[pending.pop()] = None
    return list(done)


def _copy(op: tf.Operation, inputs: Sequence[tf.Tensor]) -> Sequence[tf.Tensor]:
    """The results of `op` on other inputs, in the function being traced."""
    attributes = {name: value for name, value in op.node_def.attr.items() if not name.startswith("_")}
    results = tf.compat.v1.get_default_graph().create_op(op.type, list(inputs), attrs=attributes).outputs
    for old, new in zip(op.outputs, results, strict=True):
        new.set_shape(old.shape)
    return results
