"""Decoding a whole source, in parallel, into one file of uint8 pixels."""

import collections
import hashlib
import itertools
import os
import shutil
import statistics
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from PIL import Image

from gsgan_keras import console
from gsgan_keras.data.decoding import BadImage, decode, is_grey
from gsgan_keras.data.preprocessing import Preprocessing
from gsgan_keras.data.sources.base import Item, Source
from gsgan_keras.errors import UserError
from gsgan_keras.names import abridge, counted

T = TypeVar("T")

_SURVEYED_IMAGES = 64
_CHUNK_IMAGES = 16
# Each thread holds one full-size picture. Pillow releases the GIL while it decodes and resizes, but
# small images spend their time in Python, where threads only get in each other's way.
_MAX_THREADS = 8
_THREADED_SIDE = 96


class _ColourFound(Exception):
    """The survey met only grey images, but a later one needs three channels."""


@dataclass(frozen=True)
class Decoded:
    """What a file of pixels holds.

    Args:
        preprocessing: as applied.
        typical_side: the median shorter side of a sample of the originals.
        grey: whether every original is grey.
        digest: a hash of the pixels.
        bad: the position in the source of each image that was left out, and the reason.
    """

    preprocessing: Preprocessing
    typical_side: int
    grey: bool
    digest: str
    bad: list[tuple[int, str]]


def write(source: Source, wanted: Preprocessing, sizes: Sequence[int], path: Path) -> Decoded:
    """Writes the pixels of every image that can be decoded to `path`, one after the other."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"PIL\.")  # About metadata, and sizes under our limit.
        side, grey = _survey(source)
        try:
            return _write(source, wanted, sizes, side, grey, path)
        except _ColourFound:
            return _write(source, wanted, sizes, side, False, path)


def list_bad(source: Source, bad: Sequence[tuple[int, str]], limit: int = 10) -> str:
    """The names of undecodable images, with the reasons."""
    shown = [f"{source.names[position]} ({reason})" for position, reason in bad[:limit]]
    return abridge(shown, len(bad), limit)


def _attempt(item: Item, needed_side: int, use: Callable[[Image.Image, int], T]) -> T | str:
    """`use` of the item's picture and original shorter side, or the reason why it has no picture."""
    try:
        opened = item.open()
        if isinstance(opened, Image.Image):
            return use(opened, min(opened.size))
        with opened:
            return use(*decode(opened, item.name, needed_side))
    except MemoryError:
        raise
    except BadImage as error:
        return str(error)
    except Exception as error:  # Damaged files make decoders raise errors of every type.
        return getattr(error, "strerror", None) or f"damaged: {error}"


def _in_order(work: Callable[[Item], T], items: Iterable[Item], threads: int, chunk: int) -> Iterator[T]:
    """`map` on threads. Unlike `Executor.map`, it reads only a little ahead."""
    if threads == 1:
        yield from map(work, items)
        return
    remaining = iter(items)
    pending: collections.deque[Future[list[T]]] = collections.deque()
    pool = ThreadPoolExecutor(threads)
    try:
        while part := list(itertools.islice(remaining, chunk)):
            pending.append(pool.submit(list, map(work, part)))
            if len(pending) > 2 * threads:
                yield from pending.popleft().result()
        for future in pending:
            yield from future.result()
    finally:
        pool.shutdown(cancel_futures=True)


def _threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(_MAX_THREADS, cores or 1)


def _survey(source: Source) -> tuple[int, bool]:
    """The median shorter side of a sample of the images, and whether they are all grey."""

    def measure(item: Item) -> tuple[int, bool] | str:
        return _attempt(item, 32, lambda image, side: (side, is_grey(image)))

    found = _in_order(measure, source.sample(_SURVEYED_IMAGES), _threads(), chunk=1)
    good = [one for one in found if not isinstance(one, str)]
    if not good:  # A few good files may hide among many bad ones.
        bad = []
        for position, one in enumerate(map(measure, source.items())):
            if not isinstance(one, str):
                return one
            bad.append((position, one))
        raise UserError(f"No image in {source.title} can be read: {list_bad(source, bad, limit=3)}.")
    return statistics.median_low(side for side, _ in good), all(grey for _, grey in good)


def _write(
    source: Source, wanted: Preprocessing, sizes: Sequence[int], side: int, grey: bool, path: Path
) -> Decoded:
    """One pass over the source, on the survey's findings `side` and `grey`."""
    preprocessing = wanted.resolve(side, grey, sizes)
    assert preprocessing.image_size and preprocessing.channels and preprocessing.crop_fraction
    count = len(source.names)
    image_bytes = preprocessing.image_size**2 * preprocessing.channels
    path.unlink(missing_ok=True)
    if count * image_bytes > (free := shutil.disk_usage(path.parent).free):
        raise UserError(
            f"{source.title} needs {count * image_bytes / 1e9:,.1f} GB when decoded, but the cache has only "
            f"{free / 1e9:,.1f} GB free. Set GSGAN_CACHE to a folder on a larger disk, or lower `image_size`."
        )

    needed_side = round(preprocessing.image_size / preprocessing.crop_fraction)

    def work(item: Item) -> tuple[bytes, bool] | str:
        return _attempt(
            item,
            needed_side,
            lambda image, _: (preprocessing.apply(image).tobytes(), grey and is_grey(image)),
        )

    threads = _threads() if side >= _THREADED_SIDE else 1
    chunk = max(1, min(_CHUNK_IMAGES, count // (4 * threads), 2**22 // image_bytes))
    digest, bad, all_grey = hashlib.sha256(), [], grey
    title = f"Decoding {counted(count, 'image')}"
    if count >= 10_000 and not sys.stderr.isatty():  # A log gets one line, to explain the wait.
        console.say(f"{title} into the cache...", warning=True)
    with path.open("wb") as file, console.progress_bar() as show:
        for position, result in enumerate(_in_order(work, source.items(), threads, chunk)):
            show(title, position + 1, count)
            if isinstance(result, str):
                bad.append((position, result))
                continue
            square, image_is_grey = result
            all_grey &= image_is_grey
            if grey and not image_is_grey and not wanted.channels:
                raise _ColourFound
            file.write(square)
            digest.update(square)
    return Decoded(preprocessing, side, all_grey, digest.hexdigest(), bad)
