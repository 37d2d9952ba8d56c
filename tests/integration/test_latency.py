"""pybpf latency: waits for the GIL, stalls, idleness and the ranking."""

import json
import re
import socket
import subprocess
import sys

import pytest
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace

from support.agent import labelled_samples
from support.paths import PYBPF, TARGETS
from support.pauses import Watcher, ask, during, hurry, names, ranking
from support.pybpf import pybpf
from support.pythons import Python
from support.saved import table
from support.targets import wait_until

LOOPS = ["asyncio", "uvloop"]


def start_loop(processes, python, loop, scenario):
    environment = python.environment_with("uvloop==0.24.0") if loop == "uvloop" else None
    return processes.target(python, "stalls.py", loop, scenario, env=environment)


@pytest.mark.timed
@pytest.mark.pythons(
    "debian", "3.8", "3.9", "3.12", "3.13", "3.14", "3.15", core=("debian", "3.15")
)
def test_a_wait_for_the_gil_is_whole_and_names_the_holder(processes, tmp_path, python):
    target = processes.target(python, "four_waits.py")
    hurry(target.pid)
    watcher = Watcher(processes, tmp_path, "latency", "-p", target.pid)
    wait_until(lambda: len(watcher.pauses("gil")) >= 25, "waits for the GIL")
    summary = watcher.stop()

    waits = watcher.pauses("gil")
    assert {names(wait["frames"])[0] for wait in waits} <= {"starved", "holder"}
    starved = [wait for wait in waits if wait["thread_name"] == "starved"]
    blamed = [wait for wait in starved if names(wait["holder"]["frames"])[:1] == ["holder"]]
    assert len(blamed) > 0.95 * len(starved)
    assert len({wait["holder"]["tid"] for wait in blamed} - {starved[0]["tid"]}) == 1

    # It does nothing else, and a wait is as long as a call in C, not as the switch interval.
    span = starved[-1]["time_ns"] - starved[0]["time_ns"]
    assert 0.85 < sum(wait["duration_ns"] for wait in starved[:-1]) / span <= 1
    unfinished = {
        names(p["frames"])[0]: p["reason"] for p in watcher.pauses("wait") if "unfinished" in p
    }
    assert unfinished.items() >= {("asleep", "sleep"), ("locked_out", "lock")}
    assert "GIL held in holder (four_waits.py)" in ranking(summary)


@pytest.mark.timed
def test_the_length_of_a_wait_for_the_gil(processes, tmp_path):
    """The holder sleeps in C, and the waiter then runs on without ever leaving the CPU."""
    target = processes.target(Python("3.14"), "sleeping_holder.py")
    watcher = Watcher(processes, tmp_path, "latency", "-p", target.pid)
    measured = json.loads(ask(target))
    [wait] = wait_until(lambda: during(watcher.pauses("gil"), measured), "the wait to be written")
    assert wait["duration_ns"] == pytest.approx(measured["length"], rel=0.1)
    assert names(wait["frames"])[0] == "waiter"
    assert (wait["holder"]["tid"], names(wait["holder"]["frames"])[0]) == (target.pid, "holder")


@pytest.mark.timed
@pytest.mark.parametrize(
    ("name", "loop"),
    [
        ("debian", "asyncio"),
        ("3.13", "uvloop"),
        *(
            pytest.param(*case, marks=pytest.mark.full)
            for case in [("3.9", "asyncio"), ("3.13", "asyncio"), ("3.15", "asyncio")]
        ),
        pytest.param("debian", "uvloop", marks=pytest.mark.full),
    ],
)
def test_each_stall_is_reported(processes, tmp_path, name, loop):
    target = start_loop(processes, Python(name), loop, "stalled")
    hurry(target.pid)
    watcher = Watcher(processes, tmp_path, "latency", "-p", target.pid)
    stalls = json.loads(ask(target))
    watcher.stop()

    for measured in stalls:
        [stall] = during(watcher.pauses("stall"), measured)
        assert stall["duration_ns"] == pytest.approx(measured["length"], rel=0.1)
        assert measured["function"] in names(stall["frames"])[:2]
        assert stall["state"] == ("computed" if measured["function"] == "cruncher" else "slept")
        # From 3.12 a default name is not made until it is asked for.
        spellings = (measured["task"], re.sub(r"\d+", "N", measured["task"]))
        assert stall.get("task") in (spellings if name != "3.9" else (None,))
    assert len(watcher.pauses("stall")) == len(stalls) == 5


@pytest.mark.timed
@pytest.mark.parametrize("loop", LOOPS)
def test_an_idle_loop_does_not_stall(processes, tmp_path, loop):
    target = start_loop(processes, Python("3.13"), loop, "idle")
    hurry(target.pid)
    watcher = Watcher(processes, tmp_path, "latency", "--threshold", "50ms", "-p", target.pid)
    [planted] = json.loads(ask(target))
    watcher.stop()
    assert watcher.pauses("stall") == during(watcher.pauses("stall"), planted) != []
    waited = {names(p["frames"])[0] for p in watcher.pauses() if p["reason"] != "run queue"}
    assert waited <= {"<module>", "sleeper"}


def test_a_long_stall_is_blamed_on_all_of_its_samples(processes, tmp_path):
    """The last second has over a thousand of them."""
    target = start_loop(processes, Python("debian"), "asyncio", "long")
    hurry(target.pid)
    watcher = Watcher(processes, tmp_path, "latency", "-r", 4999, "-p", target.pid)
    [measured] = json.loads(ask(target))
    watcher.stop()
    [stall] = during(watcher.pauses("stall"), measured)
    assert names(stall["frames"])[0] == "slow"


