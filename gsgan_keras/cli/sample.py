"""Usage: gsgan sample --run_dir=FOLDER [--out=samples.png] [--flag=value ...]

Draws images from a trained GAN. Image i of a seed is the same whatever --count and --batch_size are.
"""

from pathlib import Path
from typing import TYPE_CHECKING

from absl import flags

from gsgan_keras import console
from gsgan_keras.cli import common
from gsgan_keras.errors import UserError

if TYPE_CHECKING:
    from gsgan_keras.runs.run import Run

_MOST_HELD = 4096


def define_flags(values: flags.FlagValues) -> None:
    common.define_run_flags(values)
    common.define_output_flags(
        values, "samples.png", "A grid (.png), a folder of PNGs, or an .npz of images, labels and latents."
    )
    common.define_count(
        values,
        "count",
        None,
        "How many images: 64. Or how many per class of a --sheet, or paths to --interpolate: 8.",
    )
    common.define_count(values, "seed", 0, "The source of the latents.", 0, None)
    flags.DEFINE_string(
        "label", None, "A class, or several with commas between. By default, all in turn.", values
    )
    flags.DEFINE_float("truncation", None, "Redraw latent entries beyond this.", flag_values=values)
    flags.DEFINE_bool("sheet", False, "Draw one labelled row per class.", values)
    flags.DEFINE_enum("interpolate", None, ["latent", "class"], "Draw paths, in a .png or a .gif.", values)
    common.define_count(values, "frames", None, "The images on a path: 10 in a strip, 40 in a GIF.", least=2)
    common.define_count(values, "batch_size", 256, "How many images are held at a time.")
    common.define_precision_flag(values)


def run(values: flags.FlagValues) -> None:
    out = common.output_path(values)
    trained = common.open_run(values, values.precision, "sample")
    from gsgan_keras.cli import outputs

    names = outputs.split_names(values.label, trained.names) if values.label else []
    named = [trained.label(name) for name in names]
    if (values.sheet or values.interpolate) and not outputs.is_picture(out):
        raise UserError(
            f"--sheet and --interpolate draw one picture, so --out must be a .png or a .gif, not {out}."
        )
    write = _write_paths if values.interpolate else _write_sheet if values.sheet else _write_samples
    write(trained, named, values, out)
    console.say(f"Wrote {out} from step {trained.model.step:,}.")


def _write_samples(trained: "Run", classes: list[int], values: flags.FlagValues, out: Path) -> None:
    import numpy as np

    from gsgan_keras.cli import outputs
    from gsgan_keras.models.gan.latents import draw_latents

    gan, count, names = trained.model, values.count or 64, trained.names
    labels = gan.labels_for(count, np.resize(classes, count) if classes else None)
    outputs.check(out, (count, *gan.image_shape))
    extras = {}
    if out.suffix.lower() == ".npz":
        extras["latents"] = draw_latents(range(count), gan.latent_dim, values.seed, values.truncation)
        if labels is not None:
            extras |= {"labels": labels, "class_names": np.array(names)}
    stems = (
        f"{i:06d}" + ("" if labels is None else f"_{outputs.file_stem(names[labels[i]])}")
        for i in range(count)
    )
    batches = gan.stream(count, labels, values.seed, values.truncation, min(values.batch_size, _MOST_HELD))
    outputs.write_images(out, batches, (count, *gan.image_shape), stems, None, **extras)


def _write_sheet(trained: "Run", classes: list[int], values: flags.FlagValues, out: Path) -> None:
    from gsgan_keras.cli import outputs
    from gsgan_keras.reporting import pictures

    gan, columns = trained.model, values.count or 8
    if not gan.num_classes:
        raise UserError(f"{trained.path} is unconditional, so it has no classes for --sheet. Leave it out.")
    classes = classes or list(range(gan.num_classes))
    pictures.refuse_huge_grid(len(classes) * columns, gan.image_shape)
    preview = gan.by_class(classes, columns, values.seed, values.truncation)
    outputs.write_picture(out, pictures.sheet(*preview[:4]))


def _write_paths(trained: "Run", classes: list[int], values: flags.FlagValues, out: Path) -> None:
    import numpy as np

    from gsgan_keras.cli import outputs
    from gsgan_keras.models.gan.paths import class_paths, latent_paths
    from gsgan_keras.reporting import pictures

    gan, rows, animated = trained.model, values.count or 8, out.suffix.lower() == ".gif"
    frames = values.frames or (40 if animated else 10)
    pictures.refuse_huge_grid(rows * frames, gan.image_shape)
    if values.interpolate == "class":
        paths = class_paths(
            gan, rows, frames, classes or [0, 1][: gan.num_classes], values.seed, values.truncation
        )
    else:
        labels = np.resize(classes, rows) if classes else None
        paths = latent_paths(gan, rows, frames, labels, values.seed, values.truncation)
    if animated:
        first, *rest = (pictures.grid(paths[:, frame], min(rows, 8)) for frame in range(frames))
        outputs.write_picture(
            out, first, save_all=True, append_images=rest + rest[-2::-1], duration=60, loop=0
        )
    else:
        outputs.write_picture(out, pictures.grid(np.concatenate(paths), frames))
