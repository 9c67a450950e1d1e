"""Times the exports against eager PyTorch at batch 1: python benchmarks/export_speed.py [--threads N]

The network is the full-size 32 px gated generator with 100 classes, and its first weights. Each contender
has a process of its own and the same number of threads. They take turns for several rounds, and the figure
is the median over all calls after the warm-up. The SavedModel runs in a session, as in TF Serving.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

PEERS_PYTHON = Path(__file__).parent.parent / ".envs/peers/bin/python"
INPUTS = {"latent": np.random.default_rng(0).standard_normal((1, 128), np.float32), "label": np.int32([3])}
EXPORTS = {
    "SavedModel": {"format": "saved_model"},
    "SavedModel, --nowinograd": {"format": "saved_model", "winograd": False},
    "TFLite float32": {"format": "tflite"},
    "TFLite float32, --nowinograd": {"format": "tflite", "winograd": False},
    "TFLite float16": {"format": "tflite", "quantize": "float16"},
    "TFLite int8": {"format": "tflite", "quantize": "int8"},
}


def pytorch(threads: int) -> Callable[[], object]:
    import torch
    from peers.networks import Generator

    torch.set_num_threads(threads)
    generator = Generator(image_size=32, num_classes=100).eval()
    latent, label = torch.from_numpy(INPUTS["latent"]), torch.from_numpy(INPUTS["label"]).long()
    return torch.inference_mode()(lambda: generator(latent, label))


def saved_model(path: str, threads: int) -> Callable[[], object]:
    import tensorflow as tf

    config = tf.compat.v1.ConfigProto(
        intra_op_parallelism_threads=threads, inter_op_parallelism_threads=1, device_count={"GPU": 0}
    )
    session = tf.compat.v1.Session(graph=tf.Graph(), config=config)
    with session.graph.as_default():
        signature = tf.compat.v1.saved_model.load(session, ["serve"], path).signature_def["serving_default"]
    feeds = {signature.inputs[name].name: rows for name, rows in INPUTS.items()}
    return lambda: session.run(signature.outputs["image"].name, feeds)


def tflite(path: str, threads: int) -> Callable[[], object]:
    from ai_edge_litert.interpreter import Interpreter

    signature = Interpreter(path, num_threads=threads).get_signature_runner("serving_default")
    return lambda: signature(**INPUTS)


def time_here(contender: str, threads: int) -> list[float]:
    if contender == "pytorch":
        call = pytorch(threads)
    else:
        call = (saved_model if Path(contender).is_dir() else tflite)(contender, threads)
    milliseconds = []
    for _ in range(60):
        start = time.perf_counter()
        call()
        milliseconds.append(1000 * (time.perf_counter() - start))
    return milliseconds[10:]


def time_elsewhere(contender: str, threads: int) -> list[float]:
    python = PEERS_PYTHON if contender == "pytorch" else sys.executable
    command = [str(python), __file__, f"--threads={threads}", f"--only={contender}"]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.only:
        print(json.dumps(time_here(options.only, options.threads)))
        return

    import gsgan_keras as gs
    from gsgan_keras.export import export_model

    gan = gs.GAN(gs.build_generator(32, 100), gs.build_discriminator(32, 100))
    with tempfile.TemporaryDirectory() as folder:
        reports = {name: export_model(gan, Path(folder, name), **how) for name, how in EXPORTS.items()}
        contenders = {"PyTorch, eager": "pytorch"} | {name: str(each.path) for name, each in reports.items()}
        times: dict[str, list[float]] = {name: [] for name in contenders}
        for _ in range(options.rounds):
            for name, contender in contenders.items():
                times[name] += time_elsewhere(contender, options.threads)

    print(f"Batch 1, threads: {options.threads}\n\n| | ms | speed-up | MB |\n|---|---|---|---|")
    for name in contenders:
        median, baseline = (statistics.median(times[each]) for each in (name, "PyTorch, eager"))
        size = reports[name].size_bytes if name in reports else 4 * gan.generator.count_params()
        print(f"| {name} | {median:.1f} | {baseline / median:.2f}x | {size / 1e6:.1f} |")


if __name__ == "__main__":
    main()