def test_a_long_threshold_samples_slowly(processes, tmp_path):
    target = processes.target(Python("debian"), "forever.py")
    saved = tmp_path / "profile.pb.gz"
    pybpf("latency", "--threshold", "7s", "-d", 0.2, "-o", saved, "-p", target.pid)
    assert table(saved)["period_ns"] == 10**9 // 99


def test_a_saved_pause_keeps_its_details_and_is_no_longer_than_the_run(processes, tmp_path):
    target = processes.target(Python("debian"), "four_waits.py")
    hurry(target.pid)
    saved, again = tmp_path / "saved.pb.gz", tmp_path / "again.pb.gz"
    pybpf("latency", "-d", 1, "-o", saved, "-p", target.pid)
    pybpf("report", saved, "-o", again)

    samples = labelled_samples(again)
    events = [labels for _, labels in samples if "pybpf.event" in labels]
    assert {"sleep", "lock", "gil"} <= {event["pybpf.event.reason"] for event in events}
    assert max(event["pybpf.duration"] for event in events) == table(saved)["duration_ns"]
    assert "holder" in {stack[0] for stack, labels in samples if "pybpf.thread" in labels}


def test_a_loop_that_never_comes_back(processes, tmp_path):
    target = start_loop(processes, Python("debian"), "asyncio", "stuck")
    watcher = Watcher(processes, tmp_path, "latency", "-d", 1.5, "-p", target.pid)
    assert ask(target) == "stuck\n"
    watcher.process.wait(60)
    stall = watcher.pauses("stall")[-1]
    assert (names(stall["frames"])[0], stall["reason"]) == ("stuck", "sleep")
    assert stall["unfinished"]


@pytest.mark.parametrize("flags", [[], ["--idle"]])
def test_idleness_is_ranked_only_when_asked_for(flags):
    command = [Python("debian"), TARGETS / "reasons.py"]
    output = pybpf("latency", *flags, "--rows", 30, "--", *command, input="\n").stdout
    causes = ranking(output)
    assert "wait (lock) in for_lock (reasons.py)" in causes
    assert any("for_work" in cause for cause in causes) == bool(flags)
    assert "ms  network; pid " in output


def get(port):
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(b"GET / HTTP/1.0\r\n\r\n")
        assert connection.makefile("rb").read().startswith(b"HTTP/1.0 200")


@pytest.mark.timed
@pytest.mark.parametrize("flags", [[], ["--exact-gc"]])
@pytest.mark.pythons("debian", "3.13", "3.15")
def test_three_planted_faults_top_the_ranking(processes, tmp_path, python, flags):
    server = processes.start(python, TARGETS / "faulty_service.py")
    port = int(server.stdout.readline())
    hurry(server.pid)
    watcher = Watcher(processes, tmp_path, "latency", *flags, "-p", server.pid)
    for _ in range(2700):
        get(port)
    wait_until(lambda: get(port) or len(watcher.pauses("gil")) >= 2, "the thread to hog the GIL")
    summary = watcher.stop()

    assert set(ranking(summary)[:3]) == {
        "blocking call (sleep) in fetch_exchange_rate (faulty_service.py)",
        "garbage collection",
        "GIL held in rebuild_index (faulty_service.py)",
    }
    assert "expire_sessions (faulty_service.py:" in summary
    assert summary.count("#\n") >= 3
    assert {bool(pause["margin_ns"]) for pause in watcher.pauses("gc")} == {not flags}


@pytest.mark.parametrize(
    ("command", "target", "line", "name"),
    [("latency", ["reasons.py"], "\n", "wait"), ("gc", ["collector.py", 300_000], "full\n", "gc")],
)
def test_pauses_go_into_a_page_and_a_trace(tmp_path, command, target, line, name):
    run = ["--", Python("debian"), TARGETS / target[0], *target[1:]]
    page, trace = tmp_path / "page.html", tmp_path / "trace"
    assert ranking(pybpf(command, "-o", page, *run, input=line).stdout)
    assert page.read_text().lower().startswith("<!doctype html>")
    pybpf(command, "-f", "perfetto", "-o", trace, *run, input=line)
    packets = Trace.FromString(trace.read_bytes()).packet
    assert name in {packet.track_descriptor.name for packet in packets}


def test_a_reader_that_leaves_ends_the_run(processes):
    target = processes.target(Python("debian"), "four_waits.py")
    watcher = processes.start(PYBPF, "latency", "--json", "-p", target.pid)
    assert json.loads(watcher.stdout.readline())["pid"] == target.pid
    watcher.stdout.close()
    assert watcher.wait(60) == 0


def test_a_full_disk_is_an_error(processes):
    target = processes.target(Python("debian"), "four_waits.py")
    result = pybpf("latency", "--json", "-o", "/dev/full", "-p", target.pid, status=1)
    assert "No space left on device" in result.stderr


def test_in_a_pid_namespace():
    script = f"{PYBPF} latency --json -- {sys.executable} {TARGETS / 'reasons.py'}"
    command = ["unshare", "--pid", "--fork", "--mount-proc", "sh", "-c", script]
    result = subprocess.run(command, input="\n", capture_output=True, text=True, check=True)
    pauses = [json.loads(line) for line in result.stdout.splitlines() if line.startswith("{")]
    pause = next(p for p in pauses if (names(p["frames"])[0], p["reason"]) == ("for_lock", "lock"))
    assert pause["pid"] == pause["tid"] < 10
