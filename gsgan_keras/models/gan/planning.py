"""The plan for the pretrained discriminator: what to train, for this data on this hardware in this time."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gsgan_keras.data import ImageSet
    from gsgan_keras.models.gan.settings import GANSettings

MINUTES = 20.0


def sizes(settings: "GANSettings", accelerator: bool) -> tuple[int, ...]:
    """The image sizes to choose from. The data gets the largest that needs no enlarging."""
    if settings.discriminator == "paper":
        return 32, 64, 128
    minutes = settings.minutes or MINUTES
    if accelerator:
        return (32, 64, 128, 256) if minutes >= 15 else (32, 64, 128)
    return (32, 64, 128) if minutes >= 240 else (32, 64)


def plan(
    settings: "GANSettings", chosen: Collection[str], accelerator: bool, data: "ImageSet"
) -> dict[str, Any]:
    roomy = accelerator or (settings.minutes or MINUTES) >= 120
    width = 32 if roomy else 16
    values: dict[str, Any] = {
        "width": width * (4 if data.images.shape[1] == 32 else 1),  # At 32 px, every block has this width.
        "d_width": 64 if accelerator else 32,
        "batch_size": 32 if accelerator else 16,
        "g_learning_rate": 2.5e-3,
        "d_learning_rate": 2.5e-3,
        "shared_fakes": settings.n_critic == 1 and settings.generator_batch_factor in (None, 1),
        "beta_2": 0.99,
        "augment": ("flip", "translation", "colour", "cutout"),
        "augment_target": 0.6,
        "evaluate_every": None if len(data) > 1 else 0,
        "evaluate_count": 2000 if accelerator else 500,
        "feature_net": "resnet18",
        "prefer_best": True,
    }
    values = {name: value for name, value in values.items() if name not in chosen}
    if "steps" in chosen and settings.steps:
        return values
    return values | {"steps": None, "minutes": MINUTES if settings.minutes is None else settings.minutes}
