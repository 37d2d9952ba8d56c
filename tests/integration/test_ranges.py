"""Finding an incident in a store from the command line: groups, patterns, and a diff of ranges."""

import json
import os

import pytest

from support.pprof import SECOND, Pprof
from support.pybpf import pybpf
from support.saved import refusal, save, table
from support.stores import DAY, HOUR, MINUTE, SERVICES, Week
from support.timeline import START, Timeline

WEEK = Week(end=1_700_006_400 * SECOND)  # a midnight in UTC
IN_UTC = {"env": {**os.environ, "TZ": "UTC"}}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return WEEK.write(tmp_path_factory.mktemp("week"))


def between(since, until, side=""):
    return [f"--{side}since", f"@{since // SECOND}", f"--{side}until", f"@{until // SECOND}"]


def changes(*arguments):
    """The own change of each function that is beyond noise, in the order of the table."""
    rows = json.loads(pybpf("diff", "--json", *arguments).stdout)["functions"]
    return {row["name"]: row["own"]["change"] for row in rows if not row["own"]["noise"]}


def test_groups_find_the_service_and_the_minute_of_a_spike(store):
    hour = between(WEEK.spike - 30 * MINUTE, WEEK.spike + 30 * MINUTE)
    by_service = table(store, *hour, "--group-by", "service")
    assert sorted(group["value"] for group in by_service["groups"]) == SERVICES
    assert by_service["groups"][0]["value"] == "service-13"
    assert by_service["groups"][0]["unix_time_ns"] is None
    assert sum(group["total"] for group in by_service["groups"]) == by_service["total"]

    by_minute = table(store, *hour, "--every", "1 min")["groups"]
    assert [group["value"] for group in by_minute] == [None] * 60
    assert max(by_minute, key=lambda group: group["total"])["unix_time_ns"] == WEEK.spike

    both = ["--every", "1m", "--group-by", "service", "--service", "service-1[23]"]
    lines = pybpf("report", store, *hour, *both, **IN_UTC).stdout.splitlines()
    assert lines[2].split() == ["FROM", "TOTAL", "SHARE", "CPUS", "SERVICE"]
    assert len(lines) == 3 + 120
    [longest] = [line.split() for line in lines if "#" * 20 in line]
    assert longest[:2] + longest[-1:] == ["2023-11-10", "01:37:00", "service-13"]
    assert float(longest[4]) == pytest.approx(1.1, abs=0.05)


def test_stretches_follow_the_local_clock_and_each_samples_own_time(tmp_path):
    timeline = Timeline(10_000, "web.py", "none lost")
    timeline.run("a (/s/a.py:1)", 0, 1500, pid=7)
    timeline.run("b (/s/a.py:2)", 8000, 9000, pid=8, thread="pool")
    path = save(tmp_path, "timed", bytes(timeline))
    rows = table(path, "--every", "2s")["groups"]
    assert [(row["unix_time_ns"] - START, row["total"]) for row in rows] == [
        (second * SECOND, total) for second, total in ((0, 150), (2, 0), (4, 0), (6, 0), (8, 100))
    ]
    for label, values in {"pid": ["7", "8"], "thread": [None, "pool"]}.items():
        assert [row["value"] for row in table(path, "--group-by", label)["groups"]] == values
    [day] = table(path, "--every", "1d", env={**os.environ, "TZ": "EAST-3"})["groups"]
    assert day["unix_time_ns"] == (START + 3 * HOUR) // DAY * DAY - 3 * HOUR


