"""The page of two profiles, driven in Chromium."""

import json
import random

import pytest

from support.pages import AFTER, BEFORE
from support.pybpf import pybpf
from support.timeline import Timeline


def test_comparison(show):
    viewer = show(BEFORE, AFTER, command="diff")
    assert "50.0% → 50.5% (+0.5 points, within noise)" in viewer.hover(0.2, 2)
    assert "slow a.py 30.0% → 49.5% (+19.5 points)" in viewer.hover(0.8, 2)
    assert viewer.box_colour(0.2, 2) == viewer.colour("marker")
    red, _, blue, _ = viewer.box_colour(0.7, 2)
    assert red > blue
    assert viewer.texts("[aria-label=Grew] .row") == ["+19.5 slow a.py"]
    assert viewer.texts("[aria-label=Shrank] .row") == ["−20.0 gone a.py"]
    viewer.page.click("#earlier")
    assert viewer.box_colour(0.97, 2) == viewer.colour("shrank")
    viewer.press("2")
    assert viewer.texts("#functions .name") == ["slow", "same", "m", "gone"]


@pytest.mark.parametrize("options", [[], ["--absolute"]])
def test_noise_is_judged_as_the_command_judges_it(show, tmp_path, options):
    dice = random.Random(2)
    sizes = [dice.choice([3, 30, 300]) for _ in range(150)]
    sides = [
        "".join(f"f{i} (a.py:1) {dice.randint(size // 3, size)}\n" for i, size in enumerate(sizes))
        for _ in range(2)
    ]
    viewer = show(*sides, command="diff", options=options)
    judged = json.loads(pybpf("diff", "--json", *options, *sorted(tmp_path.glob("input*"))).stdout)
    expected = {row["name"] for row in judged["functions"] if row["own"]["noise"]}
    viewer.press("2")
    assert 0 < len(expected) < len(sizes)
    assert set(viewer.texts("#functions tr:has(.noise) .name")) == expected


def test_comparison_by_amounts_and_without_change(show):
    viewer = show(BEFORE, AFTER, command="diff", options=["--absolute"])
    assert "same a.py 50.0% → 101.0% (+51.0 points)" in viewer.hover(0.2, 2)
    viewer = show(BEFORE, BEFORE.replace("3000", "3050"), command="diff")
    assert viewer.text("#details") == "No change beyond noise."


def deployed(pid, parse, extra_thread=None):
    """In the thread "pool", `parse` and `load` take 10 s between them. The ids are new each run."""
    web = {"pid": pid, "tid": pid, "thread": "MainThread", "command": "web.py", "service": "shop"}
    pool = {**web, "tid": pid + 1, "thread": "pool"}
    mail = {**web, "pid": pid + 5, "tid": pid + 5, "command": "mail.py", "service": "mail"}
    timeline = Timeline(10_000, "shop", "none lost")
    timeline.run("work (/s/web.py:1);[task fetch];parse (/s/web.py:5)", 0, parse, **pool)
    timeline.run("work (/s/web.py:1);[task fetch];load (/s/web.py:9)", parse, 10_000, **pool)
    timeline.run("loop (/s/web.py:20);[task serve];poll (/s/web.py:22)", 0, 10_000, **web)
    timeline.run("send (/s/mail.py:2)", 0, 5000, **mail)
    if extra_thread:
        timeline.run("flush (/s/web.py:30)", 0, 5000, **{**web, "tid": 9, "thread": extra_thread})
    return bytes(timeline)


def test_a_comparison_filters_both_sides_by_name(show):
    viewer = show(deployed(10, 2000), deployed(70, 6800), command="diff")
    for facet, value, growth in (
        ("thread", "pool", "+48.0"),
        ("process", "web.py", "+24.0"),
        ("service", "shop", "+24.0"),
        ("task", "fetch", "+48.0"),
    ):
        viewer.page.select_option(f"[aria-label={facet}]", value)
        assert viewer.texts("[aria-label=Grew] .row") == [f"{growth} parse web.py"]
        viewer.page.select_option(f"[aria-label={facet}]", "")
    viewer.page.select_option("[aria-label=process]", "mail.py")
    assert "20.0% → 20.0%" in viewer.text("#details .note")
    assert "No change beyond noise among them." in viewer.text("#details")


def test_a_thread_that_only_one_side_has_is_a_change(show):
    sides = deployed(10, 2000), deployed(70, 2000, extra_thread="flusher")
    viewer = show(*sides, command="diff")
    viewer.page.select_option("[aria-label=thread]", "flusher")
    assert viewer.text("#details .note").startswith("Only the later profile has such samples")
    assert viewer.texts("[aria-label=Grew] .row") == ["+16.7 flush web.py"]
    viewer = show(*sides[::-1], command="diff")
    viewer.page.select_option("[aria-label=thread]", "flusher")
    assert viewer.texts("[aria-label=Shrank] .row") == ["−16.7 flush web.py"]


@pytest.mark.parametrize(
    ("keys", "options"), [("t", []), ("p", []), ("pt", []), ("", ["--processes", "--threads"])]
)
def test_a_split_comparison_leaves_unchanged_code_grey(show, keys, options):
    viewer = show(deployed(10, 2000), deployed(70, 6800), command="diff", options=options)
    viewer.press(*keys)
    for query, verdict in ("poll", "40.0% → 40.0%"), ("parse", "8.0% → 27.2%"):
        viewer.page.fill("#search", query)
        assert verdict in viewer.press("Enter")
    viewer.press("Escape")
    for across in 0.1, 0.5, 0.9:
        assert viewer.box_colour(across, 1) == viewer.colour("marker")
