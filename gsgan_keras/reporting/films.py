"""Frames as a GIF or an MP4."""

import contextlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image

from gsgan_keras import files
from gsgan_keras.errors import UserError
from gsgan_keras.images import picture

SUFFIXES = (".gif", ".mp4")
_FRAMES_A_SECOND = 25
_WATCHABLE = 256  # The least height, in pixels.


def check(path: Path) -> None:
    """Refuses a film that can't be written."""
    if path.suffix.lower() not in SUFFIXES:
        raise UserError(f"Can't write a film as {path}. Make `out` a .gif or an .mp4.")
    if path.suffix.lower() == ".mp4":
        try:
            import imageio_ffmpeg  # noqa: F401
        except ImportError:
            raise UserError("An MP4 needs: pip install 'gsgan-keras[video]'. Or make `out` a .gif.") from None


def save_film(frames: Iterable[np.ndarray | Image.Image], out: str | Path) -> None:
    """Writes uint8 images as a GIF that repeats, or an MP4, enlarged by a whole factor to at least 256 px.

    Example:
        >>> gs.save_film(gan.loop(gan.pick([2, 5, 7])), "loop.gif")
    """

    def enlarged(frame: np.ndarray | Image.Image) -> Image.Image:
        image = picture(frame) if isinstance(frame, np.ndarray) else frame
        zoom = -(-_WATCHABLE // image.height)
        return image.resize((image.width * zoom, image.height * zoom), Image.Resampling.BICUBIC)

    check(path := Path(out).expanduser())
    rest = map(enlarged, frames)
    first = next(rest)
    with files.atomic(path) as scratch:
        if path.suffix.lower() == ".gif":
            first.save(scratch, save_all=True, append_images=rest, duration=1000 // _FRAMES_A_SECOND, loop=0)
            return
        import imageio_ffmpeg

        options = {"fps": _FRAMES_A_SECOND, "quality": 8, "macro_block_size": 2, "ffmpeg_log_level": "error"}
        with contextlib.closing(
            imageio_ffmpeg.write_frames(scratch.absolute(), first.size, **options)
        ) as writer:
            writer.send(None)
            writer.send(first.convert("RGB").tobytes())
            for image in rest:
                writer.send(image.convert("RGB").tobytes())
