"""The seam on TensorFlow: tapes, `tf.function` and `tf.distribute`."""

import contextlib
import functools
import json
import os
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from gsgan_keras.errors import UserError

Function = Callable[..., Any]

# Below this many elements, a fused kernel saves less than its compilation costs.
_SMALLEST_FUSED = 2**17
_tracing = threading.local()


@functools.cache
def has_accelerator() -> bool:
    return bool(tf.config.get_visible_devices("GPU"))


def tensorflow() -> Any:
    """TensorFlow, for what needs it on either backend."""
    return tf


def has_fast_bfloat16() -> bool:
    if gpus := tf.config.get_visible_devices("GPU"):
        details = [tf.config.experimental.get_device_details(gpu) for gpu in gpus]
        return all(detail.get("compute_capability", (0, 0)) >= (8, 0) for detail in details)
    cpuinfo = Path("/proc/cpuinfo")
    one_dnn = os.environ.get("TF_ENABLE_ONEDNN_OPTS") != "0"
    return one_dnn and cpuinfo.exists() and "avx512_bf16" in cpuinfo.read_text()


def on_cpu_kernels() -> bool:
    """Whether the code being traced is one of our steps, and will run op by op on the CPU.

    Only there do layers choose the forms that are tuned for it. Users' own graphs, XLA and exports
    get plain operations.
    """
    return getattr(_tracing, "on_cpu_kernels", False)


def prefers_broadcasts() -> bool:
    """Whether to repeat values by a broadcast. A graph that may be exported has to concatenate them."""
    return on_cpu_kernels()


def _tuned(function: Function, jit_compile: bool) -> Function:
    def traced(*args: Any) -> Any:
        before = on_cpu_kernels()
        _tracing.on_cpu_kernels = not (jit_compile or has_accelerator() or tf.executing_eagerly())
        try:
            return function(*args)
        finally:
            _tracing.on_cpu_kernels = before

    return traced


def _shaped(tensors: Any) -> Any:
    """Tells the graph optimizer a compiled call's shapes.

    It regroups sums by the shapes of their terms. Terms of unknown shape come in an order that differs from
    process to process, and so would the rounding.
    """
    return tf.nest.map_structure(lambda x: tf.ensure_shape(x, x.shape), tensors)


def fused(function: Function) -> Function:
    """Marks a pure, element-wise function of tensors to run as one kernel, and its gradient as another.

    XLA's CPU convolutions are slow, but its element-wise loops are the fastest to be had.
    """
    forward = tf.function(function, jit_compile=True, autograph=False)

    @tf.function(jit_compile=True, autograph=False)
    def backward(inputs: Sequence[tf.Tensor], upstream: Any) -> list[tf.Tensor]:
        return tf.gradients(function(*inputs), inputs, upstream, unconnected_gradients="zero")

    @tf.custom_gradient
    def kernel(*inputs: tf.Tensor) -> tuple[Any, Function]:
        return _shaped(forward(*inputs)), lambda *upstream: _shaped(backward(list(inputs), list(upstream)))

    @functools.wraps(function)
    def call(*inputs: Any) -> Any:
        large = on_cpu_kernels() and (inputs[0].shape.num_elements() or 0) >= _SMALLEST_FUSED
        return kernel(*map(tf.convert_to_tensor, inputs)) if large else function(*inputs)

    return call


def leaky_relu(x: tf.Tensor, slope: float) -> tf.Tensor:
    """Leaky ReLU whose second derivative is known to be zero, so that no pass is spent on it."""

    @tf.custom_gradient
    def activation(x: tf.Tensor) -> tuple[tf.Tensor, Function]:
        y = tf.nn.leaky_relu(x, slope)
        sign = tf.stop_gradient(y)
        return y, lambda upstream: tf.raw_ops.LeakyReluGrad(gradients=upstream, features=sign, alpha=slope)

    # A custom gradient would be baked into users' graphs and SavedModels.
    return activation(x) if on_cpu_kernels() else tf.nn.leaky_relu(x, slope)


def gradients(loss: Function, variables: Sequence[keras.Variable]) -> tuple[list[tf.Tensor], Any]:
    """Takes `loss() -> (scalar, extras)`. Returns this replica's share of the gradients, and the extras."""
    sources = [variable.value for variable in variables]
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(sources)
        value, extras = loss()
        value /= replica_count()  # Optimizers sum over replicas.
    found = tape.gradient(value, sources)
    if all(gradient is None for gradient in found):
        raise UserError("No gradient reaches the network. Is the augmentation layer differentiable?")
    pairs = zip(found, sources, strict=True)
    return [
        tf.zeros_like(source) if each is None else tf.convert_to_tensor(each) for each, source in pairs
    ], extras


def apply_gradients(
    optimizer: keras.Optimizer, found: list[tf.Tensor], variables: Sequence[keras.Variable]
) -> None:
    if replica_count() == 1 or tf.executing_eagerly():
        optimizer.apply(found, variables)
        return
    # XLA may fuse each replica's update differently, and rounding would then part their weights. The replicas'
    # threads share one scope, so it is entered and left where they all wait.
    together, scope = tf.distribute.get_replica_context().merge_call, contextlib.ExitStack()
    together(lambda _: scope.enter_context(tf.xla.experimental.jit_scope(compile_ops=False)))
    optimizer.apply(found, variables)
    together(lambda _: scope.close())


