"""From settings to a finished run: load the data, build the model, and call `fit`."""

import dataclasses
import math
from collections.abc import Sequence

import keras

from gsgan_keras import backend, console
from gsgan_keras.models.settings import Settings
from gsgan_keras.runs import callbacks, checkpoints
from gsgan_keras.runs.folder import RunFolder


def train(settings: Settings, given: Sequence[str]) -> None:
    """Trains or resumes a run. `given` names the settings that the user chose."""
    folder = RunFolder(settings.run_dir)
    with backend.automatic_replicas():
        replicas = backend.Replicas()
        say = console.say if replicas.is_chief else lambda text: None
        settings.check()
        if replicas.is_chief and folder.path.exists():
            with folder.claimed():
                folder.refuse_contradictions({k: v for k, v in settings.fixed().items() if v is not None})
        precision = backend.set_precision(settings.precision)
        sets = settings.load()
        for source, each in zip(settings.sources, sets, strict=True):
            say(f"{source}: {each.describe()}")
        found = sets[0].preprocessing
        settings = dataclasses.replace(settings, image_size=found.image_size, channels=found.channels)

        keras.utils.set_random_seed(settings.seed % 2**32)
        model = settings.build(sets)
        if settings.init_from and not folder.saved_steps():
            checkpoints.init_from(model, settings.init_from)
    model.compile(
        loss=settings.loss,
        g_learning_rate=settings.g_learning_rate,
        d_learning_rate=settings.d_learning_rate,
        steps=settings.steps,
        decay_steps=settings.decay_steps,
        steps_per_execution=settings.steps_per_execution or (10 if backend.has_accelerator() else 1),
    )

    watchers = [
        callbacks.Progress(),
        callbacks.Logs(folder.path, settings.log_every),
        callbacks.Samples(folder.path, settings.sample_every),
    ]
    if 0 < settings.evaluate_every <= settings.steps:
        watchers.append(
            callbacks.Evaluate(
                folder.path, sets[0], settings.evaluate_every, metrics=settings.metrics,
                feature_net=settings.feature_net, count=settings.evaluate_count,
            )
        )  # fmt: skip
    contents = ", ".join(f"{len(each)} images ({each.fingerprint[:12]})" for each in sets)
    checkpoint = callbacks.Checkpoint(
        folder.path, settings.checkpoint_every, settings.checkpoint_minutes, settings.keep_checkpoints,
        milestones=settings.keep_milestones, settings={**vars(settings), "given": given},
        fixed={**settings.fixed(), "data": contents},
    )  # fmt: skip

    g_size, d_size = (sum(math.prod(w.shape) for w in net.trainable_weights) / 1e6 for net in model.networks)
    device = "a GPU" if backend.has_accelerator() else "the CPU"
    device = f"{replicas.count} replicas" if replicas.count > 1 else device
    say(f"Training {g_size:.2f}M + {d_size:.2f}M parameters on {device} in {precision}, in {folder.path}")
    model.fit(
        sets if len(sets) > 1 else sets[0],
        batch_size=settings.batch_size,
        steps_per_epoch=settings.steps,
        mirror=settings.mirror,
        verbose=0,
        callbacks=[*watchers, checkpoint, callbacks.Report(folder.path)],
    )
    say(
        f"Samples: {max(folder.samples.glob('step-*.png'), default=folder.samples)}\nReport:  {folder.report}"
    )
