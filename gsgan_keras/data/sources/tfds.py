"""TensorFlow Datasets, by name."""

from collections.abc import Iterator

from gsgan_keras.data.sources.base import Item, Source
from gsgan_keras.errors import UserError


class TfdsSource(Source):
    def __init__(self, name: str, split: str | None) -> None:
        raise UserError("TFDS sources are not available yet.")

    def items(self) -> Iterator[Item]:
        raise NotImplementedError
