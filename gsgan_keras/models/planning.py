"""What the kinds that plan their runs share: the frozen network's settings, a size and a length."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from gsgan_keras.errors import look_up
from gsgan_keras.models.settings import Role, Settings, networks

if TYPE_CHECKING:
    from gsgan_keras.data import ImageSet

MINUTES = 20.0


@dataclass(frozen=True)
class PlannedSettings(Settings):
    discriminator: str = networks(
        "pretrained",
        "pretrained: heads on a frozen ResNet-18. A GAN then gets a plan that fits the data and the hardware, in "
        "place of these defaults. Or paper.",
        before="paper",
    )
    pretrained_weights: str | None = networks(
        None, "A local copy of ResNet-18's model.safetensors.", Role.BOOKKEEPING
    )

    @property
    def is_planned(self) -> bool:
        return self.discriminator == "pretrained"

    @property
    def scoring_options(self) -> dict[str, Any]:
        is_local = self.feature_net == "resnet18" and self.pretrained_weights
        local = {"feature_net": f"resnet18:{self.pretrained_weights}"} if is_local else {}
        # Pictures go on improving where the built-in score has levelled off.
        tolerance = {"tolerance": 0.1} if self.feature_net == "resnet18" else {}
        return super().scoring_options | local | tolerance

    def check(self) -> None:
        from gsgan_keras.pretrained import resnet18

        super().check()
        if look_up("`discriminator`", self.discriminator, {"pretrained": True, "paper": False}):
            resnet18.read(self.pretrained_weights)

    def sizes(self) -> tuple[int, ...]:
        """The image sizes to choose from. The data gets the largest that needs no enlarging."""
        from gsgan_keras.backend import has_accelerator

        minutes = self.minutes or MINUTES
        if self.is_planned and has_accelerator():
            return (32, 64, 128, 256) if minutes >= 15 else (32, 64, 128)
        return (32, 64, 128) if minutes >= 240 or not self.is_planned else (32, 64)

    def planned(self, data: "ImageSet", accelerator: bool) -> dict[str, Any]:
        """The values that a planned run takes, unless the user has chosen them."""
        return {
            "width": 32 if accelerator or (self.minutes or MINUTES) >= 120 else 16,
            "d_width": 64 if accelerator else 32,
            "batch_size": 32 if accelerator else 16,
            "beta_2": 0.99,
            "decay_steps": 0,
            "evaluate_count": 2000 if accelerator else 500,
            "feature_net": "resnet18",
        }

    def plan(self, chosen: Collection[str], accelerator: bool, data: "ImageSet") -> dict[str, Any]:
        if not self.is_planned:
            return {}
        values = {
            name: value for name, value in self.planned(data, accelerator).items() if name not in chosen
        }
        if "steps" in chosen and self.steps:
            return values
        return values | {"steps": None, "minutes": MINUTES if self.minutes is None else self.minutes}
