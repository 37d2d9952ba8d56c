"""pybpf gc, and [gc] in samples, against what the target measures and keeps."""

import json
import re
import signal

import pytest

from support.attach import Recorder
from support.paths import TARGETS
from support.pauses import Watcher, ask, during, hurry, names, ranking
from support.pybpf import function, pybpf, record
from support.pythons import Python
from support.targets import wait_until

LARGE = 600_000
FIELDS = (
    *("gen", "iid", "ts_start", "ts_stop", "collections", "collected", "uncollectable"),
    *("candidates", "heap_size", "duration"),
)


def do(target, what):
    hurry(target.pid)
    return json.loads(ask(target, what))


def assert_reported(pauses, measured):
    [pause] = during(pauses, measured)
    assert pause["duration_ns"] == pytest.approx(measured["length"], rel=0.1)
    assert (pause["tid"], pause["generation"], pause["interpreter"]) == (measured["tid"], 2, 0)
    assert names(pause["frames"])[0] == "tidy_up"
    return pause


@pytest.mark.timed
@pytest.mark.pythons(core=("debian", "3.9", "3.15"))
def test_every_full_collection_is_reported(processes, tmp_path, python):
    target = processes.target(python, "collector.py", LARGE)
    watcher = Watcher(processes, tmp_path, "gc", "-p", target.pid)
    measured = do(target, "full") + do(target, "forked")
    wait_until(lambda: during(watcher.pauses(), measured[-1]), "the pauses to be written")
    summary = watcher.stop()

    pauses = [assert_reported(watcher.pauses(), each) for each in measured]
    assert ["tidy_up_late" in names(p["frames"]) for p in pauses] == [0, 0, 0, 1, 1, 0]
    assert pauses[-1]["pid"] != target.pid
    assert ranking(summary)[0] == "garbage collection in tidy_up (collector.py)"
    assert re.search(r"\d+ collections took .*%.*\n\d+ took 1.00ms or more: p50 .* p99", summary)


@pytest.mark.timed
@pytest.mark.pythons(core=("debian", "3.14t", "3.15"))
def test_latency_times_collections_from_samples(processes, tmp_path, python):
    """Without a GIL to go by, it needs a watchpoint after all."""
    target = processes.target(python, "collector.py", 3 * LARGE)
    watcher = Watcher(processes, tmp_path, "latency", "-p", target.pid)
    measured = do(target, "full") + do(target, "last_words")
    # The last is written although its thread has not run since.
    wait_until(lambda: during(watcher.pauses("gc"), measured[-1]), "the pauses to be written")
    watcher.stop()

    pauses = [assert_reported(watcher.pauses("gc"), each) for each in measured]
    assert len(watcher.pauses("gc")) == len(measured)
    assert pauses[-1]["collected"] == measured[-1]["collected"] > 0
    assert {round(p["margin_ns"] / 1e6) for p in pauses} == {0 if "t" in python.name else 3}


@pytest.mark.timed
@pytest.mark.pythons("debian", "3.13", "3.15", core=("debian",))
def test_many_short_collections_are_not_taken_for_a_long_one(processes, tmp_path, python):
    target = processes.target(python, "collector.py", 1000)
    watcher = Watcher(processes, tmp_path, "latency", "--threshold", "50ms", "-p", target.pid)
    do(target, "bursts")
    long = do(target, "long")
    watcher.stop()
    assert watcher.pauses("gc") == during(watcher.pauses("gc"), long) != []


@pytest.mark.timed
@pytest.mark.pythons("debian", "3.13", "3.15", core=("debian", "3.15"))
def test_a_bystander_is_not_blamed_for_a_collection(processes, tmp_path, python):
    target = processes.target(python, "collector.py", 1000)
    watcher = Watcher(processes, tmp_path, "latency", "-p", target.pid)
    measured = do(target, "finalizers") + do(target, "finalizers")
    watcher.stop()
    pauses = watcher.pauses("gc")
    assert {(p["tid"], names(p["frames"])[0]) for p in pauses} == {(target.pid, "tidy_up")}
    assert [len(during(pauses, each)) for each in measured[-12:]] == [1] * 12


@pytest.mark.timed
@pytest.mark.pythons("3.9", "debian", "3.15")
def test_a_command_is_watched_from_its_start(tmp_path, python):
    output = tmp_path / "pauses.jsonl"
    command = [python, TARGETS / "collector.py", LARGE]
    result = pybpf("gc", "-o", output, "--", *command, input="full\n")
    pauses = [json.loads(line) for line in output.read_text().splitlines()]
    for measured in json.loads(result.stdout.splitlines()[1]):
        assert_reported(pauses, measured)
    assert any("<module>" in names(p["frames"]) and p["generation"] == 2 for p in pauses)


