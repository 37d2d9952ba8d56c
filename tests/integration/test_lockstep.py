"""Work that has the sampler's own period gets its fair share of the samples."""

import json

import pytest

from support.paths import TARGETS
from support.pybpf import record
from support.pythons import Python

# Even samples at random moments would then stay within the margin: it is four standard errors.
PERIODS = {"cpu": 4000, "wall": 1600}


@pytest.mark.timed
@pytest.mark.parametrize("mode", ["cpu", "wall"])
@pytest.mark.parametrize(
    "rate", [*(pytest.param(rate, marks=pytest.mark.full) for rate in (100, 250)), 499]
)
def test_periodic_work_is_split_as_it_was_spent(rate, mode):
    target = [Python("debian"), TARGETS / "periodic.py", rate, PERIODS[mode]]
    recording = record("-r", rate, "--mode", mode, "--", *target)
    seconds = {name: clocks[mode] for name, clocks in json.loads(recording.stdout).items()}
    counts = {name: recording.stacks.under(name).total() for name in seconds}
    for name in seconds:
        share = counts[name] / sum(counts.values())
        assert share == pytest.approx(seconds[name] / sum(seconds.values()), abs=0.05)
    assert sum(counts.values()) / rate == pytest.approx(sum(seconds.values()), rel=0.15)
