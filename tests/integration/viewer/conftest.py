"""A tab of Chromium. Every test here also fails on a console message or a request."""

import pytest

from support.browser import Viewer, chromium
from support.pybpf import pybpf


@pytest.fixture(scope="module")
def tab():
    with chromium() as browser:
        yield Viewer(browser.new_page())


@pytest.fixture
def viewer(tab):
    tab.page.set_viewport_size({"width": 1280, "height": 720})
    tab.page.emulate_media(color_scheme="light")
    tab.problems.clear()
    yield tab
    assert tab.problems == []


@pytest.fixture
def write_page(tmp_path):
    def write(*inputs, command="report", options=()):
        paths = [tmp_path / f"input{i}" for i in range(len(inputs))]
        for path, content in zip(paths, inputs, strict=True):
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        pybpf(command, "-o", tmp_path / "page.html", *options, *paths)
        return tmp_path / "page.html"

    return write


@pytest.fixture
def show(viewer, write_page):
    return lambda *inputs, **how: viewer.open(write_page(*inputs, **how).as_uri())
