"""Work that has the sampler's own period gets its fair share of the samples."""

import json

import pytest

from support.paths import TARGETS
from support.pybpf import record
from support.pythons import Python

# Even samples at random moments would then stay within the margin: it is four standard errors.
PERIODS = {"cpu": 4000, "wall": 1600}


def share(amounts, name, among):
    return amounts[name] / sum(amounts[other] for other in among)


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
    # The CPU time of rest() is mostly its wake-ups, in which no timer finds the thread running.
    judged = ["first", "second"] if mode == "cpu" else list(seconds)
    for name in judged:
        assert share(counts, name, judged) == pytest.approx(share(seconds, name, judged), abs=0.05)
    assert 0 < share(counts, "rest", counts) < share(seconds, "rest", seconds) + 0.05
    assert sum(counts.values()) / rate == pytest.approx(sum(seconds.values()), rel=0.15)
