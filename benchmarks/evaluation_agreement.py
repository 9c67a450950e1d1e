"""Compares our features with PyTorch's on real images: python benchmarks/evaluation_agreement.py FOLDER"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from evaluation_common import PEERS_PYTHON, read, shuffled_files

from gsgan_keras.evaluation import load_feature_net

RECORDER = Path(__file__).parents[1] / "tests" / "oracles" / "record_pytorch.py"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="CIFAR-100 as CLASS/NAME.png")
    parser.add_argument("--count", type=int, default=32)
    options = parser.parse_args()
    images = read(shuffled_files(options.folder)[: options.count])
    with tempfile.TemporaryDirectory() as scratch:
        np.save(f"{scratch}/in.npy", images)
        subprocess.run([PEERS_PYTHON, RECORDER, f"{scratch}/in.npy", f"{scratch}/out.npz"], check=True)
        recorded = dict(np.load(f"{scratch}/out.npz"))
    for name in ("inception-torchvision", "dinov2-small"):
        theirs = recorded[f"{name}/given"]
        for precision in ("float32", "bfloat16"):
            ours = load_feature_net(name, precision).features(images)
            errors = np.linalg.norm(ours - theirs, axis=1) / np.linalg.norm(theirs, axis=1)
            print(f"{name} in {precision}: the worst image's relative error is {errors.max():.1e}")


if __name__ == "__main__":
    main()
