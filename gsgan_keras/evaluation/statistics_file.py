"""The .npz of `mu` and `sigma` that pytorch-fid and clean-fid exchange. Ours adds `protocol`, as JSON."""

import json
import zipfile
import zlib
from pathlib import Path

import numpy as np

from gsgan_keras import files
from gsgan_keras.errors import UserError
from gsgan_keras.evaluation.metrics import Gaussian
from gsgan_keras.evaluation.protocol import FEATURE_KEYS, Protocol


def is_statistics_file(path: str | Path) -> bool:
    """Whether `path` is an .npz that holds `mu` and `sigma`, and not images or anything else."""
    try:
        with zipfile.ZipFile(Path(path).expanduser()) as archive:
            return {"mu.npy", "sigma.npy"} <= set(archive.namelist())
    except (OSError, ValueError, zipfile.BadZipFile):
        return False


def write_statistics(path: str | Path, gaussian: Gaussian, protocol: Protocol) -> None:
    extra = {"protocol": json.dumps(protocol)} if protocol else {}
    with files.atomic(Path(path).expanduser()) as scratch, scratch.open("wb") as file:
        np.savez(file, allow_pickle=False, mu=gaussian.mean, sigma=gaussian.covariance, **extra)


def read_statistics(path: str | Path) -> tuple[Gaussian, Protocol]:
    """The statistics and their protocol, which is empty for another tool's file."""
    path = Path(path).expanduser()
    if not path.exists():
        raise UserError(f"{path} does not exist. Give uint8 images, or an .npz of mu and sigma.")
    if not is_statistics_file(path):
        raise UserError(f"{path} is not an .npz of mu and sigma. Give one, or load the images as an array.")
    try:
        with np.load(path, allow_pickle=False) as archive:
            mean = np.atleast_1d(archive["mu"].astype("float64").squeeze())
            covariance = np.atleast_2d(archive["sigma"].astype("float64"))
            protocol = json.loads(str(archive["protocol"])) if "protocol" in archive else {}
        _check(mean, covariance, protocol)
    except (OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(f"Can't use the statistics in {path}: {error}. Compute them again.") from error
    return Gaussian(mean, covariance), protocol


def _check(mean: np.ndarray, covariance: np.ndarray, protocol: object) -> None:
    if mean.ndim != 1 or not mean.size or covariance.shape != (mean.size, mean.size):
        raise ValueError(f"mu is {mean.shape} and sigma is {covariance.shape}, not (D,) and (D, D)")
    if not (np.isfinite(mean).all() and np.isfinite(covariance).all()):
        raise ValueError("they hold NaN or infinity")
    slack = 1e-3 * np.abs(covariance).max()
    if covariance.diagonal().min() < -slack or np.abs(covariance - covariance.T).max() > slack:
        raise ValueError("sigma is not a covariance matrix")
    keys = {*FEATURE_KEYS, "channels", "count"}
    if not isinstance(protocol, dict) or (protocol and not keys <= protocol.keys()):
        raise ValueError("their protocol is incomplete")
