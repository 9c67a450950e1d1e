"""Where an export goes, and putting it there in one step."""

import shutil
import tempfile
from pathlib import Path

from gsgan_keras import files
from gsgan_keras.errors import UserError, unknown_name

FORMATS = ("saved_model", "tflite")
QUANTIZATIONS = ("none", "float16", "int8")


class Destination:
    """An output path. One that is unusable, or would lose something, is refused before any work is done."""

    def __init__(self, out: Path, format: str, quantize: str, overwrite: bool) -> None:
        if format not in FORMATS:
            raise unknown_name("format", format, FORMATS)
        if quantize not in QUANTIZATIONS:
            raise unknown_name("quantization", quantize, QUANTIZATIONS)
        if format == "saved_model" and quantize != "none":
            raise UserError(f"A SavedModel is always float32. For {quantize}, pass `format='tflite'`.")
        if format == "saved_model" and out.suffix.lower() == ".tflite":
            raise UserError(f"{out} names a TFLite file. Pass `format='tflite'`, or give `out` a folder.")
        self._out, self._format, self._overwrite = out, format, overwrite
        self._path()

    def _path(self) -> Path:
        out = self._out
        if self._format == "tflite":
            out = out / "model.tflite" if out.is_dir() else out
        elif not _is_version(out):
            if _is_saved_model(out):
                raise UserError(
                    f"{out} is a SavedModel itself. Give `out` the folder that holds the versions."
                )
            versions = [int(each.name) for each in out.glob("*") if _is_version(each)]
            out = out / str(max(versions, default=0) + 1)
        elif out.exists() and not _is_saved_model(out) and (out.is_file() or any(out.iterdir())):
            raise UserError(f"{out} exists, and is not a SavedModel. Choose another `out`.")
        if (nearest := next(each for each in out.absolute().parents if each.exists())).is_file():
            raise UserError(f"{nearest} is a file, so it can't hold the export. Choose another `out`.")
        files.refuse_existing(out, self._overwrite)
        return out

    def place(self, draft: Path) -> Path:
        """Copies a finished export into place. TF Serving watches the folder, and must never see half."""
        path = self._path()  # Another export may have taken a version meanwhile.
        if draft.is_file():
            with files.atomic(path) as scratch:
                shutil.copyfile(draft, scratch)
        elif _is_saved_model(path):
            _replace_folder(draft, path)
        else:
            with files.atomic(path) as scratch:
                shutil.copytree(draft, scratch)
        return path


def _is_version(path: Path) -> bool:
    return path.name.isascii() and path.name.isdecimal()


def _is_saved_model(path: Path) -> bool:
    return (path / "saved_model.pb").exists()


def _replace_folder(draft: Path, path: Path) -> None:
    """No rename replaces a folder, so the old one steps aside, and comes back if the new one fails."""
    old = Path(tempfile.mkdtemp(prefix=files.PARTIAL_PREFIX, dir=path.parent)) / path.name
    try:
        with files.atomic(path) as scratch:
            shutil.copytree(draft, scratch)
            path.rename(old)
    finally:
        if not path.exists():
            old.rename(path)
        shutil.rmtree(old.parent)
