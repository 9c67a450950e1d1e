"""A GAN's settings, and the data and the model that they stand for."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from gsgan_keras.errors import UserError, look_up
from gsgan_keras.models.settings import Settings, dataset, networks, recipe

if TYPE_CHECKING:
    from gsgan_keras.data import ImageSet
    from gsgan_keras.models.gan.model import GAN


@dataclass(frozen=True)
class GANSettings(Settings):
    conditional: bool = dataset(False, "Learn the data's classes, so that samples can be asked for by class.")
    latent_dim: int = networks(128, "The size of the latent vector.", most=4096)
    g_spectral_norm: bool = networks(False, "Spectrally normalize the generator too.")
    generator_batch_factor: int | None = recipe(
        None, "The generator's batch, in discriminator batches. By default 2, or 1 if `n_critic=1`.", most=16
    )
    augment: tuple[str, ...] = recipe(
        ("colour", "translation"),
        "Differentiable augmentation: any of colour, translation and cutout, or none.",
    )
    lecam: float = recipe(0.0, "The strength of LeCam regularization; its paper uses 0.3.")
    consistency: float = recipe(0.0, "The strength of consistency regularization; its paper uses 10.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if [name.lower() for name in self.augment] == ["none"]:
            vars(self).update(augment=())

    @property
    def largest_batch(self) -> int:
        return self.batch_size * (self.generator_batch_factor or min(self.n_critic, 2))

    def check(self) -> None:
        from gsgan_keras.models.gan.networks import SHORTCUTS
        from gsgan_keras.training.augmentation import DiffAugment

        super().check()
        look_up("`shortcut`", self.shortcut, SHORTCUTS)
        DiffAugment(self.augment)

    def load(self) -> list["ImageSet"]:
        from gsgan_keras import data

        preprocessing = data.Preprocessing(self.image_size, self.channels, self.crop_size)
        images = data.load(
            self.data,
            preprocessing,
            labels=self.conditional,
            split=self.split,
            skip_bad_images=self.skip_bad_images,
        )
        if self.conditional and images.label_space.kind != "classes":
            raise UserError(
                f"`conditional=True` needs classes, and {self.data} has none. Put each in a folder of its own."
            )
        return [images]

    def build_networks(self, sets: list["ImageSet"]) -> tuple[Any, Any]:
        from gsgan_keras.models.gan.networks import build_discriminator, build_generator

        (_, size, _, channels), classes = sets[0].images.shape, sets[0].label_space.size
        # At 32 px, the paper's discriminator is half as wide as its generator.
        d_width = self.d_width or (self.width and max(1, self.width // (2 if size == 32 else 1)))
        return (
            build_generator(
                size, classes, self.shortcut, channels, self.width, self.latent_dim, self.g_spectral_norm
            ),
            build_discriminator(size, classes, channels, d_width),
        )

    def build(self, sets: list["ImageSet"]) -> "GAN":
        from gsgan_keras.models.gan.model import GAN
        from gsgan_keras.training.augmentation import DiffAugment
        from gsgan_keras.training.regularizers import Consistency, LeCam

        strengths = ((LeCam, self.lecam), (Consistency, self.consistency))
        return GAN(
            *self.build_networks(sets),
            self.n_critic,
            generator_batch_factor=self.generator_batch_factor,
            average_decay=self.average_decay,
            augment=DiffAugment(self.augment, name="augment") if self.augment else None,
            regularizers=[kind(strength) for kind, strength in strengths if strength],
            names=sets[0].label_space.names,
            seed=self.seed,
        )
