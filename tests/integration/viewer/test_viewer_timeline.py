"""The page's timeline, its events and its filters, driven in Chromium."""

import base64
import gzip
import json
import re

import pytest

from support.browser import LANE
from support.pages import (
    PAYLOAD,
    WEB,
    add_pauses,
    read_payload,
    story,
)
from support.timeline import Timeline


def test_dragging_a_range_filters_the_graph(show):
    viewer = show(story())
    lanes = ["MainThread 10 web.py 10", "pool 11 web.py 10", "MainThread 20 mail.py 20"]
    assert viewer.texts("#lane-names div") == lanes
    assert viewer.pixel("#track-canvas", 0.5, 1.7 * LANE) == viewer.colour("waiting")
    assert viewer.pixel("#track-canvas", 0.9, 1.7 * LANE) == viewer.colour("sunken")
    viewer.drag(0.7, 0.5)
    # Two seconds each of `load`, and of the one long wait.
    samples = int(re.search(r"(\d+) samples", viewer.text("#status"))[1])
    assert samples == pytest.approx(400, abs=4)
    assert set(viewer.texts("[aria-label='Hottest functions'] .name")) == {"load", "[wait lock]"}
    viewer.page.click("#magnify")
    assert {"5.4 s", "6.8 s"} < set(viewer.texts("#axis span"))
    assert viewer.pixel("#track-canvas", 0.9, 1.7 * LANE) == viewer.colour("waiting")
    viewer.drag(0.25, 0.5)
    assert re.fullmatch(r"5\.[45]\d+ s – (5\.9|6\.0)\d+ s ×", viewer.text("#range"))
    viewer.page.click("#range")
    assert "2,000 samples" in viewer.text("#status")


def test_pauses(show):
    viewer = show(story())
    for kind, across, lane in ("stall", 0.15, 0), ("gc", 0.71, 0), ("gil", 0.32, 1):
        mark = viewer.pixel("#track-canvas", across, lane * LANE + 2)
        assert mark == viewer.colour(f"pause-{kind}")
    viewer.point("#track-canvas", 0.32, LANE + 2)
    assert viewer.text("#tooltip") == "GIL wait of 500 ms at 3.000 s work (web.py)"
    viewer.drag(0.71, 0.71)
    assert viewer.text("#details h2") == "Collection of 200 ms"
    assert viewer.texts("[aria-label=Stack] .name") == ["[gc]", "load", "loop"]
    viewer.page.click("#tab-pauses")
    assert viewer.texts("#pauses tbody tr")[0] == "1 s Stall 1.000 s MainThread 10 parse web.py:5"
    viewer.page.click("#pauses >> text=Stall")
    viewer.page.click("text=Show what ran meanwhile")
    assert viewer.text("#status") == "all · 100.0% · 200 samples, 2 s"


def test_a_profile_of_only_pauses_is_weighed_by_their_durations(show):
    viewer = show(bytes(add_pauses(Timeline(10_000, "web.py", "0 samples taken"))))
    assert viewer.text("#status") == "all · 100.0% · 1.7 s"
    assert viewer.press("ArrowDown", "ArrowDown") == "parse web.py:5 · 58.8% · 1 s"


def test_filters_and_splits(show):
    viewer = show(story())
    for facet, value, samples in (
        ("service", "mail", "200"),
        ("process", "web.py 10", "1,800"),
        ("thread", "pool 11", "800"),
        ("task", "store", "600"),
    ):
        viewer.page.select_option(f"[aria-label={facet}]", value)
        assert f" {samples} samples" in viewer.text("#status")
        viewer.page.select_option(f"[aria-label={facet}]", "")
    viewer.page.select_option("[aria-label=service]", "mail")
    assert len(viewer.texts("#lane-names div")) == 1
    viewer.page.select_option("[aria-label=task]", "store")
    assert viewer.page.is_visible("text=No samples here")
    viewer.page.click("#processes")
    viewer.press("Escape", "t")
    assert viewer.press("ArrowDown").startswith("[process web.py 10] · 90.0%")
    assert viewer.press("ArrowDown").startswith("[thread MainThread 10] · 50.0%")


def test_roots_from_the_command_line_stay_on_top(show):
    viewer = show(story(), options=["--threads"])
    assert viewer.press("i", "t", "ArrowDown").startswith("[thread MainThread] · 60.0%")
    assert viewer.press("ArrowDown").startswith("load")


def test_overlapping_pauses_can_each_be_seen_and_chosen(show):
    timeline = Timeline(10_000, "web.py", "none lost")
    timeline.run("loop (/s/web.py:1)", 0, 10_000, **WEB)
    timeline.pause("stall", "loop (/s/web.py:1)", 1000, 5010, **WEB)
    timeline.pause("wait", "loop (/s/web.py:1);[wait network]", 1000, 5000, **WEB)
    viewer = show(bytes(timeline))
    titles = {"stall": "Stall of 4.01 s", "wait": "Wait of 4 s (network)"}
    for down, (kind, title) in zip((2, 8), titles.items(), strict=True):
        assert viewer.pixel("#track-canvas", 0.3, down) == viewer.colour(f"pause-{kind}")
        viewer.point("#track-canvas", 0.3, down)
        viewer.page.mouse.down()
        viewer.page.mouse.up()
        assert viewer.text("#details h2") == title
    viewer.press("3")
    assert viewer.texts("#pauses td.kind") == ["Stall", "Wait (network)"]


def test_an_event_of_an_unknown_kind_is_drawn_named_and_chosen(viewer, write_page):
    page = write_page(story())
    payload = read_payload(page)
    event = next(pause for pause in payload["profile"]["pauses"] if pause["kind"] == "stall")
    event.update(kind="page_faults", attributes={"name": "<b>", "major_faults": 7})
    encoded = base64.b64encode(gzip.compress(json.dumps(payload).encode())).decode()
    page.write_text(PAYLOAD.sub(encoded, page.read_text()))
    viewer.open(page.as_uri())
    assert viewer.pixel("#track-canvas", 0.15, 2) == viewer.colour("pause-other")
    assert "Page faults" in viewer.text("#pause-legend")
    viewer.drag(0.15, 0.15)
    assert viewer.text("#details h2") == "Page faults of 1 s (<b>)"
    assert "Major faults 7" in viewer.text("#details dl")


def test_the_page_goes_by_what_a_marker_is_and_not_by_its_name(viewer, write_page):
    page = write_page(story())
    payload = read_payload(page)
    markers = [frame for frame in payload["profile"]["frames"] if frame[5] == "marker"]
    assert {("wait", "lock"), ("gc", ""), ("task", "fetch")} <= {tuple(m[8:]) for m in markers}
    legend = viewer.open(page.as_uri()).texts("#legend button")
    assert any(entry.startswith("Waiting") for entry in legend)

    for number, marker in enumerate(markers):
        marker[0] = f"marker {number}"
    packed = base64.b64encode(gzip.compress(json.dumps(payload).encode())).decode()
    page.write_text(PAYLOAD.sub(packed, page.read_text()))
    assert viewer.open(page.as_uri()).texts("#legend button") == legend
    assert "fetch" in viewer.page.locator("[aria-label=task]").text_content()
