"""The loop behind `fit`.

Keras's own loop hands `train_step` one batch at a time, and fails under `tf.distribute` with several
steps per execution, with XLA, and on several workers. This one calls the same callbacks.
"""

import collections
import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import keras


def run(
    model: Any,
    prepare: Callable[[int], Any],
    callbacks: Sequence[keras.callbacks.Callback],
    epochs: range,
    steps_per_epoch: int,
    verbose: int,
    **params: Any,
) -> keras.callbacks.History:
    """Trains `model`. `prepare(step)` gives the input of `train_step`, and `params` go to the callbacks.

    The last step is fixed before the callbacks start, so one that restores a checkpoint shortens the run.
    Callbacks that are context managers are entered first and always left, even on an error.
    """
    length = len(epochs) * steps_per_epoch
    hooks = keras.callbacks.CallbackList(
        list(callbacks), add_history=True, add_progbar=verbose != 0, model=model, verbose=verbose,
        epochs=epochs.stop, steps=steps_per_epoch, length=length, last_step=model.step + length, **params,
    )  # fmt: skip
    model.stop_training, model._initial_epoch = False, None
    logs: dict[str, float] = {}
    with contextlib.ExitStack() as stack:
        for callback in hooks.callbacks:
            if isinstance(callback, contextlib.AbstractContextManager):
                stack.enter_context(callback)
        hooks.on_train_begin()
        if model._initial_epoch is not None:  # How `BackupAndRestore` tells a loop where to go on.
            left = max(epochs.stop - model._initial_epoch, 0) * steps_per_epoch
            hooks.params["last_step"] = min(hooks.params["last_step"], model.step + left)
        for index, epoch in enumerate(epochs):
            start = hooks.params["last_step"] - length + index * steps_per_epoch
            if model.step < start + steps_per_epoch and not model.stop_training:
                hooks.on_epoch_begin(epoch)
                logs = _run_epoch(model, prepare, hooks, start, start + steps_per_epoch)
                hooks.on_epoch_end(epoch, logs)
        if logs:  # As in Keras, an optimizer with `use_ema` leaves its average in the weights.
            for optimizer, network in zip(
                (model.g_optimizer, model.d_optimizer), model.networks, strict=True
            ):
                optimizer.finalize_variable_values(network.trainable_variables)
        hooks.on_train_end(logs)
    return model.history


def _run_epoch(
    model: Any, prepare: Callable[[int], Any], hooks: Any, start: int, stop: int
) -> dict[str, float]:
    def prepare_from(step: int) -> list[Any]:
        return [prepare(each) for each in range(step, min(step + model.steps_per_execution, stop))]

    train = model.make_train_function()
    totals: dict[str, float] = collections.defaultdict(float)
    step = resumed_at = model.step
    upcoming = prepare_from(step)
    while upcoming and not model.stop_training:
        hooks.on_train_batch_begin(step - start)
        pending, count = train(upcoming), len(upcoming)
        step += count
        upcoming = prepare_from(step)  # While an accelerator is still at work.
        logs = {name: float(value) for name, value in pending.items()}
        for name, value in logs.items():
            totals[name] += value * count
        hooks.on_train_batch_end(step - start - 1, logs)
    return {name: total / (step - resumed_at) for name, total in totals.items()}
