"""examples/browser.html in headless Chromium, against Python's pixels: make test-browser"""

import re
import shutil

import numpy as np
import pytest
from PIL import Image

import gsgan_keras as gs
from tests.export import checks
from tests.support import ROOT, random_images, small_editor

pytestmark = pytest.mark.slow
PAGE, RUNTIME = ROOT / "examples/browser.html", ROOT / ".envs/browser/node_modules/onnxruntime-web/dist"


@pytest.fixture
def page():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (RUNTIME.exists() and shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH, and `make test-browser`")

    def from_disk(route):
        name = route.request.url.rpartition("/")[2]
        route.fulfill(path=RUNTIME / name, headers={"Access-Control-Allow-Origin": "*"})

    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.route(re.compile("^https?:"), from_disk)
        page.goto(PAGE.as_uri())
        yield page


def opened(page, model, folder):
    page.set_input_files("#model", gs.export_model(model, folder / "model.onnx").path)
    page.wait_for_function("state.session || document.body.innerText.includes('Failed')")


def drawn(page):
    read = "const c = $('output'); return [...c.getContext('2d').getImageData(0, 0, c.width, c.height).data]"
    pixels = np.uint8(page.evaluate(f"async () => {{ await state.work; {read} }}"))
    assert page.inner_text("#status") == "Ready."
    return pixels.reshape(side := round((len(pixels) / 4) ** 0.5), side, 4)[..., :3]


def test_samples_classes_and_the_slider(page, tmp_path):
    gan = gs.load_run(ROOT / "saved_models/flowers.keras").model
    opened(page, gan, tmp_path)
    first = drawn(page)
    page.click("#new")
    assert (drawn(page) != first).any()
    page.select_option("#label", "sunflowers")
    start, end = np.float32(page.evaluate("state.ends.map(each => [...each])"))
    for place, latent in (("0", start), ("0.5", (start + end) / np.sqrt(2)), ("1", end)):
        page.fill("#mix", place)
        assert checks.largest_error(drawn(page), gan.render(latent, "sunflowers")[0]) <= 1
    page.screenshot(path=tmp_path / "page.png")


def test_an_editor_reads_a_photo_and_changes_what_is_ticked(page, tmp_path):
    editor, photo = small_editor(), random_images(1, 32)
    Image.fromarray(photo[0]).save(tmp_path / "photo.png")
    opened(page, editor, tmp_path)
    page.set_input_files("#photo", tmp_path / "photo.png")
    page.wait_for_function("state.pixels")
    np.testing.assert_array_equal(drawn(page), photo[0])
    page.click("#domains >> text=hat")
    expected = editor.translate(photo, editor.flipped(photo, editor.domains.index("hat")))
    assert checks.largest_error(drawn(page), expected[0]) <= 1 < checks.largest_error(expected, photo)