@pytest.mark.timed
def test_more_processes_than_a_cpu_has_watchpoints(processes, tmp_path):
    targets = [processes.target(Python("3.13"), "collector.py", LARGE) for _ in range(5)]
    watcher = Watcher(processes, tmp_path, "gc", *(f"-p{target.pid}" for target in targets))
    measured = [each for target in targets for each in do(target, "full")]
    watcher.stop()
    for each in measured:
        assert_reported(watcher.pauses(), each)


def test_no_watchpoint_is_set_while_another_process_runs(processes, tmp_path):
    target, *others = (processes.target(Python("debian"), "collector.py", 1000) for _ in "abc")
    free = do(others[0], "take_all_watchpoints")
    others[0].communicate()
    Watcher(processes, tmp_path, "gc", "-p", target.pid)
    assert do(others[1], "take_all_watchpoints") == free > do(target, "take_all_watchpoints")


@pytest.mark.timed
def test_a_thread_that_waits_out_a_collection_brings_no_watchpoint(processes, tmp_path):
    target, other = (processes.target(Python("3.13"), "collector.py", LARGE) for _ in "ab")
    watcher = Watcher(processes, tmp_path, "latency", "-p", target.pid)
    do(target, "beside_a_waiter")
    do(target, "nap")
    wait_until(lambda: watcher.pauses("gc"), "a collection, which shows that they are followed")
    assert do(target, "take_all_watchpoints") == do(other, "take_all_watchpoints")


@pytest.mark.timed
def test_a_target_that_switches_often_is_watched_on_the_cpus(processes, tmp_path):
    """Until a bystander writes there: Debian's python3 is not position-independent."""
    target, bystander = (processes.target(Python("debian"), "collector.py", LARGE) for _ in "ab")
    watcher = Watcher(processes, tmp_path, "gc", "--verbose", "-p", target.pid)
    do(target, "chatter")
    assert any("on every CPU" in line for line in watcher.process.stderr)
    measured = do(target, "full")
    do(bystander, "many_collections")
    do(bystander, "full")
    assert any("watching threads instead" in line for line in watcher.process.stderr)
    measured += do(target, "full")
    watcher.stop()
    assert {pause["pid"] for pause in watcher.pauses()} == {target.pid}
    for each in measured:
        assert_reported(watcher.pauses(), each)


@pytest.mark.pythons("3.15", "3.13")
def test_a_pause_names_its_interpreter(processes, tmp_path, python):
    target = processes.target(python, "collector.py", 1000)
    other = do(target, "subinterpreter")
    watcher = Watcher(processes, tmp_path, "gc", "-p", target.pid)
    do(target, "collect_in_subinterpreter")
    watcher.stop()
    [pause] = [p for p in watcher.pauses() if "inside" in names(p["frames"])]
    assert (pause["interpreter"], pause["generation"]) == (other, 2)


@pytest.mark.pythons("debian", "3.8", "3.13", "3.14t", "3.15")
def test_samples_inside_a_collection_are_marked(python):
    command = [python, TARGETS / "collector.py", LARGE]
    stacks = record("--", *command, input="full\nfull\nfull\n").stacks.under("tidy_up")
    assert stacks.share(lambda stack: stack[-1] == "[gc]") > (0.5 if "t" in python.name else 0.95)


@pytest.mark.pythons("debian", "3.9", "3.14", "3.15", core=("debian", "3.15"))
def test_only_the_collecting_thread_is_marked(processes, tmp_path, python):
    target = processes.target(python, "collector.py", 1000)
    output = tmp_path / "profile.folded"
    watcher = Recorder(processes, tmp_path, "-p", target.pid)
    for _ in range(3):
        do(target, "finalizers")
    guessing = watcher.stop().stacks.under("bystander")
    # It takes a moment to find out that a guess will not do.
    assert guessing.share(lambda stack: "[gc]" in stack) < 0.2

    command = [python, TARGETS / "collector.py", 1000]
    pybpf("gc", "-r", 499, "-o", output, "--", *command, input="nap\nfinalizers\n")
    stacks = type(guessing).parse(output.read_text())
    assert stacks.under("bystander").share(lambda stack: "[gc]" in stack) == 0
    callers = {tuple(map(function, s))[-4:-2] for s in stacks.under("burn")}
    assert callers == {("tidy_up", "[gc]")}


def stats(*arguments, **run):
    lines = pybpf("gc", "--stats", "--json", *arguments, **run).stdout.splitlines()
    return [json.loads(line) for line in lines]


