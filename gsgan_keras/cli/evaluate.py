"""Usage: gsgan evaluate --real=SOURCE (--run_dir=FOLDER | --fake=SOURCE) [--flag=value ...]

Scores a run, or any set of images, against real images. A run's scores are added to its history.
"""

import contextlib
import json
from pathlib import Path
from typing import Any

from absl import flags

from gsgan_keras import console, files
from gsgan_keras.cli import common
from gsgan_keras.errors import UserError
from gsgan_keras.models.settings import SOURCES


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string("real", None, f"The real images ({SOURCES}), or an .npz of mu and sigma.", values)
    common.define_run_flags(values)
    flags.DEFINE_string("fake", None, "In place of --run_dir: images or statistics, as for --real.", values)
    common.define_count(
        values,
        "count",
        None,
        "The most images from each side. By default 50,000, but fewer samples for under 10,000 real images.",
        least=2,
    )
    flags.DEFINE_string(
        "feature_net",
        "inception",
        "inception, inception-torchvision, resnet18, dinov2, dinov2-base or dinov2-small; NAME:PATH for a local "
        "copy; or a path.",
        values,
    )
    flags.DEFINE_list(
        "metrics", None, "fid, is, kid, precision or recall. By default all; StarGAN: fid.", values
    )
    common.define_count(values, "seed", 0, "The source of a run's latents.", 0, None)
    common.define_count(
        values, "image_size", None, "Without a run: the size for both sides. By default, the smaller one's."
    )
    flags.DEFINE_string(
        "split",
        None,
        "The split of --real. By default train, but a StarGAN translates val or test, if there is one.",
        values,
    )
    flags.DEFINE_string("attribute_file", None, "A table with the labels of --real.", values)
    flags.DEFINE_string("label_column", None, "Its column of classes or tags. By default, the run's.", values)
    flags.DEFINE_string("encoding", None, "Its encoding, such as cp1252. By default, the run's.", values)
    flags.DEFINE_bool("skip_bad_images", False, "Name and leave out files that can't be decoded.", values)
    flags.DEFINE_string("save_statistics", None, "Write the mu and sigma of --real to this .npz.", values)
    common.define_precision_flag(values, "auto runs inception-torchvision, and a run trained so, in bfloat16")
    common.define_output_flags(values, None, "A .json file for the scores and their protocol.")


def _load(source: str, values: flags.FlagValues, preprocessing: Any, **options: Any) -> Any:
    """An `ImageSet`, or the path of a statistics file."""
    from gsgan_keras import data, evaluation

    if evaluation.is_statistics_file(source):
        return Path(source)
    options = {"labels": False, "sizes": (), "skip_bad_images": values.skip_bad_images, **options}
    images = data.load(source, preprocessing, **options)
    console.say(f"{source}: {images.describe()}")
    return images


def _score_sources(values: flags.FlagValues, options: dict[str, Any]) -> dict[str, Any]:
    from gsgan_keras import data, evaluation
    from gsgan_keras.data.preprocessing import MAX_IMAGE_SIZE

    sources = [(values.real, values.split), *[(values.fake, None)] * bool(values.fake)]
    sides = [
        (each[0], data.typical_side(*each)) for each in sources if not evaluation.is_statistics_file(each[0])
    ]
    size = values.image_size or min((min(side, MAX_IMAGE_SIZE) for _, side in sides), default=None)
    if sides:
        console.say(f"{' and '.join(f'{name} is {side} px' for name, side in sides)}. Scoring at {size} px.")
    real = _load(values.real, values, data.Preprocessing(size), split=values.split)
    fake = values.fake and _load(values.fake, values, data.Preprocessing(size))
    if not isinstance(real, Path):
        real, options["fingerprint"] = real.images, real.fingerprint
    if values.save_statistics:
        evaluator = evaluation.Evaluator(real, **options)
        evaluator.save_statistics(values.save_statistics)
        console.say(f"Wrote {values.save_statistics}.")
        options["feature_net"] = evaluator.feature_net
    return evaluation.evaluate(real, getattr(fake, "images", fake), **options) if fake else {}


def _score_run(values: flags.FlagValues, options: dict[str, Any]) -> dict[str, Any]:
    from gsgan_keras.runs import history
    from gsgan_keras.runs.folder import RunFolder

    trained = common.open_run(values, values.precision)
    model, loaded, faults = trained.model, [], []
    for number, space in enumerate(model.domains.label_sets):  # A joint run is scored on whichever --real is.
        labels = {"labels": space.kind != "none" and space.kind, "split": values.split}
        labels |= {
            "attributes": space.names * (space.kind == "attributes"),
            "attribute_file": values.attribute_file,
        }
        for name in ("label_column", "encoding"):  # The run's own table may be beside --real.
            stored = (
                trained.settings.get(name)
                if values.attribute_file or not trained.settings.get("attribute_file")
                else None
            )
            labels[name] = values[name].value or (stored if number == 0 else None)
        try:
            loaded.append(_load(values.real, values, model.preprocessing[number], **labels))
        except UserError as error:
            faults.append(error)
        else:
            if isinstance(loaded[-1], Path) or model.dataset_of(loaded[-1].label_space) == number:
                break
    if not loaded:
        raise faults[0]
    for split in ("val", "test") if model.reads_images and not values.split else ():
        with contextlib.suppress(UserError):  # It has no such split, or none with these labels.
            unseen = _load(values.real, values, model.preprocessing[number], **labels | {"split": split})
            if unseen.label_space == loaded[-1].label_space and unseen.fingerprint != loaded[-1].fingerprint:
                options["held_out"] = unseen.images, unseen.labels
                break
    scores = model.scorer(loaded[-1], seed=values.seed, **options)()
    # The folder may be someone else's: read-only, or with links. A single file has no history.
    with contextlib.suppress(OSError, UserError):
        folder = RunFolder(trained.path)
        folder.refuse_links()
        history.append(folder, "scores", trained.model.step, **scores)
        history.write_report(folder)
    return scores


def run(values: flags.FlagValues) -> None:
    common.require(values, "real")
    if values.run_dir and (values.fake or values.save_statistics or values.image_size):
        raise UserError(
            "--run_dir doesn't go with --fake, --save_statistics or --image_size. Leave out one side."
        )
    if not (values.run_dir or values.fake or values.save_statistics):
        raise UserError("There is nothing to score. Pass --run_dir or --fake.")
    out = common.output_path(values) if values.out else None
    if values.save_statistics:
        files.refuse_existing(Path(values.save_statistics), values.overwrite)
    common.start_backend()
    from gsgan_keras.evaluation.scores import SCORES

    names = ("feature_net", "metrics", "count", "precision")
    options = {name: values[name].value for name in names if values[name].value}
    with console.progress_bar() as options["progress"]:
        scores = (_score_run if values.run_dir else _score_sources)(values, options)
    if not scores:
        return
    for name in (*SCORES, "unedited_fid", "real_classification_error"):
        if name in scores:
            each = ", ".join(
                f"{domain} {value:.4g}" for domain, value in scores.get(f"{name}_per_domain", {}).items()
            )
            console.say(f"{name} {scores[name]:.4g}" + (f"  ({each})" if each else ""))
    console.say(common.describe_protocol(scores["protocol"]))
    if out:
        with files.atomic(out) as scratch:
            scratch.write_text(json.dumps(scores, indent=2) + "\n", encoding="utf-8")
