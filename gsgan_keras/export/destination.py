"""Where an export goes, and putting it there in one step."""

import shutil
import tempfile
from pathlib import Path

from gsgan_keras import files
from gsgan_keras.errors import UserError, unknown_name

FORMATS = ("saved_model", "tflite", "onnx", "keras")  # All but the first are files with that extension.
QUANTIZATIONS = ("none", "float16", "int8")


def format_of(out: Path, quantize: str) -> str:
    """The format that a path's extension names; or else tflite if it is quantized, and otherwise saved_model."""
    suffix = out.suffix.lower()[1:]
    return suffix if suffix in FORMATS[1:] else "saved_model" if quantize == "none" else "tflite"


class Destination:
    """An output path. One that is unusable, or would lose something, is refused before any work is done."""

    def __init__(self, out: Path, format: str, quantize: str, overwrite: bool) -> None:
        if format not in FORMATS:
            raise unknown_name("format", format, FORMATS)
        if quantize not in QUANTIZATIONS:
            raise unknown_name("quantization", quantize, QUANTIZATIONS)
        if format != "tflite" and quantize != "none":
            raise UserError(f"That format is always float32. For {quantize}, pass `format='tflite'`.")
        if (named := format_of(out, "none")) not in (format, "saved_model"):
            raise UserError(f"{out} names another format. Pass `format={named!r}`, or choose another `out`.")
        if format == "keras" and out.suffix != ".keras" and not out.is_dir():
            raise UserError(f"Keras opens only files that end in .keras. Add that to {out}.")
        self._out, self._format, self._overwrite = out, format, overwrite
        self._path()

    def _path(self) -> Path:
        out = self._out
        if self._format != "saved_model":
            out = out / f"model.{self._format}" if out.is_dir() else out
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
