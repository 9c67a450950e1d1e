"""From an image file to the 8-bit grey or sRGB picture that a viewer shows."""

# ruff: noqa: SIM905 (lists of short words read better as text)

import contextlib
import functools
import importlib.util
import io
import re
from typing import IO, Any, NamedTuple

import numpy as np
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError
from PIL.ExifTags import Base as Tag

from gsgan_keras.images import as_uint8, picture

MAX_PIXELS = 120_000_000

# Not all that Pillow knows: its EPS reader, for one, runs the file through Ghostscript.
_FORMATS = "PNG JPEG BMP GIF PPM TIFF WEBP AVIF JPEG2000 PSD QOI ICO PCX DIB TGA".split()
READS_HEIC = bool(importlib.util.find_spec("pillow_heif"))
if READS_HEIC:
    importlib.import_module("pillow_heif").register_heif_opener()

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


class Look(NamedTuple):
    """What a whole set shares: the values of black and white for each kind of deep pixel, and a background."""

    scales: dict[str, Any]
    background: str = "white"

    @staticmethod
    def kind_of(pixels: np.ndarray) -> str:
        return "floats" if pixels.dtype.kind == "f" else "integers"


def scale_of(kind: str, low: float, high: float) -> tuple[float, float]:
    """A usual scale that these values fill at least half of, or else their own range."""
    usual = [(0, 1), (-1, 1), (0, 255), (0, 65535)] if kind == "floats" else [(0, 255), (0, 4095), (0, 65535)]
    for black, white in usual:
        slack = (white - black) / 100 * (kind == "floats")  # Rounding and resampling overshoot.
        if black - slack <= low and high <= white + slack and not 0 < high - low < (white - black) / 2:
            return black, white
    return low, high if high > low else low + 1


def suffix_of(name: str) -> str:
    """The extension in lower case, without its dot."""
    return name.rpartition(".")[2].lower() if "." in name else ""


def decode(
    file: IO[bytes] | np.ndarray, needed_side: int
) -> tuple[Image.Image | np.ndarray, tuple[int, int]]:
    """The upright first frame of `file`, as an array if its pixels are deeper than 8 bits, and its true size.

    A JPEG that is much larger than `needed_side` is decoded at a reduced scale, which is several times as fast.
    """
    if isinstance(file, np.ndarray):
        return picture(file) if file.dtype == np.uint8 else file, (file.shape[1], file.shape[0])
    too_large = BadImage(f"over the limit of {MAX_PIXELS // 10**6} megapixels")
    with file:
        try:
            image = Image.open(file, formats=_FORMATS + ["HEIF"] * READS_HEIC)
        except UnidentifiedImageError:
            if not READS_HEIC and (file.seek(4), file.read(7))[1] in (b"ftyphei", b"ftypmif"):
                raise BadImage("HEIC, which needs: pip install 'gsgan-keras[heic]'") from None
            raise BadImage("damaged, or in a format that must first be converted to PNG or JPEG") from None
        except Image.DecompressionBombError:
            raise too_large from None
        if image.width * image.height > MAX_PIXELS:
            raise too_large
        if image.format == "TIFF" and suffix_of(str(getattr(file, "name", ""))) in RAW_SUFFIXES:
            raise BadImage("camera RAW, which must first be converted to PNG or JPEG")
        size = image.size
        image.draft(None, (4 * needed_side, 4 * needed_side))
        image.load()
    if image.info:
        with contextlib.suppress(Exception):  # Viewers show a picture whose EXIF block is damaged.
            ImageOps.exif_transpose(image, in_place=True)
    if not image.mode.startswith(("I", "F")):
        return image, size
    pixels, tags = np.array(image), getattr(image, "tag_v2", {})
    if "transparency" in image.info:
        pixels[pixels == image.info["transparency"]] = 65535
    is_negative = tags.get(Tag.PhotometricInterpretation) == 0 and pixels.dtype.kind == "u"
    return 2 ** tags[Tag.BitsPerSample][0] - 1 - pixels if is_negative else pixels, size


def flatten(image: Image.Image | np.ndarray, look: Look = Look({})) -> Image.Image:  # noqa: B008
    """Any pixel format as `L` or `RGB` in sRGB. Deep pixels that `look` has no scale for get their own."""
    if isinstance(image, np.ndarray) or image.mode.startswith(("I", "F")):
        kind, pixels = Look.kind_of(np.asarray(image)), np.nan_to_num(np.asarray(image), posinf=0, neginf=0)
        scale = look.scales.get(kind) or scale_of(kind, float(pixels.min()), float(pixels.max()))
        image = picture(as_uint8(pixels, scale))
    profile = image.info.get("icc_profile")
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
    return Image.composite(image, Image.new(mode, image.size, look.background), alpha) if alpha else image


def is_white_on_nothing(image: Image.Image | np.ndarray) -> bool | None:
    """Whether a picture with transparent parts would all but vanish on white. `None` if it has none."""
    if isinstance(image, np.ndarray) or not image.has_transparency_data:
        return None
    grey, alpha = np.asarray(image.convert("RGBA").convert("LA")).reshape(-1, 2).T
    return bool(np.average(grey, weights=alpha) > 240) if alpha.any() and alpha.min() < 128 else None


def is_grey(image: Image.Image) -> bool:
    """Whether an `L` or `RGB` image has no colour."""
    if image.mode == "L":
        return True
    red, green, blue = (band.tobytes() for band in image.split())
    return red == green == blue


@functools.lru_cache(maxsize=16)
def _to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """`None` for a profile that is damaged or made for other pixels, which viewers ignore too."""
    try:
        return ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
    except ImageCms.PyCMSError:
        return None
