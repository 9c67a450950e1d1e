"""Usage: gsgan project --run_dir=FOLDER --input=SOURCE [--out=projected.png] [--flag=value ...]

Finds the latent, and the class, that comes nearest to each photo, after the training's crop and resize.
A picture shows each photo beside its match. An .npz goes back into `gsgan sample --latents`.
"""

from absl import flags

from gsgan_keras import console
from gsgan_keras.cli import common
from gsgan_keras.errors import UserError
from gsgan_keras.models.settings import SOURCES


def define_flags(values: flags.FlagValues) -> None:
    common.define_run_flags(values)
    flags.DEFINE_string("input", None, f"The photos: {SOURCES}.", values)
    common.define_output_flags(
        values, "projected.png", "A picture, or an .npz of latents, their images and labels, and the inputs."
    )
    common.define_count(values, "count", 64, "Take only the first so many inputs.", most=10_000)
    flags.DEFINE_string("label", None, "The photos' class. By default, it is searched for.", values)
    common.define_count(values, "steps", 150, "Steps of gradient descent.", most=100_000)
    flags.DEFINE_float(
        "perceptual_weight",
        1.0,
        "That of a ResNet-18's features, beside pixels. 0 downloads nothing.",
        0,
        1e3,
        values,
    )
    flags.DEFINE_string("pretrained_weights", None, "A local copy of ResNet-18's model.safetensors.", values)
    flags.DEFINE_bool("skip_bad_images", False, "Name and leave out files that can't be decoded.", values)
    common.define_precision_flag(values)


def run(values: flags.FlagValues) -> None:
    common.require(values, "input")
    out = common.output_path(values)
    trained = common.open_run(values, values.precision, "sample")
    import numpy as np

    from gsgan_keras import data
    from gsgan_keras.cli import outputs
    from gsgan_keras.reporting import pictures

    if not (outputs.is_picture(out) or out.suffix.lower() == ".npz"):
        raise UserError(f"Can't write projections as {out}. Make --out a .png or an .npz.")
    gan, label = trained.model, trained.label(values.label) if values.label else None
    options = {"labels": False, "split": data.EVERY_FILE, "skip_bad_images": values.skip_bad_images}
    inputs = data.load(values.input, trained.preprocessing, **options)
    for note in inputs.notes:
        console.say(note)
    photos = np.array(inputs.images[: values.count])
    outputs.check(out, (2 * len(photos), *gan.image_shape))
    weights = values.pretrained_weights or trained.settings.get("pretrained_weights")
    with console.progress_bar() as progress:
        found = gan.project(photos, label, values.steps, values.perceptual_weight, weights, progress)
    classes = [""] * len(photos) if found.labels is None else [gan.names[each] for each in found.labels]
    if outputs.is_picture(out):
        pairs = np.stack([photos, found.images], axis=1).reshape(-1, *gan.image_shape)
        captions = [text for i, name in enumerate(classes) for text in (str(i), name or "match")]
        outputs.write_picture(out, pictures.captioned(pairs, captions, 2 * min(len(photos), 4)))
    else:
        arrays = {"latents": found.latents, "inputs": photos, "names": np.array(inputs.names[: len(photos)])}
        arrays |= {} if found.labels is None else {"labels": found.labels, "class_names": np.array(gan.names)}
        outputs.write_images(out, [found.images], found.images.shape, (), None, (), **arrays)
    error = np.abs(found.images.astype(int) - photos).mean()
    more = f" of {len(inputs):,} (--count takes more)" if len(photos) < len(inputs) else ""
    console.say(
        f"Wrote {out}. Inputs: {len(photos):,}{more}. The matches are {error:.1f} grey levels off on average."
    )
