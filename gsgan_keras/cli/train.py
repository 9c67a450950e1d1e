"""Usage: gsgan train --data=SOURCE [--run_dir=FOLDER] [--flag=value ...]

Trains a GAN or a StarGAN. The same command again resumes the run.
"""

import dataclasses
import typing

from absl import flags

from gsgan_keras.cli import common
from gsgan_keras.runs import config

_HELP = {
    "data": f"The images: {common.SOURCES}.",
    "run_dir": "Where checkpoints, samples and logs go. By default, runs/ and the data's name.",
    "model": "gan or stargan.",
    "init_from": "A run to fine-tune. Its image size and networks are used; its classes may differ.",
    "image_size": "32, 64, 128 or 256. By default, the largest up to 128 that needs no enlarging.",
    "channels": "1 for grey or 3 for colour. By default, 1 only if every image is grey.",
    "crop_size": "The side of a centre crop before resizing, in pixels. By default, the largest square.",
    "split": "train, val, test or all, for data that has splits. By default, train.",
    "skip_bad_images": "Name and leave out files that can't be decoded, instead of stopping.",
    "mirror": "Flip real images left to right at random.",
    "conditional": "Learn the data's classes, so that samples can be asked for by class.",
    "attribute_file": "A CSV, or CelebA's list, with a row of yes/no attributes for each image.",
    "attributes": "The attributes to learn, by name. By default, all.",
    "exclusive": "Attributes that exclude each other: commas within a group, semicolons between groups.",
    "joint_data": "More sources to train on together with --data, under a mask vector.",
    "joint_crop_size": "--crop_size for each of --joint_data.",
    "joint_attribute_file": "--attribute_file for each of --joint_data.",
    "shortcut": "gated, identity (the BigGAN block), sngan, egs, sog, egs_conv or sog_conv. StarGAN has the first two.",
    "width": "The channels of the generator's narrowest block. The papers' is 256 for a GAN at 32 px, else 64.",
    "d_width": "The same for the discriminator. By default, in the papers' proportion to --width.",
    "latent_dim": "The size of the latent vector.",
    "g_spectral_norm": "Spectrally normalize the generator too.",
    "residual_blocks": "The generator's residual blocks.",
    "steps": "Generator updates in the whole run. A resumed run may be given more.",
    "decay_steps": "The learning rates fall linearly to zero over this many last steps. StarGAN's default is half.",
    "batch_size": "The discriminator's batch, over all replicas.",
    "n_critic": "Discriminator updates per step, each on a new batch.",
    "generator_batch_factor": "The generator's batch, in discriminator batches. By default 2, or 1 if --n_critic=1.",
    "loss": "hinge, non_saturating or wgan_gp.",
    "g_learning_rate": "The generator's learning rate.",
    "d_learning_rate": "The discriminator's learning rate.",
    "average_decay": "The decay of a moving average of the generator, which is then what is sampled; 0 for none.",
    "augment": "Differentiable augmentation: any of colour, translation and cutout. Empty for none.",
    "lecam": "The strength of LeCam regularization; its paper uses 0.3.",
    "consistency": "The strength of consistency regularization; its paper uses 10.",
    "classification_weight": "The weight of the domain classification loss.",
    "reconstruction_weight": "The weight of the cycle loss.",
    "identity_weight": "The weight of a loss that keeps an image as it is in its own domain. The paper has none.",
    "seed": "The source of the first weights, the data order and the latents.",
    "precision": "auto, float32, bfloat16 or float16. auto is bfloat16 where the hardware has it.",
    "steps_per_execution": "Steps per dispatch to the device. By default, 10 on a GPU and 1 on a CPU.",
    "checkpoint_every": "Steps between checkpoints; 0 for none but the timed ones and the last.",
    "checkpoint_minutes": "The longest time between checkpoints; 0 for no limit.",
    "keep_checkpoints": "How many of the newest checkpoints are kept.",
    "keep_milestones": "Also keep the checkpoints of steps 1,000, 2,000, 4,000 and so on, to go back to.",
    "log_every": "Steps between records of the losses.",
    "sample_every": "Steps between sample pictures.",
    "evaluate_every": "Steps between scores, which also keep the best checkpoint; 0 for never.",
    "evaluate_count": "The samples, and real images, in each score.",
    "feature_net": "The network that scores use, as in `gsgan evaluate`.",
    "metrics": "Any of fid, is, kid, precision and recall. The first decides the best checkpoint.",
}
_DEFINE = {
    str: flags.DEFINE_string,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    bool: flags.DEFINE_bool,
    tuple: flags.DEFINE_list,
}


def define_flags(values: flags.FlagValues) -> None:
    fields = {field.name: field for field in dataclasses.fields(config.TrainConfig)}
    for name, text in _HELP.items():
        field = fields[name]
        kind = (
            tuple
            if typing.get_origin(field.type) is tuple
            else (typing.get_args(field.type) or [field.type])[0]
        )
        if field.name in config.UNUSED["gan"] | config.UNUSED["stargan"]:
            text = f"({'StarGAN' if field.name in config.UNUSED['gan'] else 'GAN'}) {text}"
        elif (other := config.MODEL_DEFAULTS["stargan"].get(field.name)) is not None:
            text += f" StarGAN's default: {other}."
        default = list(field.default) if isinstance(field.default, tuple) else field.default
        _DEFINE[kind](name, default, text, flag_values=values)  # type: ignore[operator,index]


def run(values: flags.FlagValues) -> None:
    given = {name: values[name].value for name in values if values[name].present}
    resolved = config.resolve(given)
    common.start_backend()
    from gsgan_keras.runs import launch

    launch.train(resolved)
