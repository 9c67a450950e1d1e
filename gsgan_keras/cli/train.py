"""Usage: gsgan train --data=SOURCE [--run_dir=FOLDER] [--flag=value ...]

  gsgan train --data=photos/                       # 20 minutes on a folder of photos
  gsgan train --data=photos/ --minutes=60          # goes on, until the run has had an hour
  gsgan train --data=flowers/ --conditional        # a folder for each class
  gsgan train --data=seasons/ --model=stargan      # an editor, with a folder for each domain
  gsgan train --flagfile=cifar100_cgan             # the paper's experiment

Trains a GAN or a StarGAN. The same command again resumes the run. By default, it plans its own size,
widths, batch, rates and scores.
"""

import typing

from absl import flags

from gsgan_keras.cli import common
from gsgan_keras.models import KINDS
from gsgan_keras.runs.resolving import resolve

_DEFINE: dict[type, typing.Callable] = {
    str: flags.DEFINE_string,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    bool: flags.DEFINE_bool,
    tuple: flags.DEFINE_list,
}


def define_flags(values: flags.FlagValues) -> None:
    """A flag for each setting of each kind of model. absl's modules serve as the groups of `--help`."""
    kinds = {model: kind.fields() for model, kind in KINDS.items()}
    for name in {name: None for fields in kinds.values() for name in fields}:
        having = {model: fields[name] for model, fields in kinds.items() if name in fields}
        field = next(iter(having.values()))
        text = field["help"] if len(having) == len(kinds) else f"({', '.join(having)}) {field['help']}"
        for model, other in having.items():
            if other["default"] not in (field["default"], None, "", model):
                text += f" For {model}, the default is {other['default']}."
        plain = (
            tuple
            if isinstance(field["default"], tuple)
            else (*typing.get_args(field["type"]), field["type"])[0]
        )
        default = list(field["default"]) if plain is tuple else field["default"]
        _DEFINE[plain](name, default, text, flag_values=values, module_name=field["group"])


def run(values: flags.FlagValues) -> None:
    resolved = resolve({name: values[name].value for name in values if values[name].present})
    common.start_backend()
    from gsgan_keras.runs import launch

    launch.run(resolved)
