import collections
import os
import subprocess
import sys
import tracemalloc
import zipfile

import numpy as np
import pytest
from PIL import Image

from gsgan_keras.data import Preprocessing, load, pixels, tables
from tests.data import messy


@pytest.fixture
def folder(tree):
    return tree(*[f"{'ab'[number // 10]}/{number:02}.png" for number in range(20)])


def entries(cache):
    return sorted(cache.glob("images/*/*/"))


def test_a_warm_start_decodes_nothing(folder, monkeypatch):
    cold = load(folder)
    monkeypatch.delattr(pixels, "write")
    (folder / "notes.txt").write_text("Not an image")
    warm = load(folder)
    assert isinstance(warm.images, np.memmap) and not warm.images.flags.writeable
    assert warm.fingerprint == cold.fingerprint
    np.testing.assert_array_equal(load(folder, cold.preprocessing, labels=False).images, cold.images)


def test_changes_replace_the_stale_entries(folder, cache):
    old = load(folder)
    assert load(folder, Preprocessing(16)).images.shape == (20, 16, 16, 1)
    assert len(entries(cache)) == 2
    path = folder / "a/00.png"
    before = path.stat()
    path.write_bytes((folder / "a/01.png").read_bytes())
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    assert load(folder).images[0, 0, 0, 0] == 2
    assert old.images[0, 0, 0, 0] == 1  # A run that is under way keeps its data.
    path.unlink()
    assert len(load(folder)) == 19
    Image.new("L", (8, 8), 99).save(folder / "b/new.png")
    assert load(folder).images[-1, 0, 0, 0] == 99
    assert len(entries(cache)) == 1


@pytest.mark.parametrize("damaged", ["pixels.u8", "manifest.json"])
def test_a_damaged_entry_is_rebuilt(folder, cache, damaged):
    expected = np.array(load(folder).images)
    (entry,) = entries(cache)
    os.truncate(entry / damaged, 10)
    (entry.parent / ".partial-left-by-a-crash").mkdir()
    np.testing.assert_array_equal(load(folder).images, expected)
    assert entries(cache) == [entry]


def test_a_table_is_parsed_again_only_when_it_changes(folder, cache, tmp_path, monkeypatch):
    table = tmp_path / "table.csv"

    def read(rule, **options):
        table.write_text("file,P,Q\n" + "".join(f"{n:02}.png,{int(rule(n))},1\n" for n in range(21)))
        return load(folder, attribute_file=str(table), **options)

    cold = read(lambda n: n < 5)
    with monkeypatch.context() as patch:
        patch.setattr(tables, "read", lambda *args: pytest.fail("parsed again"))
        warm = read(lambda n: n < 5)
    assert (warm.fingerprint, warm.describe()) == (cold.fingerprint, cold.describe())
    assert read(lambda n: n < 7).counts() == {"P": 7, "Q": 20}
    assert read(lambda n: n < 7, attributes=["P"]).counts() == {"P": 7}
    (folder / "a/00.png").unlink()
    assert read(lambda n: n < 7, attributes=["P"]).counts() == {"P": 6}
    os.truncate(next(cache.rglob("labels.npz")), 50)
    assert read(lambda n: n < 7, attributes=["P"]).counts() == {"P": 6}


def test_an_unusable_cache_names_the_remedy(folder, cache, monkeypatch, refusal):
    usage = collections.namedtuple("Usage", "free")
    monkeypatch.setattr(pixels.shutil, "disk_usage", lambda path: usage(100))
    assert "GSGAN_CACHE" in refusal(load, folder)
    assert entries(cache) == []
    monkeypatch.setenv("GSGAN_CACHE", str(folder / "a/00.png"))
    assert "GSGAN_CACHE" in refusal(load, folder)


def test_two_processes_decode_once(folder, cache):
    script = """
import sys, time, gsgan_launcher
gsgan_launcher.running = True
from gsgan_keras.data import load, pixels
write = pixels.write
def slowly(*args):
    print("decoding")
    time.sleep(0.3)
    return write(*args)
pixels.write = slowly
print("ready", flush=True)
input()
print(load(sys.argv[1]).fingerprint)
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    workers = [subprocess.Popen([sys.executable, "-c", script, folder], **pipes) for _ in range(2)]
    for worker in workers:
        worker.stdout.readline()
    for worker in workers:
        print(file=worker.stdin, flush=True)
    printed = [word for worker in workers for word in worker.communicate(timeout=60)[0].split()]
    assert sorted(printed) == sorted(["decoding", *[load(folder).fingerprint] * 2])
    assert len(entries(cache)) == 1


def test_a_terminal_gets_a_progress_bar_on_stderr(folder, monkeypatch, capsys):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    load(folder)
    printed = capsys.readouterr()
    assert "Decoding 20 images" in printed.err and not printed.out


def test_memory_grows_by_under_a_kilobyte_for_each_image(tmp_path):
    contents, peaks = messy.encode(messy.GREY, "PNG"), {}
    for count in (400, 1200):
        path = tmp_path / f"{count}.zip"
        with zipfile.ZipFile(path, "w") as archive:
            for number in range(count):
                archive.writestr(f"class{number % 2}/image{number}.png", contents)
        load(path, Preprocessing(4))  # Pays for the imports.
        tracemalloc.start()
        load(path)
        peaks[count] = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert (peaks[1200] - peaks[400]) / 800 < 1000
