"""Usage: gsgan translate --run_dir=FOLDER --input=SOURCE [--to=NAME,-NAME] [--out=translated.png]

Translates pictures with a trained StarGAN, after the crop and resize that it was trained with.
"""

from pathlib import PurePosixPath

from absl import flags

from gsgan_keras import console
from gsgan_keras.cli import common
from gsgan_keras.models.settings import SOURCES

_SHEET_ROWS = 16
_BATCH = 64
_MOST_HELD = 1024


def define_flags(values: flags.FlagValues) -> None:
    common.define_run_flags(values)
    flags.DEFINE_string("input", None, f"The pictures: {SOURCES}.", values)
    flags.DEFINE_string(
        "to",
        None,
        "Domains to turn on, and with a minus before them, off: Blond_Hair,-Male. Other attributes are kept. "
        "By default, each domain in turn: as a .png, the paper's sheet.",
        values,
    )
    common.define_output_flags(
        values, "translated.png", "A grid (.png), a folder of PNGs, or an .npz of images."
    )
    common.define_count(
        values,
        "count",
        None,
        f"Take only the first so many inputs. By default all, or {_SHEET_ROWS} on a sheet.",
    )
    flags.DEFINE_string("split", None, "Take only this split of --input, such as train or test.", values)
    flags.DEFINE_bool("skip_bad_images", False, "Name and leave out files that can't be decoded.", values)
    common.define_precision_flag(values)


def run(values: flags.FlagValues) -> None:
    common.require(values, "input")
    out = common.output_path(values)
    trained = common.open_run(values, values.precision, "translate")
    import numpy as np

    from gsgan_keras import data
    from gsgan_keras.cli import outputs
    from gsgan_keras.reporting import pictures

    star, names = trained.model, trained.names
    on: list[int] = []
    off: list[int] = []
    for name in outputs.split_names(values.to, names) if values.to else ():
        turned_off = name.startswith("-") and name not in names
        (off if turned_off else on).append(trained.label(name[turned_off:]))
    inputs = data.load(
        values.input,
        trained.preprocessing,
        labels=False,
        split=values.split or data.EVERY_FILE,
        skip_bad_images=values.skip_bad_images,
    )
    for note in inputs.notes:
        console.say(note)
    sheet = not values.to and outputs.is_picture(out)
    images = inputs.images[: values.count or (_SHEET_ROWS if sheet else None)]

    def translate(batch: np.ndarray) -> np.ndarray:
        if values.to:
            return star.translate(batch, star.targets_for(batch, on, off))
        return np.concatenate(star.by_domain(batch).images[:, 1:])

    if sheet:
        pictures.refuse_huge_grid(len(images) * (len(names) + 1), star.image_shape)
        preview = star.by_domain(images)
        outputs.write_picture(out, pictures.sheet(*preview[:4]))
    else:
        endings = [""] if values.to else [f"_{outputs.file_stem(name)}" for name in names]
        sources = (str(PurePosixPath(inputs.names[i]).with_suffix("")) for i in range(len(images)))
        stems = (outputs.file_stem(source) + ending for source in sources for ending in endings)
        size = max(1, min(_BATCH, _MOST_HELD // len(endings)))
        batches = (translate(images[start : start + size]) for start in range(0, len(images), size))
        outputs.write_images(out, batches, (len(images) * len(endings), *star.image_shape), stems)
    more = f" of {len(inputs):,} (--count takes more)" if len(images) < len(inputs) else ""
    console.say(f"Wrote {out} from step {star.step:,}. Inputs: {len(images):,}{more}.")
