"""StarGAN: one generator that translates images among many domains (Choi et al., 2018)."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from gsgan_keras.backend import Tensor
from gsgan_keras.errors import UserError
from gsgan_keras.layers.base import serializable
from gsgan_keras.training.adversarial import AdversarialModel, Batch, Logs
from gsgan_keras.training.domains import LABEL_LOSSES, Domains, LabelSet
from gsgan_keras.training.feeds import Feed
from gsgan_keras.training.images import checked_images, to_float, to_uint8
from gsgan_keras.training.inference import Inference
from gsgan_keras.training.losses import gradient_penalty


@serializable
class StarGAN(AdversarialModel):
    """StarGAN's generator and discriminator, ours or your own, that train with `fit`.

    Args:
        generator: A functional model from `[image, target]` to an image. Images are in [-1, 1].
        discriminator: A functional model from an image to `[scores, domain logits]`.
        n_critic: Discriminator updates per generator update, each on a new batch.
        label_sets: Each dataset's labels. With several, `fit` takes a list of datasets, and the target
            vector ends in a mask. By default there is one, whose kind the first labels given to `fit`
            decide: class numbers (count,), or attributes (count, domains).
        classification_weight: The weight of the domain classification losses.
        reconstruction_weight: The weight of the L1 cycle loss.
        identity_weight: The weight of an L1 loss on translating an image to its own domain. The paper has
            none. Without it, a small generator may learn a negative of its input, which the cycle undoes.
        average_decay: The decay of a moving average of the generator's weights, or 0 for none.
        seed: The source of the data order and the targets. By default it is drawn from Python's `random`.

    Example:
        >>> star = gs.StarGAN(gs.build_stargan_generator(128, 8), gs.build_stargan_discriminator(128, 8))
        >>> star.compile()
        >>> star.fit(images, labels, epochs=10)
        >>> happy = star.translate(images[:4], 3)
    """

    default_batch_size = 16
    default_loss = "wgan_gp"
    adam_betas = (0.5, 0.999)

    def __init__(
        self,
        generator: keras.Model,
        discriminator: keras.Model,
        n_critic: int = 5,
        *,
        label_sets: Sequence[LabelSet] | None = None,
        classification_weight: float = 1.0,
        reconstruction_weight: float = 10.0,
        identity_weight: float = 0.0,
        average_decay: float = 0.0,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(generator, discriminator, n_critic, average_decay, seed, **kwargs)
        if len(getattr(generator, "inputs", ())) != 2 or len(getattr(discriminator, "outputs", ())) != 2:
            raise UserError(
                "StarGAN needs functional models: [image, target] to image, and image to [scores, domain logits]."
            )
        self.classification_weight = classification_weight
        self.reconstruction_weight = reconstruction_weight
        self.identity_weight = identity_weight
        self.image_shape = tuple(generator.inputs[0].shape[1:])
        vector_size, count = generator.inputs[1].shape[-1], discriminator.outputs[1].shape[-1]
        self._kind_is_known = label_sets is not None
        self.domains = Domains(label_sets or [LabelSet("classes", count)])
        if (vector_size, count) != (self.domains.vector_size, self.domains.count):
            raise UserError(
                f"These label_sets need num_domains={self.domains.vector_size} in the generator and "
                f"{self.domains.count} in the discriminator, but the networks have {vector_size} and {count}."
            )
        self._finish_building()

    def _default_learning_rates(self) -> tuple[float, float]:
        return 1e-4, 1e-4

    def _default_decay_steps(self, steps: int) -> int:
        return steps // 2

    def _make_feeds(
        self, x: Any, y: Any, batch_size: int | None, shuffle: bool, dataset: int = 0
    ) -> list[Feed]:
        count = len(self.domains.label_sets)
        if count == 1:
            return super()._make_feeds(x, y, batch_size, shuffle)
        y = [None] * count if y is None else y
        if not all(isinstance(each, list | tuple) and len(each) == count for each in (x, y)):
            raise UserError(
                f"There are {count} label_sets, so fit takes lists of {count} datasets and labels."
            )
        feeds: list[Feed] = []
        for dataset, (images, labels) in enumerate(zip(x, y, strict=True)):
            feeds += super()._make_feeds(
                images, labels, feeds[0].batch_size if feeds else batch_size, shuffle, dataset
            )
        return feeds

    def _checked_labels(self, labels: Any, dataset: int) -> np.ndarray:
        if labels is None:
            raise UserError("StarGAN needs labels: a class number or a row of attributes for each image.")
        if not self._kind_is_known and np.shape(labels)[1:] == (self.domains.count,):
            self.domains = Domains([LabelSet("attributes", self.domains.count)])
        self._kind_is_known = True
        return self.domains.label_sets[dataset].checked(labels)

    def _draw(self, real: list[tuple[Any, Any, int]], rng: np.random.Generator) -> dict[str, Any]:
        critic = []
        for rows, labels, dataset in real:
            source = self.domains.encode(labels, dataset)
            epsilon = rng.random(len(rows), np.float32)
            critic.append(
                {"real": rows, "source": source, "target": rng.permutation(source), "epsilon": epsilon}
            )
        return {"critic": critic, "generator": critic[-1]}

    def _fake(self, generator: keras.Model, batch: Batch) -> Tensor:
        return ops.cast(generator([to_float(batch["real"]), batch["target"]], training=True), "float32")

    def _classification(self, logits: Tensor, vectors: Tensor) -> Tensor:
        """The loss on the part of the class head that each image's mask selects."""
        domains, total = self.domains, 0.0
        for dataset, (label_set, columns) in enumerate(zip(domains.label_sets, domains.columns, strict=True)):
            losses = LABEL_LOSSES[label_set.kind](logits[:, columns], vectors[:, columns])
            total += ops.mean(losses * vectors[:, domains.count + dataset] if domains.masked else losses)
        return total

    def critic_loss(self, batch: Batch, fake: Tensor) -> tuple[Tensor, Logs]:
        real = to_float(batch["real"])
        (real_scores, logits), (fake_scores, _) = self._discriminate_both(real, fake)
        logs = {"d_real": ops.mean(real_scores), "d_fake": ops.mean(fake_scores)}
        logs["d_class"] = self._classification(logits, batch["source"])
        loss = (
            self.objective.discriminator(real_scores, fake_scores)
            + self.classification_weight * logs["d_class"]
        )
        if self.objective.penalty_weight:
            logs["penalty"] = gradient_penalty(
                lambda x: self._discriminate(x)[0], real, fake, batch["epsilon"]
            )
            loss += self.objective.penalty_weight * logs["penalty"]
        return loss, {"d_loss": loss, **logs}

    def _distance(self, real: Tensor, images: Tensor, targets: Tensor) -> Tensor:
        """The L1 distance from `real` to the translations of `images`."""
        translated = self._fake(self.generator, {"real": images, "target": targets})
        return ops.mean(ops.abs(to_float(real) - translated))

    def generator_loss(self, batch: Batch) -> tuple[Tensor, Logs]:
        fake = self._fake(self.generator, batch)
        scores, logits = self._discriminate(fake)
        logs = {
            "g_class": self._classification(logits, batch["target"]),
            "reconstruction": self._distance(batch["real"], fake, batch["source"]),
        }
        loss = self.objective.generator(scores) + self.classification_weight * logs["g_class"]
        loss += self.reconstruction_weight * logs["reconstruction"]
        if self.identity_weight:
            logs["identity"] = self._distance(batch["real"], batch["real"], batch["source"])
            loss += self.identity_weight * logs["identity"]
        return loss, {"g_loss": loss, **logs}

    @functools.cached_property
    def _translate(self) -> Inference:
        return Inference(
            lambda x, target: to_uint8(self.call([to_float(x), target])), self.sampler, self.image_shape
        )

    @functools.cached_property
    def _classify(self) -> Inference:
        def logits(x: Tensor) -> Tensor:
            return ops.cast(self.discriminator(to_float(x), training=False)[1], "float32")

        return Inference(logits, self.discriminator, self.image_shape)

    def classify(self, images: Any) -> np.ndarray:
        """The discriminator's domain logits, (count, domains)."""
        return self._classify(checked_images(images, self.image_shape))

    def targets_for(self, images: Any, on: Sequence[int] = (), off: Sequence[int] = ()) -> np.ndarray:
        """Target vectors that turn domains on and off, by number.

        Each image keeps its other attributes, as the discriminator's class head reads them.
        """
        kinds = {self.domains.label_sets[self.domains.locate(domain)[0]].kind for domain in (*on, *off)}
        logits = (
            self.classify(images) if "attributes" in kinds else np.zeros((len(images), self.domains.count))
        )
        return self.domains.edited(logits, on, off)

    def translate(self, images: Any, targets: Any) -> np.ndarray:
        """Translates images, and returns uint8 ones.

        Args:
            images: uint8, or floats in [-1, 1].
            targets: One domain number, or one per image, to turn on as in `targets_for`. Or whole
                target vectors: one, or a row per image.
        """
        images, targets = checked_images(images, self.image_shape), np.asarray(targets)
        count, size = len(images), self.domains.vector_size
        only_classes = all(label_set.kind == "classes" for label_set in self.domains.label_sets)
        could_be_numbers = targets.dtype.kind in "iu" and targets.shape in ((), (count,))
        if could_be_numbers and (targets.shape != (size,) or only_classes or targets.max() > 1):
            numbers, targets = np.broadcast_to(targets, count), np.empty((count, size), np.float32)
            for number in np.unique(numbers):
                targets[numbers == number] = self.targets_for(images[numbers == number], on=[int(number)])
        elif targets.shape not in ((size,), (1, size), (count, size)):
            raise UserError(
                f"targets must be domain numbers, or vectors of length {size}: one, or one for each of the "
                f"{count} images. Got shape {targets.shape}."
            )
        return self._translate(images, np.broadcast_to(targets.astype(np.float32), (count, size)))

    def get_config(self) -> dict[str, Any]:
        label_sets = [dataclasses.asdict(label_set) for label_set in self.domains.label_sets]
        for label_set in label_sets:
            label_set["exclusive"] = [list(group) for group in label_set["exclusive"]]
        return {
            **super().get_config(),
            "label_sets": label_sets if self._kind_is_known else None,
            "classification_weight": self.classification_weight,
            "reconstruction_weight": self.reconstruction_weight,
            "identity_weight": self.identity_weight,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> AdversarialModel:
        options = keras.saving.deserialize_keras_object(config)
        options["label_sets"] = options["label_sets"] and [LabelSet(**each) for each in options["label_sets"]]
        return cls(**options)
