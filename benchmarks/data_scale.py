"""How the start-up time and the memory of `load` grow with the number of images.

    python benchmarks/data_scale.py [--counts 50000 500000] [--kinds folder zip ...]

The data is synthetic: 32x32 colour noise in 100 classes. Each load runs in a new process, first with
an empty cache and then with a warm one. Memory is the peak of that process's anonymous resident
memory (`RssAnon`, so Linux only), which leaves out mapped files.
"""

import argparse
import gzip
import io
import json
import os
import pickle
import struct
import subprocess
import sys
import tarfile
import tempfile
import time
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow.parquet
from PIL import Image

CLASSES = 100
NOISE = np.random.default_rng(0).integers(0, 256, (CLASSES, 32, 32, 3), np.uint8)
LOAD = """
import json, sys, time
import gsgan_launcher
gsgan_launcher.running = True  # As the command line does, which keeps Keras out of the process.
from gsgan_keras.data import load
wall, cpu = time.perf_counter(), time.process_time()
count = len(load(sys.argv[1]))
print(json.dumps([count, time.perf_counter() - wall, time.process_time() - cpu]))
"""


def image_files(count: int) -> Iterator[tuple[list[str], bytes]]:
    """For each class, its images' names and the PNG that they all share."""
    for label, pixels in enumerate(NOISE):
        png = io.BytesIO()
        Image.fromarray(pixels).save(png, "PNG")
        numbers = range(label, count, CLASSES)
        yield [f"class_{label:03}/image_{number:07}.png" for number in numbers], png.getvalue()


def write_folder(path: Path, count: int) -> None:
    for (first, *others), png in image_files(count):
        (path / first).parent.mkdir(parents=True)
        (path / first).write_bytes(png)
        for name in others:
            os.link(path / first, path / name)


def write_zip(path: Path, count: int) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for names, png in image_files(count):
            for name in names:
                archive.writestr(name, png)


def arrays(count: int) -> tuple[np.ndarray, np.ndarray]:
    return NOISE[np.arange(count) % CLASSES], np.arange(count) % CLASSES


def write_tar(path: Path, count: int) -> None:
    with tarfile.open(path, "w:gz" if path.suffix == ".gz" else "w") as archive:
        for names, png in image_files(count):
            for member in map(tarfile.TarInfo, names):
                member.size = len(png)
                archive.addfile(member, io.BytesIO(png))


def write_table(path: Path, count: int) -> None:
    write_folder(path, count)
    rows = (f"{name},{name[6:9]}\n" for names, _ in image_files(count) for name in names)
    (path / "metadata.csv").write_text("file_name,label\n" + "".join(rows))


def write_parquet(path: Path, count: int) -> None:
    rows = [
        {"image": {"bytes": png}, "label": name[6:9]} for names, png in image_files(count) for name in names
    ]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)


def write_cifar(path: Path, count: int) -> None:
    images, labels = arrays(count)
    path.mkdir()
    if path.suffix == ".cifar-python":
        (path / "train").write_bytes(
            pickle.dumps({"data": images.reshape(count, -1), "fine_labels": labels.tolist()})
        )
    else:
        np.column_stack([labels, labels, images.reshape(count, -1)]).astype(np.uint8).tofile(
            path / "train.bin"
        )


def write_idx(path: Path, count: int) -> None:
    path.mkdir()
    contents = struct.pack(">4i", 2051, count, 32, 32) + arrays(count)[0][..., 0].tobytes()
    (path / "train-images-idx3-ubyte.gz").write_bytes(gzip.compress(contents, 1))


WRITERS = {
    "folder": write_folder,
    "table": write_table,
    "zip": write_zip,
    "tar": write_tar,
    "tar.gz": write_tar,
    "parquet": write_parquet,
    "npz": lambda path, count: np.savez(path, **dict(zip(("images", "labels"), arrays(count), strict=True))),
    "npy": lambda path, count: np.save(path, arrays(count)[0]),
    "cifar-binary": write_cifar,
    "cifar-python": write_cifar,
    "idx": write_idx,
}


def measure(source: Path, count: int, cache: Path) -> str:
    """One load's seconds, CPU seconds and peak megabytes, as table cells."""
    command, environment = [sys.executable, "-c", LOAD, str(source)], os.environ | {"GSGAN_CACHE": str(cache)}
    peak_kilobytes = 0
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        while child.poll() is None:
            _, _, rest = Path(f"/proc/{child.pid}/status").read_text().partition("RssAnon:")
            peak_kilobytes = max(peak_kilobytes, int(rest.split()[0]) if rest else 0)
            time.sleep(0.01)
        printed, errors = child.communicate()
    if child.returncode:
        sys.exit(errors.decode())
    loaded, wall, cpu = json.loads(printed)
    assert loaded == count
    return f"{wall:.2f} ({cpu:.2f}) | {peak_kilobytes / 1024:.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--counts", type=int, nargs="+", default=[50_000])
    parser.add_argument("--kinds", choices=WRITERS, nargs="+", default=list(WRITERS))
    options = parser.parse_args()
    print("| source | images | cold s (CPU s) | cold MiB | warm s (CPU s) | warm MiB |\n" + "|---" * 6 + "|")
    for kind in options.kinds:
        for count in options.counts:
            with tempfile.TemporaryDirectory() as scratch:
                source, cache = Path(scratch, f"data.{kind}"), Path(scratch, "cache")
                WRITERS[kind](source, count)
                cold, warm = measure(source, count, cache), measure(source, count, cache)
                print(f"| {kind} | {count:,} | {cold} | {warm} |", flush=True)


if __name__ == "__main__":
    main()
