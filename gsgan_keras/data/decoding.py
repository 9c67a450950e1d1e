"""From an image file to the 8-bit grey or sRGB picture that a viewer shows."""

# ruff: noqa: SIM905 (lists of short words read better as text)

import contextlib
import functools
import io
import re
from typing import IO

import numpy as np
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError
from PIL.ExifTags import Base as Tag

MAX_PIXELS = 120_000_000

# Not all that Pillow knows: its EPS reader, for one, runs the file through Ghostscript.
_FORMATS = "PNG JPEG BMP GIF PPM TIFF WEBP AVIF JPEG2000 PSD QOI ICO PCX DIB TGA".split()

# Most camera RAW files are TIFF containers, in which Pillow would find only a thumbnail.
RAW_SUFFIXES = frozenset("3fr arw cr2 cr3 crw dng erf iiq nef nrw orf pef raf raw rw2 sr2 srw x3f".split())
# Pictures that can't be read count too, so that they are reported instead of overlooked.
IMAGE_SUFFIXES = RAW_SUFFIXES | frozenset(
    "apng avif bmp dib gif ico j2k jfif jp2 jpe jpeg jpf jpg jpx mpo pbm pcx pfm pgm png pnm ppm psd qoi "
    "tga tif tiff webp dcm eps exr hdr heic heif hif jxl jxr svg xcf".split()
)
SIGNATURE_BYTES = 16
SIGNATURE = re.compile(
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|BM....\0\0\0\0|II[*+]\0|MM\0[*+]|RIFF....WEBP|8BPS\0|qoif"
    rb"|....ftyp(avi[fs]|hei[cx]|mif1)|\0\0\0\x0c(jP  |JXL )|P[1-6]\r?\n[#\d]",
    re.DOTALL,
)


class BadImage(Exception):
    """A file that can't be decoded. The message is the reason, in a few words."""


def suffix_of(name: str) -> str:
    """The extension in lower case, without its dot."""
    return name.rpartition(".")[2].lower() if "." in name else ""


def decode(file: IO[bytes], name: str, needed_side: int) -> tuple[Image.Image, int]:
    """The upright first frame of `file` as `L` or `RGB`, and its shorter side in the file.

    Args:
        needed_side: the shorter side that the caller will shrink the picture to. A much larger JPEG
            is then decoded at a reduced scale, which is several times as fast.
    """
    too_large = BadImage(f"over the limit of {MAX_PIXELS // 10**6} megapixels")
    try:
        image = Image.open(file, formats=_FORMATS)
    except UnidentifiedImageError:
        raise BadImage("damaged, or in a format that must first be converted to PNG or JPEG") from None
    except Image.DecompressionBombError:
        raise too_large from None
    if image.width * image.height > MAX_PIXELS:
        raise too_large
    if image.format == "TIFF" and suffix_of(name) in RAW_SUFFIXES:
        raise BadImage("camera RAW, which must first be converted to PNG or JPEG")
    shorter_side = min(image.size)
    image.draft(None, (4 * needed_side, 4 * needed_side))
    image.load()
    if image.info:
        with contextlib.suppress(Exception):  # Viewers show a picture whose EXIF block is damaged.
            ImageOps.exif_transpose(image, in_place=True)
    return flatten(image), shorter_side


def flatten(image: Image.Image) -> Image.Image:
    """Any pixel format as `L` or `RGB` in sRGB, with white behind transparent parts."""
    profile = image.info.get("icc_profile")
    if image.mode.startswith(("I", "F")):
        image = _to_8_bits(image)
    alpha = None
    if image.has_transparency_data:
        image = image.convert("LA" if image.mode in ("1", "L", "LA", "La") else "RGBA")
        alpha = image.getchannel("A")
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    if image.mode not in (mode, "CMYK"):
        image = image.convert(mode)
    if isinstance(profile, bytes) and (transform := _to_srgb(profile, image.mode)):
        image = transform.apply(image)
    if image.mode != mode:
        image = image.convert(mode)
    return Image.composite(image, Image.new(mode, image.size, "white"), alpha) if alpha else image


def is_grey(image: Image.Image) -> bool:
    """Whether an `L` or `RGB` image has no colour."""
    if image.mode == "L":
        return True
    red, green, blue = (band.tobytes() for band in image.split())
    return red == green == blue


def _to_8_bits(image: Image.Image) -> Image.Image:
    """Scales deep grey pixels, which Pillow's own conversion would clip at 255."""
    stored = np.asarray(image)
    pixels = np.nan_to_num(stored.astype(np.float32), copy=False, posinf=0, neginf=0)
    tags = getattr(image, "tag_v2", {})
    if image.mode.startswith("I;16"):
        white = 2 ** tags.get(Tag.BitsPerSample, (16,))[0] - 1
    elif image.mode == "F" and pixels.max() <= 2:  # Filters and HDR highlights overshoot 1.
        white = 1
    else:  # Floats and 32-bit integers declare no range: take the smallest usual one that fits.
        ranges = (65535,) if image.format == "PPM" else (255, 65535)
        white = next((top for top in ranges if round(pixels.max()) <= top), pixels.max())
    grey = np.rint(np.clip(pixels * (255 / white), 0, 255)).astype(np.uint8)
    if tags.get(Tag.PhotometricInterpretation) == 0:  # White is zero.
        grey = 255 - grey
    if "transparency" in image.info:
        grey[stored == image.info["transparency"]] = 255
    return Image.fromarray(grey)


@functools.lru_cache(maxsize=16)
def _to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """`None` for a profile that is damaged or made for other pixels, which viewers ignore too."""
    try:
        return ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
    except ImageCms.PyCMSError:
        return None
