"""Decoding a whole source, in parallel, into one file of uint8 pixels."""

import hashlib
import itertools
import os
import random
import shutil
import statistics
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from gsgan_keras import console
from gsgan_keras.data.decoding import BadImage, Look, decode, flatten, is_grey, is_white_on_nothing, scale_of
from gsgan_keras.data.preprocessing import Preprocessing
from gsgan_keras.data.sources.base import Opener, Source
from gsgan_keras.errors import UserError
from gsgan_keras.names import abridge, counted

_SURVEYED_IMAGES, _CHUNK_IMAGES = 64, 16
# Each thread holds one full-size picture. Pillow releases the GIL while it decodes and resizes, but
# small images spend their time in Python, where threads only get in each other's way.
_THREADS = min(8, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)
_THREADED_SIDE = 96


@dataclass(frozen=True)
class Decoded:
    """What a source's originals are like and, once they are written, what the file of pixels holds."""

    typical_side: int  # The median shorter side of a sample.
    squareness: float  # The median of the shorter side over the longer.
    grey: bool
    look: Look
    preprocessing: Preprocessing = Preprocessing()  # noqa: RUF009 (it is frozen)
    digest: str = ""
    bad: Sequence[tuple[int, str]] = ()  # The position of each image that was left out, and the reason.


def list_bad(source: Source, bad: Sequence[tuple[int, str]], limit: int = 10) -> str:
    """The names of undecodable images, with the reasons."""
    return abridge(
        [f"{source.names[position]} ({reason})" for position, reason in bad[:limit]], len(bad), limit
    )


def attempts(
    source: Source, side: int, use: Callable, threads: int = 1, positions: Sequence[int] = ()
) -> Iterator:
    """`use` of what `decode` makes of each image, or else the reason as text. It reads only a little ahead."""

    def work(item: Opener) -> Any:
        try:
            return use(*decode(item(), side))
        except MemoryError:
            raise
        except Exception as error:  # Damaged files make decoders raise errors of every type.
            return (
                str(error)
                if isinstance(error, BadImage)
                else getattr(error, "strerror", "") or f"damaged: {error}"
            )

    items = iter(source.items(positions or range(len(source.names))))
    with warnings.catch_warnings(), ThreadPoolExecutor(threads) as pool:
        warnings.filterwarnings("ignore", module=r"PIL\.")  # About metadata, and sizes under our limit.
        while part := list(itertools.islice(items, _CHUNK_IMAGES * threads)):
            yield from (pool.map if threads > 1 else map)(work, part)


def survey(source: Source) -> Decoded:
    """What a sample of the images is like."""

    def measure(image: Any, size: tuple[int, int]) -> tuple[Any, ...]:
        return min(size), min(size) / max(size), is_grey(flatten(image)), is_white_on_nothing(image)

    some = sorted(random.Random(0).sample(range(len(source.names)), min(len(source.names), _SURVEYED_IMAGES)))
    found = list(attempts(source, 32, measure, _THREADS, some))
    if all(isinstance(each, str) for each in found):  # A few good files may hide among many bad ones.
        found = list(attempts(source, 32, measure))
    if not (good := [each for each in found if not isinstance(each, str)]):
        reasons = list_bad(source, list(enumerate(found)), limit=3) or "there is none"
        raise UserError(f"No image in {source.request.title} can be read: {reasons}.")
    sides, shapes, greys, whites = zip(*good, strict=True)
    look = Look({}, "black" if whites.count(True) > whites.count(False) else "white")
    return Decoded(statistics.median_low(sides), statistics.median_low(shapes), all(greys), look)


def _scales(source: Source, threads: int) -> dict[str, tuple[float, float]]:
    """One scale for all the source's deep integers, and one for all its floats."""

    def extremes(image: Any, _: Any) -> tuple[str, float, float] | str:
        values = image[np.isfinite(image)] if isinstance(image, np.ndarray) else np.empty(0)
        return (Look.kind_of(image), float(values.min()), float(values.max())) if values.size else ""

    ranges: dict[str, tuple[float, float]] = {}
    for kind, *ends in (each for each in attempts(source, 32, extremes, threads) if isinstance(each, tuple)):
        ranges[kind] = min(*ends, *ranges.get(kind, ())), max(*ends, *ranges.get(kind, ()))
    return {kind: scale_of(kind, *ranges.get(kind, (0, 1))) for kind in ranges or ["floats"]}


def write(
    source: Source, wanted: Preprocessing, sizes: Sequence[int], path: Path, found: Any = None
) -> Decoded:
    """Writes the pixels of every image that can be decoded to `path`. It starts again if its survey was wrong."""
    found, count = found or survey(source), len(source.names)
    preprocessing = wanted.resolve(found.typical_side, found.grey, sizes)
    assert preprocessing.image_size and preprocessing.channels and preprocessing.crop_fraction
    image_bytes = preprocessing.image_size**2 * preprocessing.channels
    path.unlink(missing_ok=True)
    if count * image_bytes > (free := shutil.disk_usage(path.parent).free):
        raise UserError(
            f"{source.request.title} needs {count * image_bytes / 1e9:,.1f} GB when decoded, but the cache has only "
            f"{free / 1e9:,.1f} GB free. Set GSGAN_CACHE to a folder on a larger disk, or lower `image_size`."
        )

    def square(image: Any, _: Any) -> tuple[bytes, bool] | None:
        if isinstance(image, np.ndarray) and not found.look.scales:
            return None
        image = flatten(image, found.look)
        return preprocessing.apply(image).tobytes(), found.grey and is_grey(image)

    threads = _THREADS if found.typical_side >= _THREADED_SIDE else 1
    side = round(preprocessing.image_size / preprocessing.crop_fraction)
    digest, bad, grey, title = hashlib.sha256(), [], found.grey, f"Decoding {counted(count, 'image')}"
    if count >= 10_000 and not sys.stderr.isatty():  # A log gets one line, to explain the wait.
        console.say(f"{title} into the cache...", warning=True)
    with path.open("wb") as file, console.progress_bar() as show:
        for position, result in enumerate(attempts(source, side, square, threads)):
            show(title, position + 1, count)
            if isinstance(result, str):
                bad.append((position, result))
            elif result is None or (found.grey and not result[1] and not wanted.channels):
                break
            else:
                grey &= result[1]
                file.write(result[0])
                digest.update(result[0])
        else:
            return replace(found, grey=grey, preprocessing=preprocessing, digest=digest.hexdigest(), bad=bad)
    look = found.look if result else found.look._replace(scales=_scales(source, threads))
    return write(source, wanted, sizes, path, replace(found, look=look, grey=found.grey and not result))
