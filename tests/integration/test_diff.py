"""`diff`: what it puts first, what it calls noise, and its verdict."""

import json
import random
import subprocess
from collections import Counter
from xml.etree import ElementTree

import pytest

from support.pprof import SECOND, Pprof
from support.pybpf import pybpf
from support.saved import save

SVG = "{http://www.w3.org/2000/svg}"
WEIGHTS = {f"f{n}": 1 / n for n in range(1, 200)}


def draw(path, seed, weights=WEIGHTS, samples=60_000, first_line=1):
    """A run of a program that spends its time so, as independent samples show it."""
    counts = Counter(random.Random(seed).choices(list(weights), weights.values(), k=samples))
    lines = (f"main (a.py:1);{f} (a.py:{first_line}) {count}\n" for f, count in counts.items())
    return save(path, f"run{seed}", "".join(lines))


def rows(*arguments):
    return json.loads(pybpf("diff", "--json", *arguments).stdout)["functions"]


def changed(*arguments):
    return [f["name"] for f in rows(*arguments) if not (f["own"]["noise"] and f["total"]["noise"])]


@pytest.fixture
def regression(tmp_path):
    """f1, a sixth of the program, takes 10% longer; and every line has moved."""
    return draw(tmp_path, 1), draw(tmp_path, 2, {**WEIGHTS, "f1": 1.1}, 90_000, first_line=30)


def test_a_regression_comes_first(regression):
    assert rows(*regression)[0]["name"] == "f1"
    assert changed(*regression) == ["f1"]
    text = pybpf("diff", *regression).stdout
    assert text.split("GREW\n")[1].splitlines()[0].endswith(" f1 (a.py)")
    assert "f1 (a.py)" in pybpf("diff", *reversed(regression)).stdout.split("SHRANK")[1]


def test_noise_is_seldom_taken_for_change(tmp_path):
    runs = [draw(tmp_path, seed, samples=5000 * (1 + seed % 3)) for seed in range(40)]
    alarms = sum(bool(changed(a, b)) for a, b in zip(runs[::2], runs[1::2], strict=True))
    assert alarms <= 1
    assert "No change beyond noise" in pybpf("diff", runs[0], runs[1], "--fail-above", 0).stdout


def test_fail_above(regression):
    assert "f1 (a.py) grew" in pybpf("diff", *regression, "--fail-above", "0.5", status=1).stderr
    pybpf("diff", *regression, "--fail-above", "3%")
    pybpf("diff", *reversed(regression), "--fail-above", "0.5")
    pybpf("diff", *regression, "--fail-above", "-1", status=2)


def test_growth_through_a_shared_callee(tmp_path):
    before = save(tmp_path, "before", "a;leaf 500\nb;leaf 500\n")
    after = save(tmp_path, "after", "a;leaf 700\nb;leaf 300\n")
    assert [f["name"] for f in rows(before, after)] == ["a", "leaf", "b"]
    pybpf("diff", before, after, "--fail-above", 19, status=1)


def test_shares_or_amounts(tmp_path):
    before = Pprof().add(["a"], 1000).add(["b"], 1000).write(tmp_path / "before")
    slower = Pprof().add(["a"], 2000).add(["b"], 2000).write(tmp_path / "slower")
    finer = Pprof(period=SECOND // 200).add(["a"], 2000).add(["b"], 2000).write(tmp_path / "finer")
    assert changed(before, slower) == changed(before, finer, "--absolute") == []
    assert [f["own"]["change"] for f in rows(before, slower, "--absolute")] == [50, 50]


def test_functions_that_come_and_go(tmp_path):
    before = save(tmp_path, "before", "m (a.py:1);old 100\nm (a.py:2) 100\n")
    after = save(tmp_path, "after", "m (a.py:5);new 100\nm (a.py:6) 100\n")
    assert changed(before, after) == ["new", "old"]
    assert pybpf("diff", before, after, "-f", "folded").stdout == (
        "m (a.py) 100 100\nm (a.py);new 0 100\nm (a.py);old 100 0\n"
    )


def test_the_differential_flame_graph(tmp_path):
    before = save(tmp_path, "before", "up 300\ndown 500\nsame 200\n")
    after = save(tmp_path, "after", "up 500\ndown 295\nsame 205\n")
    pybpf("diff", before, after, "-o", tmp_path / "d.svg")
    subprocess.run(["xmllint", "--noout", "--nonet", tmp_path / "d.svg"], check=True)
    colours = {
        box.findtext(f"{SVG}text"): bytes.fromhex(box.find(f"{SVG}rect").get("fill")[1:])
        for box in ElementTree.parse(tmp_path / "d.svg").iterfind(f"{SVG}g/{SVG}svg")
    }
    redness = {name: red - blue for name, (red, _, blue) in colours.items()}
    assert redness["up"] > redness["same"] == 0 > redness["down"]


def test_what_cannot_be_compared(tmp_path):
    cpu = Pprof().add(["a"], 1).write(tmp_path / "cpu")
    wall = Pprof(kind=("wall", "nanoseconds")).add(["a"], 1).write(tmp_path / "wall")
    assert "unlike units" in pybpf("diff", cpu, wall, status=1).stderr
    assert "no samples" in pybpf("diff", cpu, "-", input="", status=1).stderr
    pybpf("diff", cpu, status=2)
    pybpf("diff", cpu, cpu, "-o", tmp_path / "d.pb.gz", status=2)
