"""From a picture of any shape to a square of the networks' size."""

from collections.abc import Sequence
from dataclasses import dataclass

from PIL import Image

from gsgan_keras.errors import UserError

MAX_IMAGE_SIZE = 4096


@dataclass(frozen=True)
class Preprocessing:
    """A centre crop, then an antialiased bicubic resize. `load` fills in what is left open.

    Args:
        image_size: the side of the result. `None` chooses by the data.
        channels: 1 or 3. `None` is 1 if every image is grey, else 3.
        crop_size: the side of the crop in pixels of a typical image of the source. `None` is the
            largest centred square.
        crop_fraction: the side of the crop as a share of each image's shorter side. It is derived
            from `crop_size` and then overrides it, so that a photo of another size is framed as the
            training images were.

    Example:
        >>> celeba = Preprocessing(image_size=128, crop_size=178)
    """

    image_size: int | None = None
    channels: int | None = None
    crop_size: int | None = None
    crop_fraction: float | None = None

    def __post_init__(self) -> None:
        if self.image_size is not None and not 1 <= self.image_size <= MAX_IMAGE_SIZE:
            raise UserError(f"`image_size` must be from 1 to {MAX_IMAGE_SIZE}, not {self.image_size}.")
        if self.channels not in (None, 1, 3):
            raise UserError(f"`channels` must be 1 (grey) or 3 (colour), not {self.channels}.")
        if self.crop_size is not None and self.crop_size < 1:
            raise UserError(f"`crop_size` must be at least 1, not {self.crop_size}.")
        if self.crop_fraction is not None and not 0 < self.crop_fraction <= 1:
            raise UserError(f"crop_fraction must be above 0 and at most 1, not {self.crop_fraction}.")

    def resolve(self, typical_side: int, grey: bool, sizes: Sequence[int]) -> "Preprocessing":
        """Fills in the open fields for data whose images' shorter side is typically `typical_side`."""
        fraction = self.crop_fraction or (self.crop_size or typical_side) / typical_side
        if fraction > 1:
            raise UserError(
                f"`crop_size={self.crop_size}` is larger than the images, whose shorter side is typically "
                f"{typical_side} pixels. Lower it, or leave it out to keep the largest centred square."
            )
        side = max(1, round(typical_side * fraction))
        fitting = max((size for size in sizes if size <= side), default=min(sizes, default=side))
        size = self.image_size or min(fitting, MAX_IMAGE_SIZE)
        return Preprocessing(size, self.channels or (1 if grey else 3), self.crop_size, fraction)

    def square(self, width: int, height: int) -> tuple[int, int, int]:
        """The left, top and side of the crop of a picture of this size."""
        side = max(1, round(min(width, height) * (self.crop_fraction or 1)))
        return (width - side) // 2, (height - side) // 2, side

    def apply(self, image: Image.Image, square: tuple[int, int, int] | None = None) -> Image.Image:
        """Crops an `L` or `RGB` image, by default in its centre, and resizes it. The size must be resolved."""
        assert self.image_size
        left, top, side = square or self.square(*image.size)
        if image.size != (side, side):
            image = image.crop((left, top, left + side, top + side))
        if side != self.image_size:
            image = image.resize((self.image_size, self.image_size), Image.Resampling.BICUBIC)
        mode = "L" if self.channels == 1 else "RGB"
        return image if image.mode == mode else image.convert(mode)
