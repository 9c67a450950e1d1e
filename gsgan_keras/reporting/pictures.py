"""Grids and labelled sheets of images."""

import contextlib
import functools
import math
from collections.abc import Sequence
from typing import Any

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


def captioned(images: np.ndarray, captions: Sequence[str], columns: int | None = None) -> Image.Image:
    """The same with gaps, and a caption under each image. Their pixels stay as they are."""
    count, height, width, channels = images.shape
    cells = np.full((count, height + _FONT_SIZE + _MARGIN, width + _MARGIN, channels), 255, np.uint8)
    cells[:, :height, :width] = images
    columns = columns or math.ceil(math.sqrt(count))
    page = grid(np.concatenate([cells, np.full_like(cells[:1], 255).repeat(-count % columns, 0)]), columns)
    draw, small = ImageDraw.Draw(page), ImageFont.load_default(min(_FONT_SIZE - 2, width // 3))
    for index, caption in enumerate(captions):
        (row, column), (text, font) = divmod(index, columns), _caption(caption, None)
        font = small if text.isascii() else font
        while font.getlength(text) > width + _MARGIN:
            text = text[:-1]
        draw.text((column * cells.shape[2], row * cells.shape[1] + height + 1), text, "black", font)
    return page


def gate_sheet(images: np.ndarray, gates: Sequence[np.ndarray], names: Sequence[str]) -> Image.Image:
    """Each image beside its gates. A column runs from black to white over the range in its heading."""
    columns, headings = [images], ["sample"]
    for maps in gates:
        low, high = float(maps.min()), float(maps.max())
        levels = np.rint(255 * (maps - low) / max(high - low, 1e-6)).astype(np.uint8)
        levels = levels.repeat(images.shape[1] // maps.shape[1], 1).repeat(
            images.shape[2] // maps.shape[2], 2
        )
        columns.append(np.broadcast_to(levels[..., None], images.shape))
        headings.append(f"{maps.shape[1]} px: {low:.2f}-{high:.2f}")
    return sheet(np.stack(columns, axis=1), names, headings)


@functools.cache
def _installed() -> list[tuple[str, frozenset[int]]]:
    """Each font's file and the letters that it has, with upright, regular ones first."""
    from matplotlib import font_manager, ft2font

    found = []
    for path in {*font_manager.findSystemFonts(), str(font_manager.findfont("DejaVu Sans"))}:
        with contextlib.suppress(OSError, RuntimeError):
            font = ft2font.FT2Font(path)
            if font.scalable and "LastResort" not in path:
                found.append(
                    (font.style_name not in ("Book", "Regular"), path, frozenset(font.get_charmap()))
                )
    return [each[1:] for each in sorted(found)]


@functools.cache
def _default_font() -> Any:
    return ImageFont.load_default(_FONT_SIZE)


def _caption(text: str, number: int | None) -> tuple[str, Any]:
    """A caption, with a font that has all its letters. If none is installed, the label's number."""
    text = " ".join(text.split())[:_LONGEST_LABEL]
    if not text.isascii():
        for path, letters in _installed():
            if letters.issuperset(map(ord, text)):
                return text, ImageFont.truetype(path, _FONT_SIZE)
        text = ascii(text)[1:-1] if number is None else str(number)
    return text, _default_font()


def sheet(
    images: np.ndarray,
    row_labels: Sequence[str] = (),
    headings: Sequence[str] = (),
    numbers: Sequence[int] = (),
) -> Image.Image:
    """Images (rows, columns, height, width, channels) with a label beside each row or above each column.

    `numbers` stand in for the last of those captions where no font has their letters.
    """
    rows, columns, height, width, _ = images.shape
    texts = [*row_labels, *headings]
    captions = list(map(_caption, texts, [*[None] * (len(texts) - len(numbers)), *numbers]))
    beside, above = captions[: len(row_labels)], captions[len(row_labels) :]
    widest_heading = max((font.getlength(text) for text, font in above), default=0) + _MARGIN
    zoom = math.ceil(max(widest_heading, 64) / width)
    zoom = max(1, min(zoom, math.isqrt(MAX_GRID_PIXELS // (rows * columns * height * width))))
    left = math.ceil(max(font.getlength(text) for text, font in beside)) + 2 * _MARGIN if row_labels else 0
    top = _FONT_SIZE + 2 * _MARGIN if headings else 0

    cells = grid(images.reshape(rows * columns, *images.shape[2:]), columns)
    page = Image.new(cells.mode, (left + cells.width * zoom, top + cells.height * zoom), "white")
    page.paste(cells.resize((cells.width * zoom, cells.height * zoom), Image.Resampling.NEAREST), (left, top))
    draw = ImageDraw.Draw(page)
    for row, (label, font) in enumerate(beside):
        draw.text((left - _MARGIN, top + (row + 0.5) * height * zoom), label, "black", font, "rm")
    for column, (heading, font) in enumerate(above):
        draw.text((left + (column + 0.5) * width * zoom, top / 2), heading, "black", font, "mm")
    return page
