"""A run's measurements over steps, kept as JSON lines and mirrored for TensorBoard."""

import contextlib
import json
import time
from typing import Any

from gsgan_keras import files
from gsgan_keras.reporting import report
from gsgan_keras.reporting.records import Record, Recorded
from gsgan_keras.runs.folder import RunFolder


def read(folder: RunFolder, kind: str) -> list[Record]:
    """The records of one kind, in order, without those of steps that a resume went back over."""
    records: list[Record] = []
    if not folder.history.exists():
        return records
    with folder.history.open("rb") as lines:
        for line in lines:
            try:
                record = json.loads(line)
                _ = record["kind"], record["step"]
            except (ValueError, KeyError, TypeError):  # Cut short by a crash.
                continue
            if record["kind"] == "start":
                records = [kept for kept in records if kept["step"] <= record["step"]]
            if record["kind"] == kind:
                records.append(record)
    return records


def recorded(folder: RunFolder) -> Recorded:
    """All that reports and comparisons show of a run."""
    manifest = folder.read_manifest() if folder.manifest.exists() else {"settings": {}, "fixed": {}}
    settings = {name: value for name, value in manifest["settings"].items() if name != "given"}
    losses, samples, scores = (read(folder, kind) for kind in ("losses", "samples", "scores"))
    return Recorded(folder.path, settings, manifest["fixed"], losses, samples, scores, folder.sheet)


def write_report(folder: RunFolder) -> None:
    # On Windows, a page that another program has open can't be replaced. The next update will be.
    with contextlib.suppress(PermissionError), files.atomic(folder.report) as scratch:
        scratch.write_text(report.page(recorded(folder)), encoding="utf-8", errors="replace")


def append(folder: RunFolder, kind: str, step: int, **values: Any) -> None:
    """Adds a record. Its floats go to TensorBoard too."""
    folder.path.mkdir(parents=True, exist_ok=True)
    with folder.history.open("a+b") as file:
        file.seek(max(file.tell() - 1, 0))
        torn = file.read(1) not in (b"", b"\n")  # A crash may have cut the last line short.
        file.write(b"\n" * torn + json.dumps({"kind": kind, "step": step, **values}).encode() + b"\n")
    if kind == "start":
        _write_event(folder, step, new_file=True, session_log={"status": "START"})
    elif scalars := [
        {"tag": f"{kind}/{k}", "simple_value": v} for k, v in values.items() if isinstance(v, float)
    ]:
        _write_event(folder, step, summary={"value": scalars})


def show_picture(folder: RunFolder, step: int, png: bytes) -> None:
    _write_event(
        folder, step, summary={"value": [{"tag": "samples", "image": {"encoded_image_string": png}}]}
    )


def _write_event(folder: RunFolder, step: int, new_file: bool = False, **content: Any) -> None:
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.summary.writer.record_writer import RecordWriter

    folder.tensorboard.mkdir(exist_ok=True)
    number = max(1, len(list(folder.tensorboard.glob("events.out.tfevents.*.gsgan"))) + new_file)
    with (folder.tensorboard / f"events.out.tfevents.{number:06d}.gsgan").open("ab") as file:
        writer = RecordWriter(file)
        if file.tell() == 0:
            writer.write(Event(wall_time=time.time(), file_version="brain.Event:2").SerializeToString())
        writer.write(Event(wall_time=time.time(), step=step, **content).SerializeToString())