def test_groups_count_unlike_rates_as_the_sum_does(tmp_path):
    slow = Pprof(period=SECOND // 10).add(["f"], 10, service="a").write(tmp_path / "slow")
    fast = Pprof(period=SECOND // 100).add(["f"], 50, service="b").write(tmp_path / "fast")
    rows = table(slow, fast, "--group-by", "service")["groups"]
    assert [(row["value"], row["total"]) for row in rows] == [("a", 100), ("b", 50)]


def test_groups_that_cannot_be_made_are_refused(store, tmp_path):
    minute = between(WEEK.spike, WEEK.spike + MINUTE)
    assert "The labels are: service version" in refusal(store, *minute, "--group-by", "sevrice")
    assert "does not say when" in refusal(save(tmp_path, "folded", "a 1\n"), "--every", "1m")
    assert "table" in refusal(store, "--every", "1m", "-o", tmp_path / "a.html", status=2)
    assert "--every" in refusal(store, "--every", "often", status=2)


def test_services_and_labels_take_patterns(tmp_path):
    profile = Pprof()
    for count, service in enumerate(["web-1", "web-2", "worker", "a[0]"]):
        profile.add(["f"], 10**count, service=service, pid=100 + count)
    path = profile.write(tmp_path / "profile")
    for options, total in {
        ("--service", "web-*"): 11,
        ("--service", "w*[r2]"): 110,
        ("--service", "a[0]"): 1000,
        ("--label", "pid=10[03]"): 1001,
    }.items():
        assert table(path, *options)["total"] == total


def test_a_timestamp_without_its_sign_gets_a_warning(tmp_path):
    path = Pprof().add(["f"], 1).write(tmp_path / "profile")
    assert "write @1798225277" in pybpf("report", path, "--since", "1798225277").stderr


def test_what_a_deploy_added_comes_first_in_a_diff_of_unequal_ranges(store):
    before = between(WEEK.deploy - 2 * HOUR, WEEK.deploy, "before-")
    after = between(WEEK.deploy, WEEK.deploy + 10 * MINUTE, "after-")
    options = [store, "--service", "service-04", "--per-second"]
    assert changes(*options, *before, *after) == {"validate_schema": pytest.approx(15, abs=1.5)}
    text = pybpf("diff", *options, *before, *after).stdout
    assert "over 2.00h" in text and "over 10.0m" in text and "per second" in text

    # A window that has no timeline counts whole, and so does its length.
    ragged = between(WEEK.deploy + 50 * SECOND, WEEK.deploy + 10 * MINUTE + 10 * SECOND, "after-")
    assert list(changes(*options, *before, *ragged)) == ["validate_schema"]

    # The outage is no part of the earlier range's time, and each version counts while it ran.
    around = between(WEEK.outage - HOUR, WEEK.outage + 7 * HOUR, "before-")
    assert list(changes(*options, *around, *after)) == ["validate_schema"]
    hours = between(WEEK.deploy - 3 * HOUR, WEEK.deploy + HOUR)
    versions = ["--before-label", "version=1.0", "--after-label", "version=1.1"]
    assert changes(*options, *hours, *versions) == {"validate_schema": pytest.approx(15, abs=1)}
    split = ["--before-until", f"@{WEEK.deploy // SECOND}"]
    assert list(changes(*options, *hours, *split)) == ["validate_schema"]


def test_a_sides_label_takes_the_place_of_a_common_one(store):
    minute = between(WEEK.spike, WEEK.spike + MINUTE)
    sides = ["--service", "service-01", "--after-label", "service=service-13"]
    found = changes(store, *minute, *sides, "--per-second")
    assert found == {"rebuild_index": pytest.approx(1000, rel=0.15)}


def test_a_diff_that_cannot_be_made_is_refused(store, tmp_path):
    def refused(*arguments, status):
        return pybpf("diff", *arguments, status=status).stderr

    folded = save(tmp_path, "folded", "a 1\n")
    assert "--before-until" in refused(store, status=2)
    assert "is not a time" in refused(store, "--after-since", "soon", status=2)
    assert "KEY=VALUE" in refused(store, "--after-label", "version", status=2)
    assert "one of" in refused(folded, folded, "--per-second", "--absolute", status=2)
    assert "how long" in refused(folded, folded, "--per-second", status=1)
    assert "before: no samples" in refused(store, "--before-until", "2001-01-01", status=1)
