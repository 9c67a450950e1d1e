"""From a `TrainConfig` to a finished run: load the data, build the model, and call `fit`."""

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import keras

from gsgan_keras import backend, data
from gsgan_keras.data.labels import Labels
from gsgan_keras.errors import UserError, look_up, unknown_name
from gsgan_keras.networks import resnet, stargan
from gsgan_keras.runs import callbacks, checkpoints
from gsgan_keras.runs.config import TrainConfig
from gsgan_keras.runs.folder import RunFolder
from gsgan_keras.training.adversarial import AdversarialModel
from gsgan_keras.training.augmentation import DiffAugment
from gsgan_keras.training.domains import Domains, LabelSet
from gsgan_keras.training.gan import GAN
from gsgan_keras.training.losses import LOSSES
from gsgan_keras.training.regularizers import Consistency, LeCam
from gsgan_keras.training.stargan import StarGAN


def _load_for_gan(config: TrainConfig) -> list[data.ImageSet]:
    images = data.load(
        config.data,
        data.Preprocessing(config.image_size, config.channels, config.crop_size),
        labels=config.conditional,
        split=config.split,
        skip_bad_images=config.skip_bad_images,
    )
    if config.conditional and images.label_space.kind != "classes":
        raise UserError(
            f"--conditional needs classes, and {config.data} has none. Put each class in a folder of its own."
        )
    return [images]


def _load_for_stargan(config: TrainConfig) -> list[data.ImageSet]:
    groups = [
        [name.strip() for name in group.split(",")] for group in config.exclusive.split(";") if group.strip()
    ]
    joint = itertools.zip_longest(config.joint_data, config.joint_crop_size, config.joint_attribute_file)
    sets: list[data.ImageSet] = []
    for source, crop, table in [(config.data, config.crop_size, config.attribute_file), *joint]:
        size = sets[0].preprocessing.image_size if sets else config.image_size
        sets.append(
            data.load(
                source,
                data.Preprocessing(size, config.channels, int(crop) if crop else None),
                attribute_file=table or None,
                attributes=() if config.joint_data else config.attributes,
                exclusive=() if config.joint_data else groups,
                split=None if sets else config.split,
                skip_bad_images=config.skip_bad_images,
            )
        )
    if len({each.preprocessing.channels for each in sets}) > 1:
        return _load_for_stargan(dataclasses.replace(config, channels=3))
    if config.joint_data:
        sets = _with_attributes(sets, config.attributes, groups)
    for source, each in zip((config.data, *config.joint_data), sets, strict=True):
        counts = each.counts()
        varied = [count for count in counts.values() if 0 < count < len(each)]
        if len(varied) < (1 if each.label_space.kind == "attributes" else 2):
            found = ", ".join(f"{name} ({count} of {len(each)} images)" for name, count in counts.items())
            raise UserError(
                f"StarGAN needs at least two domains, but {source} has {found or f'{len(each)} images and no labels'}. "
                "Put each domain in a folder of its own, or pass --attribute_file."
            )
    return sets


def _with_attributes(
    sets: list[data.ImageSet], names: Sequence[str], groups: list[list[str]]
) -> list[data.ImageSet]:
    """Applies --attributes and --exclusive to whichever of several datasets has those names."""
    known = [
        name for each in sets if each.label_space.kind == "attributes" for name in each.label_space.names
    ]
    for name in itertools.chain(names, *groups):
        if name not in known:
            raise unknown_name("attribute", name, known)

    def select(each: data.ImageSet) -> data.ImageSet:
        own = each.label_space.names
        chosen = Labels(each.label_space, each.labels).select(
            [name for name in names if name in own], [group for group in groups if group[0] in own]
        )
        return dataclasses.replace(each, labels=chosen.values, label_space=chosen.space)

    return [select(each) if each.label_space.kind == "attributes" else each for each in sets]


