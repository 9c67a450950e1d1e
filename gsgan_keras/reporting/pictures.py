"""Grids and labelled sheets of images."""

import functools
import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from gsgan_keras.errors import UserError
from gsgan_keras.images import picture

MAX_GRID_PIXELS = 2**26
_FONT_SIZE, _MARGIN, _LONGEST_LABEL = 13, 4, 32


def refuse_huge_grid(count: int, image_shape: Sequence[int]) -> None:
    most = MAX_GRID_PIXELS // (image_shape[0] * image_shape[1])
    if count > most:
        raise UserError(
            f"One picture holds at most {most:,} of these images, not {count:,}. Make `out` a folder or an .npz."
        )


def grid(images: np.ndarray, columns: int | None = None) -> Image.Image:
    """Images (count, height, width, channels) edge to edge, row by row; square unless `columns` is given."""
    count, height, width, channels = images.shape
    columns = columns or math.ceil(math.sqrt(count))
    cells = np.zeros((count + -count % columns, height, width, channels), np.uint8)
    cells[:count] = images
    rows = cells.reshape(-1, columns, height, width, channels).swapaxes(1, 2)
    return picture(rows.reshape(-1, columns * width, channels))


@functools.cache
def _font(letters: frozenset[str]) -> ImageFont.FreeTypeFont:
    """Pillow's own font for ASCII, and otherwise the installed font that has most of these letters."""
    if all(letter.isascii() for letter in letters):
        return ImageFont.load_default(_FONT_SIZE)  # type: ignore[return-value]
    from matplotlib import font_manager

    def coverage(path: str) -> int:
        return sum(font_manager.get_font(path).get_char_index(ord(letter)) > 0 for letter in letters)

    installed = sorted(
        {font.fname for font in font_manager.fontManager.ttflist if "LastResort" not in font.fname}
    )
    return ImageFont.truetype(
        max([str(font_manager.findfont("DejaVu Sans")), *installed], key=coverage), _FONT_SIZE
    )


def sheet(images: np.ndarray, row_labels: Sequence[str] = (), headings: Sequence[str] = ()) -> Image.Image:
    """Images (rows, columns, height, width, channels) with a label beside each row or above each column."""
    rows, columns, height, width, _ = images.shape
    row_labels, headings = (
        [" ".join(t.split())[:_LONGEST_LABEL] for t in each] for each in (row_labels, headings)
    )
    font = _font(frozenset("".join([*row_labels, *headings])))
    widest_heading = max(map(font.getlength, headings), default=0) + _MARGIN
    zoom = math.ceil(max(widest_heading, 64) / width)
    left = math.ceil(max(map(font.getlength, row_labels))) + 2 * _MARGIN if row_labels else 0
    top = _FONT_SIZE + 2 * _MARGIN if headings else 0

    cells = grid(images.reshape(rows * columns, *images.shape[2:]), columns)
    page = Image.new(cells.mode, (left + cells.width * zoom, top + cells.height * zoom), "white")
    page.paste(cells.resize((cells.width * zoom, cells.height * zoom), Image.Resampling.NEAREST), (left, top))
    draw = ImageDraw.Draw(page)
    for row, label in enumerate(row_labels):
        draw.text((left - _MARGIN, top + (row + 0.5) * height * zoom), label, "black", font, "rm")
    for column, heading in enumerate(headings):
        draw.text((left + (column + 0.5) * width * zoom, top / 2), heading, "black", font, "mm")
    return page
