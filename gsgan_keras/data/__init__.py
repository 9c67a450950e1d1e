"""Users' images and labels, from any source, as one uint8 array."""

from gsgan_keras.data.image_set import ImageSet
from gsgan_keras.data.loading import load, originals, typical_side
from gsgan_keras.data.preprocessing import Preprocessing
from gsgan_keras.data.sources.base import EVERY_FILE

__all__ = ["EVERY_FILE", "ImageSet", "Preprocessing", "load", "originals", "typical_side"]