def _build_gan(config: TrainConfig, sets: list[data.ImageSet]) -> GAN:
    _, size, _, channels = sets[0].images.shape
    classes = len(sets[0].label_space.names)
    # At 32 px, the paper's discriminator is half as wide as its generator.
    d_width = config.d_width or (config.width and max(1, config.width // (2 if size == 32 else 1)))
    strengths = ((LeCam, config.lecam), (Consistency, config.consistency))
    return GAN(
        resnet.build_generator(
            size, classes, config.shortcut, channels, config.width, config.latent_dim, config.g_spectral_norm
        ),
        resnet.build_discriminator(size, classes, channels, d_width),
        config.n_critic,
        generator_batch_factor=config.generator_batch_factor,
        average_decay=config.average_decay,
        augment=DiffAugment(config.augment, name="augment") if config.augment else None,
        regularizers=[kind(strength) for kind, strength in strengths if strength],
        seed=config.seed,
    )


def _build_stargan(config: TrainConfig, sets: list[data.ImageSet]) -> StarGAN:
    _, size, _, channels = sets[0].images.shape
    label_sets = [
        LabelSet(
            space.kind, len(space.names), [[space.index(name) for name in group] for group in space.exclusive]
        )
        for space in (each.label_space for each in sets)
    ]
    domains = Domains(label_sets)
    return StarGAN(
        stargan.build_stargan_generator(
            size, domains.vector_size, config.shortcut, channels, config.width, config.residual_blocks
        ),
        stargan.build_stargan_discriminator(size, domains.count, channels, config.d_width or config.width),
        config.n_critic,
        label_sets=label_sets,
        classification_weight=config.classification_weight,
        reconstruction_weight=config.reconstruction_weight,
        identity_weight=config.identity_weight,
        average_decay=config.average_decay,
        seed=config.seed,
    )


_MODELS: dict[str, tuple[Callable, Callable[..., AdversarialModel], dict[str, Any]]] = {
    "gan": (_load_for_gan, _build_gan, resnet.SHORTCUTS),
    "stargan": (_load_for_stargan, _build_stargan, stargan.SHORTCUTS),
}


def _check_early(config: TrainConfig, folder: RunFolder, is_chief: bool) -> None:
    """Finds what mistakes it can before the data is decoded, which may take long."""
    look_up("--shortcut", config.shortcut, _MODELS[config.model][2])
    look_up("--loss", config.loss, LOSSES)
    DiffAugment(config.augment)
    if config.image_size is not None:
        resnet.check_image_size(config.image_size)
    if is_chief and folder.path.exists():
        with folder.claimed():
            folder.refuse_contradictions({k: v for k, v in config.fixed().items() if v is not None})


def train(config: TrainConfig) -> None:
    """Trains or resumes a run."""
    folder = RunFolder(config.run_dir)
    load, build, _ = _MODELS[config.model]
    with backend.automatic_replicas():
        replicas = backend.Replicas()
        say = print if replicas.is_chief else lambda *_, **__: None
        _check_early(config, folder, replicas.is_chief)
        precision = backend.set_precision(config.precision)
        sets = load(config)
        for source, each in zip((config.data, *config.joint_data), sets, strict=True):
            say(f"{source}: {each.describe()}")
        found = sets[0].preprocessing
        config = dataclasses.replace(config, image_size=found.image_size, channels=found.channels)

        keras.utils.set_random_seed(config.seed % 2**32)
        model = build(config, sets)
        if config.init_from and not folder.saved_steps():
            checkpoints.init_from(model, config.init_from)
    model.compile(
        loss=config.loss,
        g_learning_rate=config.g_learning_rate,
        d_learning_rate=config.d_learning_rate,
        steps=config.steps,
        decay_steps=config.decay_steps,
        steps_per_execution=config.steps_per_execution or (10 if backend.has_accelerator() else 1),
    )

    watchers = [
        callbacks.Progress(),
        callbacks.Logs(folder.path, config.log_every),
        callbacks.Samples(folder.path, config.sample_every),
    ]
    if 0 < config.evaluate_every <= config.steps:
        watchers.append(
            callbacks.Evaluate(
                folder.path, sets[0], config.evaluate_every, metrics=config.metrics,
                feature_net=config.feature_net, count=config.evaluate_count,
            )
        )  # fmt: skip
    contents = ", ".join(f"{len(each)} images ({each.fingerprint[:12]})" for each in sets)
    checkpoint = callbacks.Checkpoint(
        folder.path, config.checkpoint_every, config.checkpoint_minutes, config.keep_checkpoints,
        milestones=config.keep_milestones, datasets=sets, settings=config.settings(),
        fixed={**config.fixed(), "data": contents},
    )  # fmt: skip

    sizes = [
        sum(w.numpy().size for w in net.trainable_weights) / 1e6
        for net in (model.generator, model.discriminator)
    ]
    device = (
        f"{replicas.count} replicas"
        if replicas.count > 1
        else "a GPU"
        if backend.has_accelerator()
        else "the CPU"
    )
    say(
        f"Training {sizes[0]:.2f}M + {sizes[1]:.2f}M parameters on {device} in {precision}, in {folder.path}",
        flush=True,
    )
    images, labels = [each.images for each in sets], [each.labels for each in sets]
    model.fit(
        images if config.joint_data else images[0],
        labels if config.joint_data else labels[0],
        batch_size=config.batch_size,
        steps_per_epoch=config.steps,
        mirror=config.mirror,
        verbose=0,
        callbacks=[*watchers, checkpoint, callbacks.Report(folder.path)],
    )
    say(
        f"Samples: {max(folder.samples.glob('step-*.png'), default=folder.samples)}\nReport:  {folder.report}"
    )
