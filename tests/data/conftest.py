import zipfile

import pytest
from PIL import Image

from gsgan_keras.errors import UserError


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("GSGAN_CACHE", str(folder))
    return folder


@pytest.fixture
def tree(tmp_path):
    """Writes flat grey PNGs, the first of shade 1, the next of shade 2 and so on."""

    def write(*names, root="data", size=(8, 8)):
        for shade, name in enumerate(names, 1):
            path = tmp_path / root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.new("L", size, shade).save(path, "PNG")
        return tmp_path / root

    return write


@pytest.fixture
def zip_up():
    def write(folder, path, prefix="", compression=zipfile.ZIP_DEFLATED):
        path.parent.mkdir(parents=True, exist_ok=True)
        with zipfile.ZipFile(path, "w", compression) as archive:
            for file in sorted(folder.rglob("*"), reverse=True):
                archive.write(file, prefix + file.relative_to(folder).as_posix())
        return path

    return write


@pytest.fixture
def refusal():
    """The message of the `UserError` that a call raises, which must be one line."""

    def call(function, *args, **options):
        with pytest.raises(UserError) as caught:
            function(*args, **options)
        assert "\n" not in str(caught.value)
        return str(caught.value)

    return call
