"""Usage: gsgan sample --run_dir=FOLDER [--out=samples.png] [--flag=value ...]

Draws images from a trained GAN. Image i of a seed is the same whatever --count and --batch_size are.

  gsgan sample --run_dir=runs/photos                                           # a numbered grid
  gsgan sample --run_dir=runs/photos --pick=2,5 --variation=0.3 --out=near.png
  gsgan sample --run_dir=runs/photos --pick=2,5,11 --interpolate=latent --out=loop.gif
"""

import zipfile
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from absl import flags

from gsgan_keras import console
from gsgan_keras.cli import common
from gsgan_keras.errors import UserError
from gsgan_keras.models.settings import MOST_IMAGES

if TYPE_CHECKING:
    from gsgan_keras.models.gan.model import GAN

_MOST_HELD = 4096


class Chosen(NamedTuple):
    """The images that the flags name. Latents are drawn only for the rows that are asked for."""

    names: list[str]
    labels: Any
    latents: Any  # From a slice of the images to their latents.


def define_flags(values: flags.FlagValues) -> None:
    common.define_run_flags(values)
    common.define_output_flags(
        values,
        "samples.png",
        "A grid (.png), a folder of PNGs, an .npz of images, labels and latents, or a film (.gif, .mp4).",
    )
    common.define_count(
        values,
        "count",
        None,
        "How many images: 64. Or 8: of --gates, of paths to --interpolate, in a row of a --sheet or a --variation.",
    )
    common.define_count(values, "seed", 0, "The source of the latents.", 0, None)
    flags.DEFINE_string(
        "label", None, "A class, or several with commas between. By default, all in turn.", values
    )
    flags.DEFINE_float("truncation", None, "Redraw latent entries beyond this.", flag_values=values)
    flags.DEFINE_list(
        "pick", None, "Only the images with these numbers in the grid, which start at 0.", values
    )
    flags.DEFINE_string(
        "latents", None, "An .npz from `gsgan sample` or `gsgan project`, to draw again.", values
    )
    flags.DEFINE_float(
        "variation", None, "Draw each image's neighbours: 0.1 is near, and 1 unrelated.", 0, 1, values
    )
    flags.DEFINE_bool("gates", False, "Draw each block's mean gate beside each image.", values)
    flags.DEFINE_bool("sheet", False, "Draw one labelled row per class.", values)
    flags.DEFINE_enum(
        "interpolate",
        None,
        ["latent", "class"],
        "Draw paths, as a strip or a film. With --pick or --latents, a latent path is one loop through those.",
        values,
    )
    common.define_count(values, "frames", None, "The images on a path: 10 in a strip, 40 in a film.", least=2)
    common.define_count(values, "batch_size", 256, "How many images are held at a time.")
    common.define_precision_flag(values)


def run(values: flags.FlagValues) -> None:
    out = common.output_path(values)
    if out.suffix.lower() == ".mp4":
        values["interpolate"].value = values.interpolate or "latent"
    modes = [name for name in ("sheet", "gates", "interpolate") if values[name].value]
    if len(modes) > 1 or (values.sheet and (values.pick or values.latents or values.variation is not None)):
        raise UserError(
            "--sheet, --gates and --interpolate exclude each other, and --sheet picks its own images."
        )
    trained = common.open_run(values, values.precision, "sample")
    from gsgan_keras.cli import outputs
    from gsgan_keras.reporting import films

    names = outputs.split_names(values.label, trained.names) if values.label else []
    classes = [trained.label(name) for name in names]
    if out.suffix.lower() == ".mp4":
        films.check(out)
    elif modes and not outputs.is_picture(out):
        raise UserError(f"--{modes[0]} draws one picture, so --out must be a .png or a .gif, not {out}.")
    writers = {"sheet": _write_sheet, "gates": _write_gates, "interpolate": _write_paths}
    (writers[modes[0]] if modes else _write_samples)(trained.model, classes, values, out)
    console.say(f"Wrote {out} from step {trained.model.step:,}.")


def _read_latents(gan: "GAN", path: str) -> tuple[Any, Any]:
    import numpy as np

    try:
        with np.load(Path(path).expanduser(), allow_pickle=False) as saved:
            latents, labels = saved["latents"], saved.get("labels") if gan.num_classes else None
            if (
                labels is not None and "class_names" in saved
            ):  # Another model may number its classes otherwise.
                labels = saved["class_names"][labels]
    except (ValueError, KeyError, TypeError, IndexError, EOFError, zipfile.BadZipFile):
        raise UserError(
            f"{path} has no latents. Give --latents an .npz from `gsgan sample` or `gsgan project`."
        ) from None
    return gan.checked_latents(latents), labels


