"""Real recordings, through pprof and `diff`."""

import json

import pytest

from support.paths import TARGETS
from support.pprof import go_top
from support.pybpf import pybpf
from support.saved import table


def record(path, factor=1):
    """20,000 samples: it takes some 8,000 to tell 52.4% from 50% at three standard errors."""
    workload = ["/usr/bin/python3", "-S", TARGETS / "two_functions.py", 2, factor]
    pybpf("record", "-r", 9973, "-o", path, "--", *workload)
    return path


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    return record(tmp_path_factory.mktemp("recorded") / "baseline.pb.gz")


def test_go_pprof_agrees_on_a_recording(baseline):
    total, functions = go_top(baseline, "-sample_index=samples")
    report = table(baseline)
    assert report["total"] == total
    for row in report["functions"][:2]:
        assert (row["own"], row["total"]) == functions[row["qualname"]]


def test_a_planted_regression_of_a_tenth(baseline, tmp_path):
    slower = record(tmp_path / "slower.pb.gz", 1.1)
    result = pybpf("diff", baseline, slower, "--json", "--fail-above", 1, status=1)
    assert json.loads(result.stdout)["functions"][0]["name"] == "second"


def test_two_runs_of_one_program(baseline, tmp_path):
    again = record(tmp_path / "again.pb.gz")
    # The interpreter's start does take longer in some runs than in others.
    result = pybpf("diff", baseline, again, "--focus", "^main$", "--fail-above", 0)
    assert "No change beyond noise" in result.stdout
