"""A folder of images as people really have them, with the pixels that a viewer shows for each."""

import io
import struct
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageCms

SIDE = 32
CLASSES = ("café", "scans", "猫")
RED, GREEN, BLUE, SAND = (200, 40, 40), (40, 180, 60), (30, 60, 200), (220, 200, 120)


class Expected(NamedTuple):
    pixels: np.ndarray  # uint8 (SIDE, SIDE, 3)
    lossy: bool  # Compressed or resized, so that it is exact only away from the quadrants' edges.


def quadrants(values, side=SIDE, dtype=np.uint8):
    """Four flat squares: every turn and mirror of it differs."""
    grid = np.array(values, dtype).reshape(2, 2, *np.shape(values)[1:])
    return grid.repeat(side // 2, 0).repeat(side // 2, 1)


COLOUR = quadrants([RED, GREEN, BLUE, SAND])
GREY = quadrants([20, 90, 160, 230])


def encode(image, format, **options):
    image = Image.fromarray(np.ascontiguousarray(image)) if isinstance(image, np.ndarray) else image
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def png(width, height, depth, colour_type, rows):
    """For what Pillow can't write."""

    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0)
    data = zlib.compress(b"".join(b"\0" + row for row in rows))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", data) + chunk(b"IEND", b"")


def swapped_profile():
    """sRGB with its red and blue primaries exchanged."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return profile.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")


def linear_grey_profile():
    """A minimal ICC version 2 profile for grey with gamma 1."""
    d50 = struct.pack(">3i", 63190, 65536, 54061)
    header = struct.pack(
        ">I4xI4s4s4s12x4s28x12s48x", 188, 0x02100000, b"mntr", b"GRAY", b"XYZ ", b"acsp", d50
    )
    table = struct.pack(">I4sII4sII", 2, b"wtpt", 156, 20, b"kTRC", 176, 12)
    return header + table + b"XYZ \0\0\0\0" + d50 + b"curv" + bytes(8)


def _formats():
    for suffix, format in [("PNG", "PNG"), ("bmp", "BMP"), ("Tiff", "TIFF"), ("ppm", "PPM"), ("tga", "TGA")]:
        yield f"plain.{suffix}", encode(COLOUR, format), COLOUR, False
    yield "lzw.tif", encode(COLOUR, "TIFF", compression="tiff_lzw"), COLOUR, False
    yield "lossless.webp", encode(COLOUR, "WEBP", lossless=True), COLOUR, False
    yield "wavelet.jp2", encode(COLOUR, "JPEG2000"), COLOUR, False
    yield "phone.avif", encode(COLOUR, "AVIF", quality=100, subsampling="4:4:4", speed=10), COLOUR, True
    yield "IMG_0001.JPG", encode(COLOUR, "JPEG", quality=98), COLOUR, True
    yield "progressive.jpeg", encode(COLOUR, "JPEG", quality=98, progressive=True), COLOUR, True
    for name in ("really a png.jpg", "really a png.heic", "download", "export.dat", "снимок 🐈.png"):
        yield name, encode(COLOUR, "PNG"), COLOUR, False
    frames = {"save_all": True, "append_images": [Image.new("RGB", (SIDE, SIDE), "black")]}
    for format in ("GIF", "PNG", "TIFF", "MPO"):
        options = frames | ({"quality": 98} if format == "MPO" else {})
        yield f"frames.{format.lower()}", encode(COLOUR, format, **options), COLOUR, format == "MPO"


def _pixel_formats():
    deep = GREY.astype(np.uint16) * 257
    yield "grey.png", encode(GREY, "PNG"), GREY, False
    for format in ("PNG", "TIFF", "PPM"):
        yield f"grey16.{format.lower()}", encode(deep, format), GREY, False
    big_endian = Image.frombytes("I;16B", (SIDE, SIDE), deep.astype(">u2").tobytes())
    yield "grey16 big-endian.tif", encode(big_endian, "TIFF"), GREY, False
    yield "dark16.png", encode(GREY.astype(np.uint16), "PNG"), np.rint(GREY / 257), False
    black_is_zero, white_is_zero = (struct.pack("<HHIH", 262, 3, 1, value) for value in (1, 0))
    yield "negative16.tif", encode(deep, "TIFF").replace(black_is_zero, white_is_zero), 255 - GREY, False
    rows = [row.tobytes() for row in (COLOUR.astype(np.uint16) * 257).astype(">u2")]
    yield "rgb16.png", png(SIDE, SIDE, 16, 2, rows), COLOUR, False
    yield "int32.tif", encode(deep.astype(np.int32), "TIFF"), GREY, False
    yield "float.tif", encode(GREY.astype(np.float32) / 255, "TIFF"), GREY, False
    yield "bitmap.png", encode(GREY > 128, "PNG"), (GREY > 128) * 255, False
    yield "fax.tif", encode(GREY > 128, "TIFF", compression="group4"), (GREY > 128) * 255, False

    inks = np.dstack([255 - COLOUR, np.zeros_like(GREY)])
    cmyk = Image.frombytes("CMYK", (SIDE, SIDE), inks.tobytes())
    yield "cmyk.tif", encode(cmyk, "TIFF"), COLOUR, False
    yield "cmyk.jpg", encode(cmyk, "JPEG", quality=98), COLOUR, True
    pastel = COLOUR // 2 + 80  # Eight bits of Lab are too coarse for strong colours.
    yield "lab.tif", encode(Image.fromarray(pastel).convert("LAB"), "TIFF"), pastel, True

    yield "profile.png", encode(COLOUR[..., ::-1], "PNG", icc_profile=swapped_profile()), COLOUR, True
    yield "broken profile.png", encode(COLOUR, "PNG", icc_profile=b"not a profile"), COLOUR, False
    in_srgb = np.rint(255 * (1.055 * (GREY / 255) ** (1 / 2.4) - 0.055))
    yield "linear grey.png", encode(GREY, "PNG", icc_profile=linear_grey_profile()), in_srgb, True


def _transparency():
    alpha = quadrants([255, 0, 102, 255])
    for name, pixels in [("rgba", COLOUR), ("grey alpha", GREY[..., None])]:
        opacity = alpha[..., None] / 255
        shown = np.rint(pixels * opacity + 255 * (1 - opacity))
        yield f"{name}.png", encode(np.dstack([pixels, alpha]), "PNG"), shown, False
    palette = Image.frombytes("P", (SIDE, SIDE), quadrants([0, 1, 2, 3]).tobytes())
    palette.putpalette([*RED, *GREEN, *BLUE, *SAND])
    keyed = quadrants([RED, (255, 255, 255), BLUE, SAND])
    yield "palette.png", encode(palette, "PNG"), COLOUR, False
    yield "palette keyed.png", encode(palette, "PNG", transparency=1), keyed, False
    yield "palette keyed.gif", encode(palette, "GIF", transparency=1), keyed, False
    yield "colour keyed.png", encode(COLOUR, "PNG", transparency=GREEN), keyed, False
    deep = encode(GREY.astype(np.uint16) * 257, "PNG", transparency=90 * 257)
    yield "grey16 keyed.png", deep, quadrants([20, 255, 160, 230]), False


def _geometry():
    wide = np.pad(COLOUR, ((0, 0), (16, 16), (0, 0)))
    yield "wide.png", encode(wide, "PNG"), COLOUR, False
    yield "tall.png", encode(np.pad(COLOUR, ((9, 9), (0, 0), (0, 0))), "PNG"), COLOUR, False
    yield "small.png", encode(COLOUR[::2, ::2], "PNG"), COLOUR, True
    large = np.pad(quadrants([RED, GREEN, BLUE, SAND], 640), ((0, 0), (160, 160), (0, 0)))
    yield "large.jpg", encode(large, "JPEG", quality=98), COLOUR, True
    stripes = np.tile(np.array([0, 255], np.uint8), (128, 64))  # Black or white, unless antialiased.
    yield "stripes.png", encode(stripes, "PNG"), np.full_like(GREY, 128), True
    # How a picture is stored under each EXIF orientation.
    turned = wide.swapaxes(0, 1)
    stored = [wide, wide[:, ::-1], wide[::-1, ::-1], wide[::-1]]
    stored += [turned, turned[::-1], turned[::-1, ::-1], turned[:, ::-1]]
    for orientation, pixels in enumerate(stored, 1):
        exif = Image.Exif()
        exif[0x0112] = orientation
        yield f"turned{orientation}.jpg", encode(pixels, "JPEG", quality=98, exif=exif), COLOUR, True
        if orientation == 6:
            for format in ("PNG", "TIFF", "WEBP"):
                contents = encode(pixels, format, exif=exif, lossless=True)
                yield f"turned6.{format.lower()}", contents, COLOUR, False
    yield "broken exif.jpg", encode(COLOUR, "JPEG", quality=98, exif=b"Exif\0\0II*\0\xff\xff"), COLOUR, True


LITTER = (
    ".DS_Store",
    "train/Thumbs.db",
    "train/scans/desktop.ini",
    "train/scans/._grey.png",
    "train/scans/grey.png:Zone.Identifier",
    "train/.ipynb_checkpoints/plain-checkpoint.png",
    "train/scans/@eaDir/grey.png/SYNOPHOTO_THUMB_S.jpg",
    "__MACOSX/train/scans/._grey.png",
)


def build(folder) -> dict[str, Expected]:
    """Fills `folder`, and returns what each training image should decode to at `SIDE`, by its name.

    There are over 60 images in the three `CLASSES`, an empty class, a `val/` split and litter. Every
    image is readable.
    """
    files = dict.fromkeys(LITTER, b"\0\5\26\7") | {"README.txt": b"My pictures"}
    files["val/scans/held out.png"] = encode(GREY, "PNG")
    expected = {}
    for stored, shown, kind in [
        ("cafe\N{COMBINING ACUTE ACCENT}", "café", _formats),  # As macOS spells it.
        ("scans", "scans", _pixel_formats),
        ("scans/2024/cut out", "scans/2024/cut out", _transparency),
        ("猫", "猫", _geometry),
    ]:
        for name, contents, pixels, lossy in kind():
            files[f"train/{stored}/{name}"] = contents
            pixels = np.broadcast_to(np.atleast_3d(pixels), (SIDE, SIDE, 3)).astype(np.uint8)
            expected[f"train/{shown}/{name}"] = Expected(pixels, lossy)
    for name, contents in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents)
    Path(folder, "train", "empty").mkdir()
    return expected


def bad_files() -> dict[str, bytes]:
    """Files that look like images and can't be decoded."""
    noise = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    return {
        "cut.jpg": encode(noise, "JPEG")[:1500],
        "cut.png": encode(noise, "PNG")[:1500],
        "empty.png": b"",
        "page.jpg": b"<html>404</html>",
        "phone.HEIC": b"\0\0\0\x18ftypheic" + bytes(64),
        "camera.NEF": encode(COLOUR, "TIFF"),
        "script.png": b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 8 8\n",
        "huge.png": png(12_000, 12_000, 8, 0, []),
        "huger.png": png(90_000, 90_000, 8, 0, []),
    }
