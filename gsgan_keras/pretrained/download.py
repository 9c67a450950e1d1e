"""Fetching weights, once."""

import hashlib
import shutil
import tarfile
import urllib.request
from pathlib import Path

from gsgan_keras import files

TIMEOUT_SECONDS = 20


def from_hugging_face(location: str) -> Path:
    """A local path as it is, or the cached copy of the repository OWNER/NAME. No pickle is fetched."""
    path = Path(location).expanduser()
    if path.exists():
        return path
    if location.count("/") != 1 or location.startswith((".", "/", "~")):
        raise FileNotFoundError("no such file or folder")
    from huggingface_hub import hf_hub_download

    folder = Path(hf_hub_download(location, "config.json")).parent
    hf_hub_download(location, "model.safetensors", revision=folder.name)
    return folder


def from_url(url: str, sha256: str) -> Path:
    """The cached copy of a file that has this hash."""
    path = files.cache_dir("networks") / f"{sha256[:16]}{Path(url).suffix}"
    with files.locked(path.parent):
        if not (path.exists() and hashlib.sha256(path.read_bytes()).hexdigest() == sha256):
            with urllib.request.urlopen(url, timeout=TIMEOUT_SECONDS) as response:
                contents = response.read()
            if hashlib.sha256(contents).hexdigest() != sha256:
                raise ValueError("the download has another SHA-256 than the published file")
            with files.atomic(path) as scratch:
                scratch.write_bytes(contents)
    return path


def from_archive(location: str) -> Path:
    """A local folder as it is, or the unpacked copy of a .tar.gz, which a path or a URL names."""
    path = Path(location).expanduser()
    is_url = location.startswith(("http://", "https://"))
    if not is_url and path.is_dir():
        return path
    key = location.encode() if is_url else path.read_bytes()
    folder = files.cache_dir("networks") / hashlib.sha256(key).hexdigest()[:16]
    with files.locked(folder.parent):
        if not folder.exists():
            source = urllib.request.urlopen(location, timeout=TIMEOUT_SECONDS) if is_url else path.open("rb")
            with source, files.atomic(folder) as scratch:
                download = scratch.with_name("archive")
                with download.open("wb") as file:
                    shutil.copyfileobj(source, file)
                with tarfile.open(download) as archive:
                    for member in archive:  # Python 3.11.2 has no filter to keep them inside the folder.
                        if member.isfile() and (path := scratch / member.name).resolve().is_relative_to(
                            scratch.resolve()
                        ):
                            path.parent.mkdir(parents=True, exist_ok=True)
                            path.write_bytes(archive.extractfile(member).read())  # type: ignore[union-attr]
                    # gzip checks its sum only at the end, and a damaged copy must not stay in the cache.
                    assert archive.fileobj is not None
                    archive.fileobj.read(-1)
    return folder
