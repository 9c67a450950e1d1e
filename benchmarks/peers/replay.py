"""Repeats one of our steps in PyTorch, with SGD: python -m benchmarks.peers.replay IN.npz OUT.npz WORKLOAD_JSON

IN holds weights as "g/PATH" and "d/PATH", and batches as "NUMBER/NAME". OUT gets the weights after the step.
"""

import contextlib
import json
import re
import sys

import numpy as np
import torch

from benchmarks.peers import pretrained, steps
from benchmarks.peers.run import build
from benchmarks.workloads import Workload

LEARNING_RATE = 1e-3
_RENAMED = {"gamma": "weight", "beta": "bias", "embeddings": "kernel", "moving_mean": "running_mean"}


def counterpart(network: torch.nn.Module, path: str) -> torch.Tensor:
    """The PyTorch tensor for one of our weights, as a view in our layout."""
    *modules, name = re.sub(r"^(block|conv)(\d)[_/]", lambda m: f"{m[1]}s/{int(m[2]) - 1}/", path).split("/")
    module = network.get_submodule(".".join(modules))
    name = "weight" if isinstance(module, torch.nn.ConvTranspose2d) else _RENAMED.get(name, name)
    tensor = getattr(module, name).data
    return (
        tensor[:, None] if name == "u" else tensor.permute({1: (0,), 2: (1, 0), 4: (2, 3, 1, 0)}[tensor.ndim])
    )


def main(source: str, out: str, workload: str) -> None:
    work, saved = Workload(**json.loads(workload)), np.load(source)
    nets = dict(zip("gd", build(work), strict=True))
    weights = {key: counterpart(nets[key[0]], key[2:]) for key in saved if key[0] in nets}
    batches: list[dict] = [{} for _ in range(work.n_critic + (work.model != "pretrained"))]
    for key, array in saved.items():
        value = torch.from_numpy(array)
        if key in weights:
            weights[key].copy_(value)
        else:
            batches[int(key[0])][key[2:]] = (
                value.permute(0, 3, 1, 2) / 127.5 - 1 if key.endswith("/real") else value
            )
    arguments = [*nets.values(), *(torch.optim.SGD(net.parameters(), LEARNING_RATE) for net in nets.values())]
    step = {"critic": batches[:-1], "generator": batches[-1]}
    if work.model == "stargan":
        steps.stargan_step(*arguments, step)
    elif work.model == "pretrained":
        pretrained.Step(*nets.values(), torch.contiguous_format)(*arguments, step, contextlib.nullcontext)
    else:
        steps.gan_step(*arguments, step, contextlib.nullcontext, tuned=True)
    np.savez(out, **{key: value.numpy() for key, value in weights.items()})


if __name__ == "__main__":
    main(*sys.argv[1:])
