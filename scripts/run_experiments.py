"""Trains each config with each seed, then compares the runs. Run it again, and it goes on where it stopped.

    python scripts/run_experiments.py configs/cifar100_cgan.cfg configs/baselines/cifar100_cgan_biggan.cfg

Flags that it doesn't know go to every training run.
"""

import argparse
import subprocess
import sys
from pathlib import Path

GSGAN = [sys.executable, "-c", "import gsgan_launcher; gsgan_launcher.main()"]


def write_subset(source: str, count: int, path: Path) -> None:
    """Evenly spaced images, so that data sorted by class keeps its classes' shares."""
    import gsgan_launcher

    gsgan_launcher.running = True  # So the package starts no backend.
    import numpy as np

    from gsgan_keras import files
    from gsgan_keras.data import load
    from gsgan_keras.errors import UserError

    try:
        data = load(source)
    except UserError as error:
        sys.exit(str(error))
    if not 1 <= count <= len(data):
        sys.exit(f"--subset must be from 1 to the {len(data):,} images of {source}, not {count}.")
    rows = np.arange(count) * len(data) // count
    labels = (
        {} if data.labels is None else {"labels": data.labels[rows], "class_names": data.label_space.names}
    )
    with files.atomic(path) as scratch:
        np.savez(scratch, images=data.images[rows], **labels)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("configs", nargs="+", type=Path)
    parser.add_argument("--seeds", default="0,1,2", help="with commas between")
    parser.add_argument("--root", default="runs/experiments", type=Path, help="where the runs go")
    parser.add_argument("--data", help="in place of the configs' data")
    parser.add_argument("--subset", type=int, help="train on only so many images of --data")
    parser.add_argument("--by_time", action="store_true", help="plot over minutes of training")
    options, training_flags = parser.parse_known_args()
    names = [config.stem for config in options.configs]
    if len(set(names)) < len(names):
        parser.error("two configs have the same file name, and would share their run folders")
    if options.subset is not None:
        if not options.data:
            parser.error("--subset needs --data")
        # Written anew each time: the same data gives the same images, and a run refuses to resume on others.
        subset = options.root / f"{Path(options.data).stem}-{options.subset}.npz"
        write_subset(options.data, options.subset, subset)
        options.data = subset
    training_flags += [f"--data={options.data}"] if options.data else []

    runs = []
    for seed in options.seeds.split(","):
        for config in options.configs:
            runs.append(options.root / f"{config.stem}-seed{seed}")
            flags = [f"--flagfile={config}", *training_flags, f"--seed={seed}", f"--run_dir={runs[-1]}"]
            if status := subprocess.call([*GSGAN, "train", *flags]):
                return status
    out = [f"--out={options.root / '-vs-'.join(names)}", "--overwrite", f"--by_time={options.by_time}"]
    return subprocess.call([*GSGAN, "compare", *map(str, runs), *out])


if __name__ == "__main__":
    sys.exit(main())
