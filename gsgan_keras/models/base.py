"""What a kind of model declares, so that nothing outside models/ needs to know which kind it has."""

import collections
import dataclasses
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

import keras
import numpy as np

from gsgan_keras.backend.inference import Inference
from gsgan_keras.data import ImageSet, Preprocessing
from gsgan_keras.errors import UserError
from gsgan_keras.images import as_uint8, checked
from gsgan_keras.labels import Domains, Labels, LabelSet
from gsgan_keras.layers.precision import float32_network
from gsgan_keras.names import abridge
from gsgan_keras.training import optimizers
from gsgan_keras.training.adversarial import AdversarialModel
from gsgan_keras.training.feeds import Feed, Labelled, make_feed

Scorer = Callable[[], dict[str, Any]]
State = dict[str, keras.Variable]

# Groups that a checkpoint may lack, or have in excess: loss scales exist only in float16, and format 1
# began without a subclass's own weights.
OPTIONAL_STATE = ("loss_scale/", "model/")


class Preview(NamedTuple):
    """A sheet of uint8 images (rows, columns, height, width, channels)."""

    images: np.ndarray
    row_labels: Sequence[str] = ()
    headings: Sequence[str] = ()
    numbers: Sequence[int] = ()  # Of the labels in the last captions, for when no font has their letters.
    groups: np.ndarray | None = None  # The outputs in rows that share a label, if the sheet's rows don't.


class ServingInput(NamedTuple):
    """An input of an export. Its role says how requests are checked, and how the web signature gets it."""

    role: Literal["latent", "image", "class", "shares", "change"]
    examples: np.ndarray


class Signature(NamedTuple):
    """A function that an export offers. `run` takes a copy of the sampler and the inputs, with images in [-1, 1]."""

    inputs: dict[str, ServingInput]
    output: str  # "image", or the name of anything else.
    run: Callable[..., Any]


class LabelAxis(NamedTuple):
    """A weight that has a slice for each label, along `axis` from `first`. Without one, it only grows with them."""

    weight: keras.Variable
    axis: int | None = None
    first: int = 0


def spread(count: int, most: int) -> np.ndarray:
    """`most` numbers below `count`, from the first to the last."""
    return np.linspace(0, count - 1, most).round().astype(np.int32)


def _named(group: str, variables: Iterable[keras.Variable], by_path: bool = True) -> State:
    """Names variables without Keras's counters ("dense_7"), which depend on what else a process has built."""
    state, uses = {}, collections.Counter[str]()
    for variable in variables:
        name = re.sub(r"_\d+(?=[/_]|$)", "", variable.path if by_path else variable.name)
        uses[name] += 1
        state[f"{group}/{name}" + (f"#{uses[name]}" if uses[name] > 1 else "")] = variable
    return state