def _chosen(gan: "GAN", classes: list[int], values: flags.FlagValues, usual_count: int) -> Chosen:
    import numpy as np

    saved, labels = _read_latents(gan, values.latents) if values.latents else (None, None)
    most, varied = MOST_IMAGES if saved is None else len(saved), values.variation is not None
    if values.pick is not None and not (
        values.pick and all(n.isdecimal() and int(n) < most for n in values.pick)
    ):
        raise UserError(f"--pick takes numbers from 0 to {most - 1:,}, as in --pick=2,5.")
    count = (None if varied else values.count) or (
        most if saved is not None else 8 if varied else usual_count
    )
    numbers = np.array(list(map(int, values.pick)) if values.pick else range(min(count, most)))
    total = int(numbers.max()) + 1 if saved is None else most
    labels = gan.labels_for(total, np.resize(classes, total) if classes else labels)
    labels = None if labels is None else labels[numbers]

    def latents(rows: slice) -> np.ndarray:
        return (
            gan.pick(numbers[rows].tolist(), values.seed, values.truncation)
            if saved is None
            else saved[numbers[rows]]
        )

    if not varied:
        return Chosen(list(map(str, numbers)), labels, latents)
    each = values.count or 8
    if len(numbers) * each > MOST_IMAGES:
        raise UserError(f"That is over {MOST_IMAGES:,} variations. Lower --count.")
    neighbours = gan.vary(latents(slice(None)), values.variation, each, values.seed)
    labels = None if labels is None else labels.repeat(each)
    return Chosen(list(map(str, range(len(neighbours)))), labels, neighbours.__getitem__)


def _write_samples(gan: "GAN", classes: list[int], values: flags.FlagValues, out: Path) -> None:
    import numpy as np

    from gsgan_keras.cli import outputs

    names, labels, latents = _chosen(gan, classes, values, 64)
    shape, size, extras = (len(names), *gan.image_shape), min(values.batch_size, _MOST_HELD), {}
    outputs.check(out, shape)
    if out.suffix.lower() == ".npz":
        extras["latents"] = latents(slice(None))
        extras |= {} if labels is None else {"labels": labels, "class_names": np.array(gan.names)}
    stems = (
        name.zfill(6) + ("" if labels is None else f"_{outputs.file_stem(gan.names[labels[i]])}")
        for i, name in enumerate(names)
    )
    parts = (slice(start, start + size) for start in range(0, len(names), size))
    batches = (gan.render(latents(rows), None if labels is None else labels[rows]) for rows in parts)
    columns = None if values.variation is None else values.count or 8
    outputs.write_images(out, batches, shape, stems, columns, names, **extras)


def _write_sheet(gan: "GAN", classes: list[int], values: flags.FlagValues, out: Path) -> None:
    from gsgan_keras.cli import outputs
    from gsgan_keras.reporting import pictures

    if not gan.num_classes:
        raise UserError(f"{values.run_dir} is unconditional, so it has no classes for --sheet. Leave it out.")
    classes, columns = classes or list(range(gan.num_classes)), values.count or 8
    pictures.refuse_huge_grid(len(classes) * columns, gan.image_shape)
    preview = gan.by_class(classes, columns, values.seed, values.truncation)
    outputs.write_picture(out, pictures.sheet(*preview[:4]))


def _write_gates(gan: "GAN", classes: list[int], values: flags.FlagValues, out: Path) -> None:
    from gsgan_keras.cli import outputs
    from gsgan_keras.reporting import pictures

    names, labels, latents = _chosen(gan, classes, values, 8)
    pictures.refuse_huge_grid(len(names) * 8, gan.image_shape)
    latents = latents(slice(None))
    outputs.write_picture(
        out, pictures.gate_sheet(gan.render(latents, labels), gan.gates(latents, labels), names)
    )


def _write_paths(gan: "GAN", classes: list[int], values: flags.FlagValues, out: Path) -> None:
    import numpy as np

    from gsgan_keras.cli import outputs
    from gsgan_keras.models.gan import exploring
    from gsgan_keras.reporting import films, pictures

    names, labels, latents = _chosen(gan, classes, values, 8)
    is_film, rows = out.suffix.lower() in films.SUFFIXES, len(names)
    frames = values.frames or (40 if is_film else 10)
    pictures.refuse_huge_grid(rows * frames, gan.image_shape)
    latents = latents(slice(None))
    is_loop = values.interpolate == "latent" and (
        values.pick or values.latents or values.variation is not None
    )
    if is_loop:
        paths = gan.loop(latents, labels, frames)[None]
    elif values.interpolate == "class":
        paths = exploring.class_paths(gan, latents, classes or [0, 1][: gan.num_classes], frames)
    else:
        ends = gan.pick(range(rows, 2 * rows), values.seed, values.truncation)
        paths = exploring.latent_paths(gan, latents, ends, labels, frames)
    if is_film:
        order = range(paths.shape[1]) if is_loop else [*range(frames), *range(frames - 2, 0, -1)]
        films.save_film((pictures.grid(paths[:, frame], min(len(paths), 4)) for frame in order), out)
    else:
        outputs.write_picture(out, pictures.grid(np.concatenate(paths), frames))
