"""The page of `explain --html`: by its markup, and in a real browser."""

import re
import shutil
from html.parser import HTMLParser

import pytest

from browser import chromium
from despina._inspect.explain.layout_pictures import Plane, thread_corner
from despina._inspect.explain.page import page
from despina._inspect.explain.report import Layout, Tile
from explained_kernels import compiled_accesses, compiled_hostile, compiled_product, hostile


class Parsed(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, name, attributes):
        self.elements.append((name, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_markup_in_the_source_stays_text():
    parsed = Parsed(compiled_hostile().explain().html())
    names = [name for name, _ in parsed.elements]
    assert names.count("script") == 1 and "img" not in names
    assert not any(attributes.get("id") == "injected" for _, attributes in parsed.elements)
    for line in [*hostile.src.splitlines(), "<script>window.injected = 3</script>"]:
        assert line in parsed.text


def test_the_page_needs_no_other_file(tmp_path):
    compiled_product().explain().write_html(tmp_path / "page.html")
    text = (tmp_path / "page.html").read_text()
    attributes = [pair for _, each in Parsed(text).elements for pair in each.items()]
    assert all(value.startswith("#") for name, value in attributes if name in ("href", "src"))
    assert "url(" not in text and "@import" not in text
    assert re.findall("<h2>([\\w ]*\\w)", text) == ["Pipeline", "Shared memory", "Layouts"]


def test_the_picture_of_an_accumulator_is_that_of_the_ptx_manual():
    """Of mma.sync's 16 by 8, lane l holds a pair from column 2(l % 4), in rows l / 4 and 8 on."""
    tile = Tile((16, 8), "f32", 4, Layout((1, 64), (2, 4, 8, 16, 32), ()), "", 4, None, 0, 0)
    cells = re.findall(r"row (\d+), column (\d+): thread (\d+)", thread_corner(Plane.of(tile)))
    expected = {(l // 4 + down, l % 4 * 2, l) for l in range(32) for down in (0, 8)}  # noqa: E741
    assert {tuple(map(int, cell)) for cell in cells} == expected


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Debian's chromium package")
def test_in_a_browser_lines_are_linked_and_nothing_else_runs(tmp_path):
    kernels = [compiled_product(), compiled_accesses(), compiled_hostile()]
    path = tmp_path / "page.html"
    path.write_text(page([kernel.explain()._account for kernel in kernels]))
    with chromium(shutil.which("chromium"), tmp_path / "profile") as browser:
        browser.open(path)
        assert browser.texts("h1") == ["product compiled for sm_90"]

        browser.click(".source .line", "tl.dot")
        selected = "".join(browser.texts(".listing .selected"))
        assert "gpu.wgmma" in selected and "wgmma.mma_async" in selected
        assert "cp.async" not in selected and "tile.dot" not in selected
        browser.click("button", "Tile IR")
        assert "tile.dot" in "".join(browser.texts(".listing .selected"))
        browser.screenshot(tmp_path / "product.png")

        browser.click(".listing .line", "st.global")
        assert "tl.store" in browser.texts(".source .selected")[0]
        browser.click("svg g", "TMA f16[32, 64]")
        assert "right =" in browser.texts(".source .selected")[0]

        browser.click("nav a", "hostile")
        assert browser.texts("h1") == ["hostile compiled for sm_80"]
        assert browser.texts(".source .line > code") == hostile.src.splitlines()
        assert browser.evaluate("typeof window.injected") == "undefined"

        assert not browser.seen("Runtime.exceptionThrown") and not browser.seen("Log.entryAdded")
        requests = {each["request"]["url"] for each in browser.seen("Network.requestWillBeSent")}
        assert requests == {path.as_uri()}
