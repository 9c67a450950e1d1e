"""Times us and the PyTorch peers in turn, each in a process of its own, and prints the table in Markdown.

On a CPU it runs every row and then benchmarks.interfaces. On a GPU it runs the paper's CIFAR iteration.
"""

import argparse
import functools
import json
import statistics
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from benchmarks.workloads import WORKLOADS

ROOT = Path(__file__).parent.parent
BEST = ("channels-last", "compile")


class Row(NamedTuple):
    workload: str
    precision: str
    styles: tuple[str, ...]  # The fastest of these is the peer.
    peer_precision: str


CPU_ROWS = [
    Row("default", "float32", BEST, "float32"),
    Row("default", "bfloat16", BEST, "bfloat16"),
    Row("cifar", "auto", ("eager",), "float32"),
    Row("cifar", "float32", ("eager",), "float32"),
    Row("cifar", "float32", BEST, "float32"),
    Row("cifar", "bfloat16", BEST, "bfloat16"),
    Row("sngan", "auto", ("mimicry",), "float32"),
    Row("cgan_pd", "auto", ("mimicry",), "float32"),
    Row("ttur", "float32", BEST, "float32"),
    Row("other", "float32", ("channels-last",), "float32"),
    Row("other", "auto", ("channels-last",), "bfloat16"),
    Row("stargan", "float32", ("eager",), "float32"),
    Row("stargan", "auto", ("eager",), "float32"),
    Row("sample", "float32", ("eager",), "float32"),
    Row("sample", "auto", ("eager",), "float32"),
    Row("translate", "float32", ("eager",), "float32"),
    Row("translate", "auto", ("eager",), "float32"),
]
GPU_ROWS = [
    Row("cifar_gpu", "bfloat16", ("eager",), "bfloat16"),
    Row("cifar_gpu", "bfloat16", ("compile", "cuda-graphs"), "bfloat16"),
]


def last_line(*command: str) -> str:
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr[-3000:]}")
    return done.stdout.splitlines()[-1]


@functools.cache
def measure(python: str, module: str, *arguments: str) -> dict:
    result = json.loads(last_line(python, "-m", module, *arguments))
    print(module, *arguments, result, file=sys.stderr, flush=True)
    return {**result, "median": statistics.median(result["seconds"])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer_python", default=sys.executable, help="a Python that has PyTorch")
    parser.add_argument("--only", default="", help=f"some of {', '.join(WORKLOADS)}, with commas between")
    options = parser.parse_args()
    probe = "from gsgan_keras import backend as b; print(b.has_accelerator(), b.resolve_precision('auto'))"
    accelerator, automatic = last_line(sys.executable, "-c", probe).split()
    rows = GPU_ROWS if accelerator == "True" else CPU_ROWS
    if options.only:
        rows = [row for row in CPU_ROWS + GPU_ROWS if row.workload in options.only.split(",")]

    print("| work | ours | peer | speed-up | floor / ours | peak MiB, ours / peer |\n" + "|---" * 6 + "|")
    for row in rows:
        precision = automatic if row.precision == "auto" else row.precision
        ours = measure(sys.executable, "benchmarks.ours", row.workload, precision)
        peers = {
            s: measure(options.peer_python, "benchmarks.peers.run", row.workload, s, row.peer_precision)
            for s in row.styles
        }
        style, peer = min(peers.items(), key=lambda item: item[1]["median"])
        ratio = peer["median"] / ours["median"]
        cells = [
            WORKLOADS[row.workload].title,
            f"{ours['median']:.3g} s, {precision}",
            f"{peer['median']:.3g} s, {style} {row.peer_precision}",
            f"{ratio:.2f}x",
            f"{ours['floor'] / ours['median']:.0%}" if ours["floor"] else "",
            f"{ours['peak_mib']:,.0f} / {peer['peak_mib']:,.0f}",
        ]
        print("| " + " | ".join(cells) + " |", flush=True)
    if rows is CPU_ROWS:
        print(flush=True)
        subprocess.run([sys.executable, "-m", "benchmarks.interfaces"], cwd=ROOT, check=True)


if __name__ == "__main__":
    main()
