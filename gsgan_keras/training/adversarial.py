"""Training two networks against each other: `compile`, the step and the weight average."""

import contextvars
import functools
import json
import random
from collections.abc import Callable
from typing import Any, ClassVar

import keras
import numpy as np
from keras import ops

from gsgan_keras import backend
from gsgan_keras.backend import Tensor
from gsgan_keras.errors import UserError, look_up
from gsgan_keras.layers.structure import is_per_image
from gsgan_keras.training import loop, optimizers
from gsgan_keras.training.feeds import Feed
from gsgan_keras.training.losses import LOSSES, AdversarialLoss
from gsgan_keras.training.muon import Muon
from gsgan_keras.training.schedules import LinearDecay

Batch = dict[str, Any]
Logs = dict[str, Tensor]

# The network that is being updated, and its layers' own losses in each of its passes so far.
_updating: contextvars.ContextVar[tuple[Any, list]] = contextvars.ContextVar("updating", default=(None, []))


class AdversarialModel(keras.Model):
    """Two networks that are trained in turn. A step is `n_critic` critic updates and one generator update.

    A subclass draws a step's random inputs on the host, from (seed, step) and for the global batch, and
    defines the two losses as functions of them. So results don't depend on the backend, on the number of
    replicas or on where a run was interrupted.
    """

    default_batch_size: ClassVar[int] = 64
    default_loss: ClassVar[str] = "hinge"
    adam_betas: ClassVar[tuple[float, float]] = (0.0, 0.9)
    image_shape: tuple[Any, ...]

    fit, train_on_batch = loop.fit, loop.train_on_batch
    draw_step, _prepare = loop.draw_step, loop.placed_step

    def __init__(
        self,
        generator: keras.Model,
        discriminator: keras.Model | None,
        n_critic: int,
        average_decay: float,
        seed: int | None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        if n_critic < 1 or not 0 <= average_decay < 1 or not 0 <= (seed or 0) < 2**31:
            raise UserError(
                "`n_critic` must be at least 1, `average_decay` in [0, 1), and `seed` in [0, 2**31)."
            )
        self.generator = generator
        self.discriminator: Any = discriminator
        self.n_critic = n_critic
        self.average_decay = average_decay
        self.replicas = backend.Replicas()
        self.step_count = self.add_weight(
            name="step", shape=(), dtype="int", initializer="zeros", trainable=False
        )
        self.seed_value = self.add_weight(
            name="seed", shape=(), dtype="int", initializer="zeros", trainable=False
        )
        self.seed_value.assign(random.randrange(2**31) if seed is None else seed)
        self.average_generator = keras.models.clone_model(generator) if average_decay else None
        self.train_function: Callable | None = None

    def _finish_building(self, *generator_inputs: np.ndarray | None) -> None:
        """Gives networks that build on their first call their weights, and starts the average."""
        if self.average_generator is not None:
            if not self.average_generator.built:
                self.average_generator(self._packed(*generator_inputs))
            self.average_generator.set_weights(self.generator.get_weights())
        self.built = True

    @staticmethod
    def _packed(*inputs: Any) -> Any:
        present = [each for each in inputs if each is not None]
        return present if len(present) > 1 else present[0]

    @property
    def step(self) -> int:
        """The number of generator updates so far."""
        return int(self.step_count.numpy())

    @property
    def seed(self) -> int:
        return int(self.seed_value.numpy())

    @property
    def sampler(self) -> keras.Model:
        """The generator that sampling, evaluation and export use: the weight average, if there is one."""
        return self.generator if self.average_generator is None else self.average_generator

    def call(self, inputs: Any) -> Tensor:
        return self.sampler(inputs, training=False)

    def compile(
        self,
        g_optimizer: keras.Optimizer | str | None = None,
        d_optimizer: keras.Optimizer | str | None = None,
        loss: str | AdversarialLoss | None = None,
        *,
        g_learning_rate: float | None = None,
        d_learning_rate: float | None = None,
        beta_1: float | None = None,
        beta_2: float | None = None,
        muon: bool = False,
        steps: int | None = None,
        decay_steps: int | None = None,
        settle_steps: int = 0,
        jit_compile: bool | str = "auto",
        steps_per_execution: int = 1,
        run_eagerly: bool = False,
    ) -> None:
        """Sets up training. With no arguments, it is the paper's loss, and Adam at the paper's rates.

        Args:
            g_optimizer: The generator's optimizer, in place of the paper's Adam.
            d_optimizer: The discriminator's.
            loss: "hinge", "non_saturating", "wgan_gp" or an `AdversarialLoss`.
            g_learning_rate: The rate of the generator's Adam.
            d_learning_rate: The rate of the discriminator's Adam.
            beta_1: The decay of both Adams' first moments.
            beta_2: That of their second moments.
            muon: Whether the updates of wide kernels are orthogonalized, in place of Adam's.
            steps: The length of the whole run. With it, Adam's rates fall linearly to zero at the end.
            decay_steps: How many of the last `steps` decay. By default, as many as in the paper.
            settle_steps: If not 0, the rates fall as 1 / step from this step on, down to a tenth.
            jit_compile: Whether to use XLA. "auto" does on a GPU and doesn't on a CPU, where it is slower.
            steps_per_execution: How many steps run between calls of the callbacks.
            run_eagerly: Whether to run without compiling, for a debugger.
        """
        if self.discriminator is None:
            raise UserError(
                "This model was exported without its discriminator. To train on, use its run folder."
            )
        if decay_steps and steps is None:
            raise UserError("decay_steps needs steps, the length of the run.")
        if jit_compile == "auto":
            jit_compile = backend.has_accelerator() and not run_eagerly
        float16 = any(layer.compute_dtype == "float16" for net in self.networks for layer in net.layers)

        def ready(optimizer: Any, rate: Any, network: keras.Model, updates_per_step: int) -> keras.Optimizer:
            if optimizer is None:
                if steps is not None or settle_steps:
                    decay = self._default_decay_steps(steps) if steps and decay_steps is None else decay_steps
                    rate = LinearDecay(rate, steps or 0, decay or 0, updates_per_step, settle_steps)
                momentum = self.adam_betas[0] if beta_1 is None else beta_1
                optimizer = (Muon if muon else keras.optimizers.Adam)(
                    rate, momentum, beta_2 or self.adam_betas[1], epsilon=1e-8
                )
            return optimizers.ready(optimizer, network, float16)

        if g_optimizer is d_optimizer and isinstance(g_optimizer, keras.Optimizer):
            raise UserError("Each network needs an optimizer of its own, but g_optimizer is d_optimizer.")
        g_rate, d_rate = self._default_learning_rates()
        g_rate = g_rate if g_learning_rate is None else g_learning_rate
        d_rate = d_rate if d_learning_rate is None else d_learning_rate
        with self.replicas.scope():
            self.g_optimizer = ready(g_optimizer, g_rate, self.generator, 1)
            self.d_optimizer = ready(d_optimizer, d_rate, self.discriminator, self.n_critic)
            super().compile(
                self.g_optimizer,
                run_eagerly=run_eagerly,
                jit_compile=jit_compile,
                steps_per_execution=steps_per_execution,
            )
        self.optimizer = optimizers.OptimizerPair(self.g_optimizer, self.d_optimizer)
        loss = loss or self.default_loss
        self.objective = look_up("loss", loss, LOSSES) if isinstance(loss, str) else loss
        self.first_compile_config = json.dumps(self.get_compile_config(), default=str)

    @property
    def networks(self) -> tuple[keras.Model, keras.Model]:
        return self.generator, self.discriminator

    def train_step(self, data: dict[str, Any]) -> Logs:
        """One step, on `{"critic": [n_critic batches], "generator": batch}`.

        There are no critic batches if the generator's update includes the discriminator's.
        """
        logs = backend.repeat(self._critic_update, data["critic"]) if data["critic"] else {}
        logs = {**logs, **self._generator_update(data["generator"])}
        return {"loss": logs["d_loss"] + logs["g_loss"], **logs}

    def _descend(self, network: keras.Model, optimizer: Any, loss: Callable[[], tuple[Tensor, Logs]]) -> Logs:
        def scaled() -> tuple[Tensor, Logs]:
            passes: list[Tensor] = []
            token = _updating.set((network, passes))
            value, logs = loss()
            _updating.reset(token)
            own = sum(passes) / len(passes) if passes else sum(network.losses)
            return optimizer.scale_loss(value + own), logs

        variables = network.trainable_variables
        gradients, logs = backend.gradients(scaled, variables)
        backend.apply_gradients(optimizer, gradients, variables)
        return logs

    def _pass(self, network: keras.Model, *inputs: Tensor, counted: bool = True) -> Any:
        """A training call, in float32. Keras keeps only the last call's `losses`, so each is noted here."""
        outputs = network(self._packed(*inputs), training=True)
        updating, passes = _updating.get()
        if counted and network is updating:
            passes.append(sum(network.losses))
        return keras.tree.map_structure(lambda x: ops.cast(x, "float32"), outputs)

    def _update_critic(self, batch: Batch) -> Logs:
        fake = self._fake(self.generator, batch)
        return self._descend(self.discriminator, self.d_optimizer, lambda: self.critic_loss(batch, fake))

    def _update_generator(self, batch: Batch) -> Logs:
        logs = self._descend(self.generator, self.g_optimizer, lambda: self.generator_loss(batch))
        if self.average_generator is not None:
            count = ops.cast(self.step_count, "float32")
            decay = ops.minimum(self.average_decay, (1 + count) / (10 + count))  # Forgets the start quickly.
            for average, live in zip(self.average_generator.weights, self.generator.weights, strict=True):
                if live.trainable:
                    average.assign(live.value + (average.value - live.value) * decay)
            if self.average_generator.non_trainable_weights:  # The live statistics don't fit these weights.
                self._fake(self.average_generator, batch)
        self.step_count.assign(self.step_count + 1)
        return logs

    def make_train_function(self, force: bool = False) -> Callable:
        if not self.compiled:
            raise UserError("Call compile() before training.")
        if self.train_function is None or force:
            self._critic_update = self.replicas.compile_update(
                self._update_critic, self.jit_compile, self.run_eagerly
            )
            self._generator_update = self.replicas.compile_update(
                self._update_generator, self.jit_compile, self.run_eagerly
            )
            state = [*self.variables, *self.g_optimizer.variables, *self.d_optimizer.variables]
            # The host reads the seed to draw the next steps, and mustn't have to wait for the device.
            state = [variable for variable in state if variable is not self.seed_value]
            steps = functools.partial(backend.repeat, self.train_step)
            self.train_function = self.replicas.compile_steps(steps, state, self.run_eagerly)
        return self.train_function

    def _discriminate_both(self, real: Tensor, fake: Tensor, labels: Tensor = None) -> tuple[Any, Any]:
        """The discriminator's outputs on real and on fake images: from one pass, if that is the same thing."""
        if not is_per_image(self.discriminator):
            return self._pass(self.discriminator, real, labels), self._pass(self.discriminator, fake, labels)
        labels = None if labels is None else ops.concatenate([labels, labels])
        both, count = self._pass(self.discriminator, ops.concatenate([real, fake]), labels), real.shape[0]
        each = keras.tree.map_structure
        return each(lambda x: x[:count], both), each(lambda x: x[count:], both)

    def get_config(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "generator": keras.saving.serialize_keras_object(self.generator),
            "discriminator": keras.saving.serialize_keras_object(self.discriminator),
            "n_critic": self.n_critic,
            "average_decay": self.average_decay,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "AdversarialModel":
        return cls(**keras.saving.deserialize_keras_object(config))

    def get_compile_config(self) -> dict[str, Any]:
        if not self.compiled:
            return {}
        names = [name for name, known in LOSSES.items() if known == self.objective]
        return keras.saving.serialize_keras_object(
            {
                "g_optimizer": self.g_optimizer,
                "d_optimizer": self.d_optimizer,
                "loss": names[0] if names else list(self.objective),
                "steps_per_execution": self.steps_per_execution,
            }
        )

    def compile_from_config(self, config: dict[str, Any]) -> None:
        options = keras.saving.deserialize_keras_object(config)
        if not isinstance(options["loss"], str):
            options["loss"] = AdversarialLoss(*options["loss"])
        self.compile(**options)

    def critic_loss(self, batch: Batch, fake: Tensor) -> tuple[Tensor, Logs]:
        """The discriminator's loss on one replica's batch, and logs that include it as "d_loss"."""
        raise NotImplementedError

    def generator_loss(self, batch: Batch) -> tuple[Tensor, Logs]:
        """The generator's loss on one replica's batch, and logs that include it as "g_loss"."""
        raise NotImplementedError

    def _fake(self, generator: keras.Model, batch: Batch) -> Tensor:
        raise NotImplementedError

    def _draw(self, real: list[tuple[Any, Any, int]], rng: np.random.Generator) -> dict[str, Any]:
        raise NotImplementedError

    def _make_feeds(self, x: Any, y: Any, batch_size: int | None, shuffle: bool) -> list[Feed]:
        raise NotImplementedError

    def _default_learning_rates(self) -> tuple[float, float]:
        return 1e-4, 1e-4

    def _default_decay_steps(self, steps: int) -> int:
        return steps // 2