def test_statistics_equal_cpythons_own_reading(processes):
    python = Python("3.15")
    target = processes.target(python, "collector.py", 50_000)
    other = do(target, "subinterpreter")
    do(target, "statistics")
    for flags, interpreters in ([], {0}), (["--all-interpreters"], {0, other}):
        theirs = python.output(
            "import json, _remote_debugging as remote\n"
            f"records = remote.get_gc_stats({target.pid}, all_interpreters={bool(flags)})\n"
            f"print(json.dumps([{{f: getattr(r, f) for f in {FIELDS}}} for r in records]))"
        )
        [ours] = stats(*flags, "-p", target.pid)
        assert ours == [{"pid": target.pid, **record} for record in json.loads(theirs)]
        assert {record["iid"] for record in ours if record["collections"]} == interpreters


@pytest.mark.pythons(core=("debian", "3.15"))
def test_totals_equal_those_of_the_gc_module(processes, python):
    target = processes.target(python, "collector.py", 50_000)
    expected = do(target, "statistics")
    [records] = stats("-p", target.pid)
    table = pybpf("gc", "--stats", "-p", target.pid).stdout
    for generation, totals in enumerate(expected):
        own = (record for record in records if record["gen"] == generation)
        latest = max(own, key=lambda record: record["collections"])
        assert {key: latest[key] for key in totals} == totals
        assert re.search(rf"^ +0 +{generation} +{totals['collections']} ", table, re.M)


@pytest.mark.timed
def test_no_reading_is_torn(processes):
    target = processes.target(Python("3.15"), "collector.py", 50_000)
    ask(target, "without_pause")
    readings = stats("--count", 10_000, "-p", target.pid)
    assert len(readings) == 10_000

    latest = set()
    for records in readings:
        ring = sorted((r for r in records if r["gen"] == 0), key=lambda r: r["collections"])
        latest.add(ring[-1]["collections"])
        for before, after in zip(ring, ring[1:], strict=False):
            assert after["collections"] == before["collections"] + 1
            assert before["ts_stop"] <= after["ts_start"] < after["ts_stop"]
            spent = (after["ts_stop"] - after["ts_start"]) / 1e9
            assert abs(after["duration"] - before["duration"] - spent) < 1e-9
    assert len(latest) > 20, "the target hardly ran"


def test_statistics_of_another_size_are_refused(processes):
    target = processes.target(Python("3.15"), "collector.py", 1000)
    actual, known = do(target, "grow_statistics")
    result = pybpf("gc", "--stats", "--json", "-p", target.pid, status=1)
    assert f"are {actual} bytes long, and this pybpf expects {known}" in result.stderr
    assert not result.stdout


def test_without_a_free_watchpoint_the_rest_goes_on(processes, tmp_path):
    target = processes.target(Python("debian"), "collector.py", LARGE)
    assert do(target, "take_all_watchpoints") > 0
    watcher = Watcher(processes, tmp_path, "latency", "--exact-gc", "-p", target.pid)
    do(target, "full")
    do(target, "nap")
    assert watcher.stop().count("cannot set a hardware watchpoint: none is free") == 1
    assert not watcher.pauses("gc")
    assert any(names(pause["frames"])[0] == "nap" for pause in watcher.pauses("wait"))


@pytest.mark.parametrize("consumer", [signal.SIGCONT, signal.SIGSTOP], ids=["running", "stopped"])
def test_frequent_collections_are_bounded_and_counted(processes, tmp_path, consumer):
    target = processes.target(Python("debian"), "collector.py", 1000)
    watcher = Watcher(processes, tmp_path, "gc", "--threshold", "0.000001ms", "-p", target.pid)
    watcher.process.send_signal(consumer)
    collections = do(target, "many_collections")
    watcher.process.send_signal(signal.SIGCONT)
    summary = watcher.stop()
    left_out = int(re.search(r"(\d+) pauses were left out", summary)[1])
    assert len(watcher.pauses()) + left_out == pytest.approx(collections, abs=5)
    assert int(re.search(r"(\d+) collections took", summary)[1]) == pytest.approx(
        collections, abs=5
    )


@pytest.mark.parametrize(
    "arguments",
    [
        ["--threshold", "soon", "-p", 1],
        ["--stats", "--", "true"],
        ["--count", 3, "-p", 1],
        ["--json", "-f", "html", "-p", 1],
        [],
    ],
)
def test_wrong_usage(arguments):
    assert "pybpf gc: " in pybpf("gc", *arguments, status=2).stderr
