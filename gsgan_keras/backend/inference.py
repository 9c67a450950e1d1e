"""Running a trained network over any number of inputs."""

import functools
from collections.abc import Callable, Sequence

import keras
import numpy as np

from gsgan_keras import backend


class Inference:
    """Runs `function` on chunks of one fixed size, padding the last.

    Kernels, and so rounding, change with the batch size. With one size, an image's pixels never depend
    on how many others were asked for. It is also compiled once, and its activations fit the CPU's cache.
    """

    def __init__(
        self,
        function: Callable,
        network: keras.Model,
        image_shape: Sequence[int | None],
        allows_xla: Callable[[], bool] = lambda: True,
    ) -> None:
        self._compiled = functools.cache(
            functools.partial(backend.inference_function, function, network.variables)
        )
        self._allows_xla = allows_xla
        pixels = (image_shape[0] or 64) * (image_shape[1] or 64)
        self.chunk = max(2, 2**14 // pixels) * (16 if backend.has_accelerator() else 1)

    def __call__(self, *arrays: np.ndarray) -> np.ndarray:
        count, results = len(arrays[0]), None
        for start in range(0, count, self.chunk):
            rows = np.minimum(np.arange(start, start + self.chunk), count - 1)
            chunk = np.asarray(self._compiled(self._allows_xla())(*(array[rows] for array in arrays)))
            if results is None:
                results = np.empty((count, *chunk.shape[1:]), chunk.dtype)
            results[start : start + self.chunk] = chunk[: count - start]
        assert results is not None
        return results
