"""`fit` and `train_on_batch`, which feed an `AdversarialModel` its steps.

Keras's own loop hands `train_step` one batch at a time, and fails under `tf.distribute` with several
steps per execution, with XLA, and on several workers. This one calls the same callbacks.
"""

import collections
import contextlib
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import keras
import numpy as np

from gsgan_keras.errors import UserError
from gsgan_keras.training.feeds import Feed, turns

if TYPE_CHECKING:
    from gsgan_keras.training.adversarial import AdversarialModel

# The independent random streams that are derived from a model's seed.
_ORDER, _STEP = 0, 1


def fit(
    model: "AdversarialModel",
    x: Any,
    y: Any = None,
    batch_size: int | None = None,
    epochs: int = 1,
    verbose: int | str = "auto",
    callbacks: Sequence[keras.callbacks.Callback] | None = None,
    *,
    shuffle: bool = True,
    mirror: bool = False,
    initial_epoch: int = 0,
    steps_per_epoch: int | None = None,
) -> keras.callbacks.History:
    """Trains the model.

    Args:
        x: A dataset from `gs.load_data`; an array of images; or a `tf.data.Dataset`, `PyDataset` or other
            iterable of batches, each `images`, `(images, labels)` or `{"image": ..., "label": ...}`.
        y: The labels of an array of images.
        batch_size: The discriminator's global batch. Each of its updates sees a new one.
        epochs: The epoch to stop at.
        verbose: 0, 1 or 2, as in Keras.
        callbacks: Keras callbacks. To them, a batch is a step.
        shuffle: Whether arrays are reshuffled on every pass.
        mirror: Whether real images are flipped left to right at random.
        initial_epoch: The number of the first epoch.
        steps_per_epoch: By default, as many steps as it takes to see each image once.
    """
    model.make_train_function()
    feeds = model._make_feeds(x, y, batch_size, shuffle)
    batch_size = feeds[0].batch_size
    if batch_size % model.replicas.count:
        raise UserError(
            f"`batch_size={batch_size}` can't be shared by {model.replicas.count} replicas. Use a multiple."
        )
    if steps_per_epoch is None:
        steps_per_epoch = -(-sum(feed.count() for feed in feeds) // (batch_size * model.n_critic))
    return _run(
        model,
        functools.partial(model._prepare, feeds, mirror),
        keras.tree.flatten(callbacks or []),
        range(initial_epoch, epochs),
        steps_per_epoch,
        int(model.replicas.is_chief) if verbose == "auto" else int(verbose),
        batch_size=batch_size,
        mirror=mirror,
        shuffle=shuffle,
        data=", ".join(feed.summary() for feed in feeds),
        examples=[feed.examples for feed in feeds],
        real=feeds[0].all_images,
    )


def train_on_batch(model: "AdversarialModel", x: Any, y: Any = None, return_dict: bool = False) -> Any:
    """One step on `n_critic` batches, given end to end. Returns the loss, or all the logs."""
    size, extra = divmod(len(x), model.n_critic)
    if extra or size % model.replicas.count:
        raise UserError(
            f"A step takes n_critic={model.n_critic} equal batches, but there are {len(x)} images."
        )
    inputs = model._prepare(model._make_feeds(x, y, size, shuffle=False), False, model.step)
    logs = {name: float(value) for name, value in model.make_train_function()([inputs]).items()}
    return logs if return_dict else logs["loss"]


def draw_step(model: "AdversarialModel", feeds: Sequence[Feed], mirror: bool, step: int) -> dict[str, Any]:
    """The global batches and random numbers of a step, on the host."""
    seed = model.seed
    rng = np.random.default_rng([seed, _STEP, step])
    real = []
    for dataset, number in turns(step, model.n_critic, len(feeds)):
        rows, labels = feeds[dataset].batch(number, (seed, _ORDER, dataset))
        if mirror:
            rows = dataclasses.replace(rows, mirrored=rng.random(len(rows)) < 0.5)
        real.append((rows, labels, dataset))
    return model._draw(real, rng)


def placed_step(model: "AdversarialModel", feeds: Sequence[Feed], mirror: bool, step: int) -> dict[str, Any]:
    drawn = model.draw_step(feeds, mirror, step)
    place = model.replicas.place
    return {"critic": [place(batch) for batch in drawn["critic"]], "generator": place(drawn["generator"])}


def _run(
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
