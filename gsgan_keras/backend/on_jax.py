"""The seam on JAX: Keras variables threaded through pure functions, with the batch sharded over devices."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import keras
import numpy as np

from gsgan_keras.errors import UserError

Function = Callable[..., Any]

# The variables whose values pass through the function that is being traced.
_carried: contextvars.ContextVar[Sequence[keras.Variable]] = contextvars.ContextVar("carried", default=())


def _call_on(
    variables: Sequence[keras.Variable], values: Sequence[Any], function: Function
) -> tuple[Any, list]:
    """Calls `function` as if `variables` held `values`. Returns its result and their new values."""
    token = _carried.set(variables)
    try:
        with keras.StatelessScope(list(zip(variables, values, strict=True)), collect_losses=True) as scope:
            result = function()
    finally:
        _carried.reset(token)
    return result, [scope.get_current_value(variable) for variable in variables]


def _assign(variables: Sequence[keras.Variable], values: Sequence[Any]) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)


def _differentiate(
    function: Function, point: Any, sources: Sequence[keras.Variable], watch: Function = list
) -> tuple[Any, Any]:
    """The gradient of `function(x) -> (scalar, extras)` at `point`, which starts with the `sources`' values."""
    differentiated = {id(variable) for variable in sources}
    others = [variable for variable in _carried.get() if id(variable) not in differentiated]
    held = [variable.value for variable in others]

    def pure(point: list[Any]) -> tuple[Any, Any]:
        values, arguments = watch(point[: len(sources)]), point[len(sources) :]
        (value, extras), after = _call_on([*sources, *others], values + held, lambda: function(*arguments))
        return value, (extras, after[len(sources) :])

    found, (extras, after) = jax.grad(pure, has_aux=True)(point)
    _assign(others, after)
    return found, extras


def gradients(loss: Function, variables: Sequence[keras.Variable]) -> tuple[list[jax.Array], Any]:
    reached: list[Any] = []

    def backward(_: None, found: list[Any]) -> tuple[list[Any]]:
        reached.extend(each for each in found if not isinstance(each, jax.custom_derivatives.SymbolicZero))
        return (found,)

    watch = jax.custom_vjp(lambda values: values)  # JAX itself gives zeros where no gradient arrives.
    watch.defvjp(lambda values: ([each.value for each in values], None), backward, symbolic_zeros=True)
    results = _differentiate(loss, [variable.value for variable in variables], variables, watch)
    if not reached:
        raise UserError("No gradient reaches the network. Is the augmentation layer differentiable?")
    return results


def apply_gradients(
    optimizer: keras.Optimizer, found: list[jax.Array], variables: Sequence[keras.Variable]
) -> None:
    state, values = ([each.value for each in group] for group in (optimizer.variables, variables))
    values, state = optimizer.stateless_apply(state, found, values)
    _assign([*variables, *optimizer.variables], [*values, *state])


def input_gradient(function: Function, x: jax.Array) -> jax.Array:
    return _differentiate(lambda x: (jnp.sum(function(x)), None), [x], [])[0][0]


def repeat(update: Function, inputs: Sequence[Any]) -> Any:
    variables = _carried.get()
    if len(inputs) == 1 or not has_accelerator():  # On the CPU, XLA's loops run on one thread.
        results = jax.tree.map(lambda *values: jnp.stack(values), *[update(item) for item in inputs])
    else:
        after, results = jax.lax.scan(
            lambda values, item: _call_on(variables, values, lambda: update(item))[::-1],
            [variable.value for variable in variables],
            jax.tree.map(lambda *values: jnp.stack(values), *inputs),
        )
        _assign(variables, after)
    return jax.tree.map(jnp.mean, results)


def inference_function(
    function: Function, variables: Sequence[keras.Variable], allows_xla: bool = True
) -> Function:
    """JAX has no other compiler."""
    pure = jax.jit(lambda values, inputs: _call_on(variables, values, lambda: function(*inputs))[0])
    return lambda *inputs: pure([variable.value for variable in variables], inputs)


def has_accelerator() -> bool:
    return jax.default_backend() != "cpu"


def tensorflow() -> Any:
    """TensorFlow, which is kept off the GPUs: they are JAX's."""
    import tensorflow as tf

    with contextlib.suppress(RuntimeError):  # The user's script has already started it.
        tf.config.set_visible_devices([], "GPU")
    return tf


def has_fast_bfloat16() -> bool:
    return has_accelerator() and float(getattr(jax.devices()[0], "compute_capability", 8)) >= 8


def on_cpu_kernels() -> bool:
    return False


def prefers_broadcasts() -> bool:
    return True


def fused(function: Function) -> Function:
    return function


def leaky_relu(x: jax.Array, slope: float) -> jax.Array:
    return jnp.where(x > 0, x, x * slope)


def replica_count() -> int:
    """A step is written for the whole batch, and the compiler shares it out."""
    return 1


def replica_mean(x: jax.Array) -> jax.Array:
    return x


_devices: contextvars.ContextVar[Sequence[Any]] = contextvars.ContextVar("devices", default=())


@contextlib.contextmanager
def automatic_replicas() -> Iterator[None]:
    """A scope for building a model that trains on all of this machine's devices."""
    token = _devices.set(jax.local_devices())
    try:
        yield
    finally:
        _devices.reset(token)


class Replicas:
    """The devices that a model trains on. Each has all the weights, and its rows of a batch."""

    is_chief = True

    def __init__(self) -> None:
        self.count = len(_devices.get()) or 1
        self._everywhere = self._by_rows = None
        if self.count > 1:
            mesh = jax.sharding.Mesh(_devices.get(), ("rows",))
            self._everywhere = jax.NamedSharding(mesh, jax.P())
            self._by_rows = jax.NamedSharding(mesh, jax.P(None, "rows"))  # The first axis is the steps'.

    def scope(self) -> contextlib.AbstractContextManager[Any]:
        return contextlib.nullcontext()

    def place(self, batch: dict[str, Any]) -> dict[str, Any]:
        """Reads the rows. They go to the device later, with those of the dispatch's other steps."""
        return {name: array[:] for name, array in batch.items()}

    def compile_update(self, update: Function, jit_compile: bool, run_eagerly: bool) -> Function:
        """Whole steps are compiled, so an update needs nothing of its own."""
        return update

    def compile_steps(
        self, steps: Function, variables: Sequence[keras.Variable], run_eagerly: bool
    ) -> Function:
        def pure(values: list[Any], stacked: Any) -> tuple[Any, list]:
            columns, structure = jax.tree.flatten(stacked)
            inputs = [jax.tree.unflatten(structure, row) for row in zip(*columns, strict=True)]
            return _call_on(variables, values, lambda: steps(inputs))

        compiled = pure if run_eagerly else jax.jit(pure, donate_argnums=0, out_shardings=self._everywhere)

        def run(inputs: Any) -> Any:
            # A transfer costs about the same whatever its size, so all steps share one for each array.
            stacked = jax.device_put(jax.tree.map(lambda *arrays: np.stack(arrays), *inputs), self._by_rows)
            values = [variable.value for variable in variables]
            logs, after = compiled(
                jax.device_put(values, self._everywhere) if self.count > 1 else values, stacked
            )
            _assign(variables, after)
            return logs

        return run

    def workers_maximum(self, values: Sequence[int]) -> list[int]:
        return list(values)
