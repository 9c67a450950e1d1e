"""The kinds of model. A new one is a `base.Model`, its `Settings`, and a line in this table."""

from gsgan_keras.models.gan.settings import GANSettings
from gsgan_keras.models.settings import Settings
from gsgan_keras.models.stargan.settings import StarGANSettings

KINDS: dict[str, type[Settings]] = {"gan": GANSettings, "stargan": StarGANSettings}