def input_gradient(function: Function, x: tf.Tensor) -> tf.Tensor:
    """The gradient of `sum(function(x))` with respect to `x`, itself differentiable."""
    x = tf.convert_to_tensor(x)
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(x)
        y = function(x)
    return tape.gradient(y, x, unconnected_gradients="zero")


def replica_mean(x: tf.Tensor) -> tf.Tensor:
    """The differentiable mean of `x` over replicas."""
    context = tf.distribute.get_replica_context()
    if context is None or context.num_replicas_in_sync == 1:
        return x
    return context.all_reduce("SUM", x) / context.num_replicas_in_sync


def replica_count() -> int:
    return tf.distribute.get_strategy().num_replicas_in_sync


def repeat(update: Function, inputs: Sequence[Any]) -> Any:
    """Runs `update` on each input in turn, and returns the mean of its results."""
    results = [update(item) for item in inputs]
    if len(results) == 1:
        return results[0]
    return tf.nest.map_structure(lambda *values: tf.add_n(values) / len(values), *results)


def inference_function(
    function: Function, variables: Sequence[keras.Variable], allows_xla: bool = True
) -> Function:
    """Compiles a function that reads `variables` and changes none."""
    jit_compile = allows_xla and has_accelerator()
    return tf.function(_tuned(function, jit_compile), jit_compile=jit_compile, autograph=False)


@functools.cache  # Two strategies in one process would give their collectives the same keys.
def _automatic_strategy() -> tf.distribute.Strategy:
    try:
        if json.loads(os.environ.get("TF_CONFIG") or "{}").get("cluster"):
            return tf.distribute.MultiWorkerMirroredStrategy()
    except (ValueError, AttributeError, KeyError, TypeError) as error:
        raise UserError(
            f"TF_CONFIG is not a valid cluster description ({error}). Mend or unset it."
        ) from None
    several = len(tf.config.list_logical_devices("GPU")) > 1
    return tf.distribute.MirroredStrategy() if several else tf.distribute.get_strategy()


def automatic_replicas() -> contextlib.AbstractContextManager[Any]:
    """A scope for building a model on the workers in $TF_CONFIG, or else on all of this machine's GPUs."""
    return _automatic_strategy().scope()


class Replicas:
    """The devices that a model trains on: those of the strategy in whose scope it was made."""

    def __init__(self) -> None:
        self._strategy = tf.distribute.get_strategy()
        self.count: int = self._strategy.num_replicas_in_sync
        self._several_workers = isinstance(self._strategy, tf.distribute.MultiWorkerMirroredStrategy)
        self.is_chief: bool = not self._several_workers or self._strategy.extended.should_checkpoint

    def scope(self) -> contextlib.AbstractContextManager[Any]:
        return self._strategy.scope()

    def place(self, batch: dict[str, Any]) -> dict[str, Any]:
        """Gives each local replica its rows of a global batch. Other workers' rows are never read."""

        def shard(context: tf.distribute.experimental.ValueContext) -> dict[str, tf.Tensor]:
            replica = context.replica_id_in_sync_group
            rows = {name: len(array) // self.count for name, array in batch.items()}
            return {
                name: tf.constant(batch[name][replica * n : (replica + 1) * n]) for name, n in rows.items()
            }

        return self._strategy.experimental_distribute_values_from_function(shard)

    def compile_update(self, update: Function, jit_compile: bool, run_eagerly: bool) -> Function:
        """Compiles `update(batch) -> logs` to run on every replica. The logs are averaged over them."""
        tuned = _tuned(update, jit_compile)
        if jit_compile and self.count == 1:
            tuned = tf.function(tuned, jit_compile=True, autograph=False)
            jit_compile = False

        def on_replica(batch: Any) -> dict[str, tf.Tensor]:
            logs = tuned(batch)
            return dict(zip(logs, tf.unstack(replica_mean(tf.stack(list(logs.values())))), strict=True))

        def on_all(batch: Any) -> dict[str, tf.Tensor]:
            # One XLA program can't hold the exchanges between replicas: compile the stretches between them.
            with tf.xla.experimental.jit_scope() if jit_compile else contextlib.nullcontext():
                logs = self._strategy.run(on_replica, (batch,))
            return self._strategy.experimental_local_results(logs)[0]

        return on_all if run_eagerly else tf.function(on_all, autograph=False)

    def compile_steps(
        self, steps: Function, variables: Sequence[keras.Variable], run_eagerly: bool
    ) -> Function:
        """The updates are compiled one by one, so the code that strings them together stays in Python."""

        def run(inputs: Any) -> Any:
            try:
                return steps(inputs)
            except tf.errors.ResourceExhaustedError:
                raise UserError("Out of memory. Lower the batch size, the width or the image size.") from None
            except tf.errors.OpError as error:
                raise self._explained(error) from None

        return run

    def workers_maximum(self, values: Sequence[int]) -> list[int]:
        """The element-wise maximum of `values` over all workers, each of which must call this."""
        if not self._several_workers:
            return list(values)
        try:
            return self._gather(tf.constant([list(map(int, values))], "int64")).numpy().max(axis=0).tolist()
        except tf.errors.OpError as error:
            raise self._explained(error) from None

    @functools.cached_property
    def _gather(self) -> Function:
        return tf.function(lambda row: self._strategy.gather(self._strategy.run(tf.identity, (row,)), axis=0))

    def _explained(self, error: tf.errors.OpError) -> Exception:
        lost = (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError)
        if self._several_workers and isinstance(error, lost):
            return UserError("Lost contact with another worker. Start all the workers again to resume.")
        return error