class Model(AdversarialModel):
    """A trainable model that knows its labels, and how it is stored, shown, scored and served.

    Attributes:
        kind: Its name among the kinds.
        command: The command that draws its pictures.
        reads_images: Whether its inputs are images, of which a run folder then keeps a few.
        domains: Its labels.
        preprocessing: What was done to each dataset's images, by its number, where that is known.
    """

    kind: ClassVar[str]
    command: ClassVar[str]
    reads_images: ClassVar[bool] = False
    domains: Domains = Domains([LabelSet()])

    def __init__(self, *args: Any, preprocessing: Sequence[Any] = (), **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.preprocessing = collections.UserDict[int, Preprocessing]()  # Keras would wrap a dict.
        self.preprocessing.update((number, Preprocessing(**fields)) for number, fields in preprocessing)

    def get_config(self) -> dict[str, Any]:
        crops = [[number, vars(each)] for number, each in self.preprocessing.items()]
        return super().get_config() | ({"preprocessing": crops} if crops else {})

    def sampling_config(self) -> dict[str, Any]:
        """The config of a model that has only what `sample` needs, with the sampler as its generator."""
        return self.get_config() | {"discriminator": None, "average_decay": 0.0}

    def sample(self, *inputs: np.ndarray) -> np.ndarray:
        """The uint8 images of the `serving_inputs`."""
        raise NotImplementedError

    def inference(self, function: Callable[..., Any], network: keras.Model) -> Inference:
        """`function` of any number of rows. It reads `network`, and follows `jit_compile`."""
        return Inference(function, network, self.image_shape, lambda: bool(self.jit_compile))

    @property
    def names(self) -> list[str]:
        """The classes or domains, by number. Those that were never named have their numbers as names."""
        return self.domains.names

    def describe_data(self, dataset: int, labels: LabelSet, crop: Preprocessing | None = None) -> None:
        """Takes a dataset's crop, and its names for the labels unless the model has its own."""
        sets = list(self.domains.label_sets)
        own = sets[dataset]
        if crop:
            self.preprocessing[dataset] = crop
        if labels.size == own.size and not own.is_named:
            sets[dataset] = LabelSet(own.kind, 0, own.exclusive or labels.exclusive, labels.names)
            self.domains = Domains(sets)
        elif own.is_named and labels.is_named and own.names != labels.names:
            raise UserError(
                f"The model's labels are {abridge(own.names)}, but the data's are {abridge(labels.names)}. "
                "Build a model for these, and start it from the other's run with gs.init_from."
            )

    def _make_feeds(self, x: Any, y: Any, batch_size: int | None, shuffle: bool) -> list[Feed]:
        count = len(self.domains.label_sets)
        xs, ys = (x, [None] * count if y is None else y) if count > 1 else ([x], [y])
        if not all(isinstance(each, list | tuple) and len(each) == count for each in (xs, ys)):
            raise UserError(f"With {count} `label_sets`, fit takes lists of {count} datasets and labels.")
        feeds: list[Feed] = []
        for dataset in range(count):
            size = feeds[0].batch_size if feeds else batch_size
            feeds.append(self._make_feed(dataset, xs[dataset], ys[dataset], size, shuffle))
        return feeds

    def _make_feed(self, dataset: int, x: Any, y: Any, batch_size: int | None, shuffle: bool) -> Feed:
        def check(images: Any, labels: Any) -> Labelled:
            images = checked(images, self.image_shape)
            if labels is not None and len(labels) != len(images):
                raise UserError(f"There are {len(images)} images but {len(labels)} labels.")
            return images, self._parse_labels(labels, dataset)

        if isinstance(x, ImageSet):
            self.describe_data(dataset, x.label_space if y is None else LabelSet(), x.preprocessing)
            x, y = x.images, x.labels if y is None else y
        feed = make_feed(x, y, check, batch_size, self.default_batch_size, shuffle)
        if names := getattr(x, "class_names", None):  # As `image_dataset_from_directory` leaves them.
            self.describe_data(dataset, LabelSet("classes", names=names))
        return feed

    def _parse_labels(self, labels: Any, dataset: int) -> np.ndarray | None:
        label_set = self.domains.label_sets[dataset]
        if label_set.size and labels is None:
            raise UserError("The networks take labels, but the data has no labels. Pass one for each image.")
        return label_set.parse(labels) if label_set.size else None

    def parts(self) -> dict[str, list[keras.Variable]]:
        """The variables of each part, under the part's name in a checkpoint."""
        networks = ("generator", "discriminator", "average_generator")
        return {name: getattr(self, name).variables for name in networks if getattr(self, name) is not None}

    def state(self) -> State:
        """Every variable that training reads, by its name in a checkpoint. Optimizers count once compiled."""
        state = {"step": self.step_count, "seed": self.seed_value}
        for name, variables in self.parts().items():
            state |= _named(name, variables)
        taken = set(map(id, state.values()))
        state |= _named("model", (each for each in self.variables if id(each) not in taken), by_path=False)
        for name in ("g_optimizer", "d_optimizer") if self.compiled else ():
            optimizer = getattr(self, name)
            state |= _named(name, optimizers.inner(optimizer).variables, by_path=False)
            if optimizer is not optimizers.inner(optimizer):
                scale = (optimizer.dynamic_scale, optimizer.step_counter)
                state |= _named(f"loss_scale/{name}", scale, by_path=False)
        return state

    def label_axes(self, network: keras.Model) -> list[LabelAxis]:
        """The weights of one of its networks whose shapes follow the labels."""
        return []

    def also_inherited(self) -> list[keras.Variable]:
        """What `init_from` copies beside the networks' weights, if the other run has it."""
        return []

    def preview(self, examples: Sequence[np.ndarray]) -> Preview:
        """The sheet that shows how training goes. `examples` are some uint8 images of each dataset."""
        raise NotImplementedError

    def scorer(self, real: Any, labels: Any = None, seed: int = 0, **options: Any) -> Scorer:
        """A function that scores the model as it then is.

        Args:
            real: A dataset from `gs.load_data`, whose labels count if they are the model's; an array of
                images; or a statistics file.
            labels: Those of an array, in any form that `fit` takes.
            seed: The source of the latents.
            options: The evaluator's.
        """
        dataset, label_set = 0, self.domains.label_sets[0]
        if isinstance(real, ImageSet):
            if (found := self.dataset_of(real.label_space)) is not None:
                dataset, label_set, labels = found, real.label_space, real.labels
            real, options["fingerprint"] = real.images, real.fingerprint
        elif not isinstance(real, str | Path):
            real = as_uint8(checked(real, self.image_shape))
        labels = None if labels is None else self._parse_labels(labels, dataset)
        label_set = dataclasses.replace(self.domains.label_sets[dataset], names=label_set.names)
        first = self.domains.columns[dataset].start
        return self._scorer(real, Labels(label_set, labels), first, seed, **options)

    def dataset_of(self, labels: LabelSet) -> int | None:
        """Which of the model's datasets has these labels."""
        sets = dict(enumerate(self.domains.label_sets))
        same = [i for i, own in sets.items() if own.names == labels.names]
        unnamed = [i for i, own in sets.items() if own.size == labels.size and not own.is_named]
        return min(same or unnamed, default=None)

    def _scorer(self, real: Any, labels: Labels, first: int, seed: int, **options: Any) -> Scorer:
        """`first` is the model's number for the first of the labels' names."""
        raise NotImplementedError

    def serving_inputs(self, count: int, images: np.ndarray | None = None) -> dict[str, ServingInput]:
        """The sampler's inputs in order, by their names in exports, with `count` rows to try them on."""
        raise NotImplementedError

    def signatures(self, inputs: dict[str, ServingInput]) -> dict[str, Signature]:
        """What exports offer, given the `serving_inputs`."""

        def sample(network: keras.Model, *tensors: Any) -> Any:
            return network(self._packed(*tensors), training=False)

        return {"serving_default": Signature(inputs, "image", sample)}

    def serving_metadata(self) -> dict[str, Any]:
        """What clients need to know beside the inputs and the names."""
        return {}

    def export(self, filepath: Any, format: str = "tf_saved_model", *args: Any, **kwargs: Any) -> None:
        """Keras's own export of the sampler, in float32, with images in [-1, 1].

        `gs.export_model` writes a faster one, which is checked and has the signatures for TF Serving.
        """
        sampler = float32_network(self.sampler)
        if not isinstance(sampler, keras.Function | keras.Sequential):
            rows = [each.examples for each in self.serving_inputs(1).values()]
            specs = (keras.InputSpec(x.dtype.name, (None, *x.shape[1:])) for x in rows)
            kwargs.setdefault("input_signature", [self._packed(*specs)])
        sampler.export(filepath, format, *args, **kwargs)
