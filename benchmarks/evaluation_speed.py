"""Times FID against pytorch-fid's pipeline: python benchmarks/evaluation_speed.py FOLDER

Each contender has a process of its own and scores the same PNG files against the same real ones, with
the same weights. The clock covers decoding, features, statistics and the distance for both sets, and our
compilation. It leaves out imports and loading the weights. "again" is a second evaluation, from a new
Evaluator, which finds the real features in the cache.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from evaluation_common import PEERS_PYTHON, blur, read, shuffled_files
from PIL import Image


def ours(real: list[Path], fake: list[Path], precision: str) -> dict:
    from gsgan_keras.evaluation import evaluate, load_feature_net

    net = load_feature_net("inception-torchvision", precision)
    result = {"name": f"ours, {net.precision}" + " (default)" * (precision == "auto")}
    for clock in ("seconds", "again") if precision == "auto" else ("seconds",):
        start = time.perf_counter()
        fid = evaluate(read(real), read(fake), feature_net=net, metrics=["fid"])["fid"]
        result |= {clock: time.perf_counter() - start, "fid": fid}
    return result


def pytorch_fid(real: list[Path], fake: list[Path]) -> dict:
    from unittest import mock

    import scipy.linalg
    import timm
    import torchvision
    from pytorch_fid import fid_score, inception

    # pytorch-fid's own wrapper of torchvision's network, given the weights instead of downloading them.
    network = torchvision.models.inception_v3(weights=None, aux_logits=False, init_weights=False)
    network.load_state_dict(timm.create_model("inception_v3.tv_in1k", pretrained=True).state_dict())
    with mock.patch.object(inception, "_inception_v3", return_value=network):
        model = inception.InceptionV3(use_fid_inception=False)
    sqrtm = scipy.linalg.sqrtm
    workers = min(os.cpu_count() or 1, 8)  # With batches of 50, its command's defaults.
    start = time.perf_counter()
    sides = [fid_score.calculate_activation_statistics(x, model, num_workers=workers) for x in (real, fake)]
    features = time.perf_counter() - start
    # It passes `disp=False`, which newer SciPy does not take.
    with mock.patch.object(scipy.linalg, "sqrtm", lambda x, disp=True: sqrtm(x) if disp else (sqrtm(x), 0)):
        fid = fid_score.calculate_frechet_distance(*sides[0], *sides[1])
    seconds = time.perf_counter() - start
    return {"name": "pytorch-fid, float32", "seconds": seconds, "fid": float(fid), "root": seconds - features}


def race(folder: Path, count: int, scratch: Path) -> None:
    paths = shuffled_files(folder)
    # Slightly blurred real images stand in for a generator's.
    sides = {"real": read(paths[0::2][:count]), "fake": blur(read(paths[1::2][:count]), 0.5)}
    for side, images in sides.items():
        for index, image in enumerate(images):
            Image.fromarray(image).save(scratch / f"{side}-{index:06}.png")
    results = []
    for python, contender in (
        (PEERS_PYTHON, "pytorch"),
        (sys.executable, "float32"),
        (sys.executable, "auto"),
    ):
        command = [str(python), __file__, str(scratch), f"--contender={contender}"]
        environment = os.environ | {"GSGAN_CACHE": str(scratch / contender), "TQDM_DISABLE": "1"}
        output = subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE, text=True)
        results.append(json.loads(output.stdout.splitlines()[-1]))
    peer, exact, default = results
    print(f"{count} real and {count} generated images")
    print("| | seconds | images a second | speed-up | FID |")
    for row in results:
        speed = f"{2 * count / row['seconds']:.1f} | {peer['seconds'] / row['seconds']:.2f}"
        print(f"| {row['name']} | {row['seconds']:.1f} | {speed} | {row['fid']:.4f} |")
    print(f"Of pytorch-fid's time, {peer['root']:.1f} s is its matrix square root.")
    print(f"The default's FID differs from float32's by {default['fid'] / exact['fid'] - 1:+.3%}.")
    print(f"A second evaluation, with the real features cached, took {default['again']:.1f} s.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="CIFAR-100 as CLASS/NAME.png")
    parser.add_argument("--count", type=int, default=1000, help="images a side")
    parser.add_argument("--contender", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.contender is None:
        with tempfile.TemporaryDirectory() as scratch:
            race(options.folder, options.count, Path(scratch))
        return
    real, fake = (sorted(options.folder.glob(f"{side}-*.png")) for side in ("real", "fake"))
    is_peer = options.contender == "pytorch"
    print(json.dumps(pytorch_fid(real, fake) if is_peer else ours(real, fake, options.contender)))


if __name__ == "__main__":
    main()
