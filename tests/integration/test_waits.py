"""pybpf latency: whom a wait was for, that one wait is one event, and which waits are idle."""

import json
import tempfile
import time
from pathlib import Path

import pytest

from support.ground import on_servers
from support.pauses import Watcher, ask, during, hurry, names, ranking
from support.pybpf import pybpf, record
from support.pythons import Python
from support.saved import folded
from support.targets import wait_until

PYTHONS = ("debian", "3.13", "3.15")


def blamed(summary):
    """The ranking, less the time for which the machine had other work."""
    return [cause for cause in ranking(summary) if cause != "wait (run queue)"]


@pytest.mark.timed
@pytest.mark.pythons(*PYTHONS, core=("debian",))
def test_a_network_wait_is_one_event_with_its_peer(processes, tmp_path, python):
    target = processes.target(python, "peers.py")
    hurry(target.pid)
    watcher = Watcher(processes, tmp_path, "latency", "-p", target.pid)
    waits = json.loads(ask(target, tmp_path / "socket"))
    watcher.stop()

    network = [wait for wait in watcher.pauses("wait") if wait["reason"] == "network"]
    assert len(network) == len(waits)
    for measured in waits:
        [wait] = during(network, measured)
        assert (names(wait["frames"])[0], wait["peer"]) == (measured["function"], measured["peer"])
        assert wait["duration_ns"] == pytest.approx(measured["length"], rel=0.1)
        assert ("wakeups" in wait) == (measured["function"] == "in_steps")


def test_dump_names_a_peer(processes):
    script = (
        "import socket\n"
        "server = socket.create_server(('127.0.0.1', 0))\n"
        "client = socket.create_connection(server.getsockname(), timeout=600)\n"
        "print(server.getsockname()[1], flush=True)\n"
        "client.recv(1)"
    )
    target = processes.start(Python("debian"), "-c", script)
    port = int(target.stdout.readline())
    wait_until(lambda: "poll" in Path(f"/proc/{target.pid}/wchan").read_text(), "the wait")
    [thread] = json.loads(pybpf("dump", "--json", "-p", target.pid).stdout)
    assert thread["wait"] == {"reason": "network", "peer": f"127.0.0.1:{port}", "holder": None}


def give(target, jobs):
    for job in jobs:
        time.sleep(0.05)
        ask(target, job)


@pytest.mark.timed
@pytest.mark.parametrize("channel", ["socket", "semaphore", "pipe"])
@pytest.mark.pythons(*PYTHONS, core=("debian",))
def test_a_worker_loop_is_idle_between_its_jobs(processes, tmp_path, python, channel):
    target = processes.target(python, "worker_loop.py", channel)
    hurry(target.pid)
    watcher = Watcher(processes, tmp_path, "latency", "-p", target.pid)
    faults = ["nap", "ask_backend", "await_lock"]
    give(target, ["quick"] * 4 + faults * 3)
    summary = watcher.stop()

    own = [cause for cause in blamed(summary) if "<module>" not in cause]
    assert sorted(cause.split(" in ")[1].split()[0] for cause in own) == sorted(faults)
    assert "Threads were idle for " in summary


def test_ignore_has_the_last_word(processes, tmp_path):
    target = processes.target(Python("debian"), "worker_loop.py", "pipe")
    watcher = Watcher(processes, tmp_path, "latency", "--ignore", "^nap$|await", "-p", target.pid)
    give(target, ["nap", "ask_backend", "await_lock"])
    watcher.stop()
    leaves = {names(pause["frames"])[0] for pause in watcher.pauses()}
    assert leaves & {"nap", "ask_backend", "await_lock"} == {"ask_backend"}
    assert "--ignore takes" in pybpf("latency", "--ignore", "(", "-p", target.pid, status=2).stderr


def test_no_idle_leaves_the_work_in_wall_time(processes):
    target = processes.target(Python("debian"), "four_waits.py")
    run = ["--mode", "offcpu", "-d", 0.5, "-p", target.pid]
    assert record(*run).stacks.under("asleep")
    stacks = record("--no-idle", *run).stacks
    assert stacks.under("locked_out")
    assert not stacks.under("asleep")


def test_no_idle_works_on_what_was_saved(processes, tmp_path):
    target = processes.target(Python("debian"), "four_waits.py")
    saved = tmp_path / "saved.pb.gz"
    pybpf("record", "--mode", "offcpu", "-d", 0.5, "-o", saved, "-p", target.pid)
    whole, working = folded(saved), folded(saved, "--no-idle")
    assert whole.under("asleep") and not working.under("asleep")
    assert working.under("locked_out") == whole.under("locked_out") != {}
    compared = pybpf("diff", "--json", "--no-idle", saved, saved)
    assert "locked_out" in compared.stdout and "asleep" not in compared.stdout
    assert "left nothing out" not in compared.stderr
    unmarked = pybpf("report", "--no-idle", "-", input="nap (a.py:1);[wait sleep] 1")
    assert "--no-idle has left nothing out" in unmarked.stderr


@pytest.mark.timed
@on_servers(core=("gunicorn-gthread", "gunicorn-gevent", "celery"), pythons=PYTHONS)
def test_a_server_ranks_its_faults_and_not_its_idleness(processes, tmp_path, server):
    idle = pybpf("latency", "-d", 2.5, "-p", server.pid).stdout
    assert blamed(idle) == []
    assert "Threads were idle for " in idle

    watcher = Watcher(processes, tmp_path, "latency", "-p", server.pid)
    query = server.fault("slow_query", ms=600)
    for fault in "plain_sleep", "held_lock":
        server.fault(fault, ms=600)
    top = blamed(watcher.stop())[:3]
    if server.kind.startswith(("uvicorn", "aiohttp", "tornado")):
        assert any("hold_lock" in cause for cause in top)
    elif server.kind != "gunicorn-gevent":
        for function in "query", "plain_sleep", "hold_lock":
            assert any(function in cause for cause in top), top
        [wait] = [w for w in watcher.pauses("wait") if w["duration_ns"] > 3e8 and "peer" in w]
        port = server.backends.environment["GROUND_DATABASE_PORT"]
        assert wait["peer"] == f"127.0.0.1:{port}"
        assert 0.9 * 6e8 < wait["duration_ns"] <= query.duration_ns


@pytest.mark.timed
@on_servers("gunicorn-gevent", pythons=PYTHONS, workers=1)
def test_a_blocked_hub_is_a_stall(processes, tmp_path, server):
    watcher = Watcher(processes, tmp_path, "latency", "--threshold", "200ms", "-p", server.pid)
    for fault in "blocking_sleep", "plain_sleep", "burn_cpu":
        server.fault(fault, ms=400)
    watcher.stop()
    slept, computed = watcher.pauses("stall")
    assert (slept["state"], names(slept["frames"])[0]) == ("slept", "blocking_sleep")
    assert (computed["state"], "burn_cpu" in names(computed["frames"])) == ("computed", True)


@pytest.mark.timed
@on_servers("gunicorn-gevent", pythons=PYTHONS, workers=1)
def test_a_parked_greenlet_gets_its_wall_time(server):
    with server.under_load(paths=["/plain_sleep?ms=500"], clients=1):
        stacks = record("--mode", "wall", "--async", "-r", 100, "-d", 3, "-p", server.pid).stacks
    parked = stacks.under("plain_sleep").where(lambda stack: stack[-1] == "[wait sleep]")
    assert 100 < sum(parked.values()) < 330


@pytest.fixture
def cgroup():
    root = Path("/sys/fs/cgroup")
    unified = root / "unified" if (root / "unified").is_dir() else root
    group = Path(tempfile.mkdtemp(prefix="pybpf-", dir=unified))
    yield group
    wait_until(lambda: not (group / "cgroup.procs").read_text(), "the cgroup to empty")
    group.rmdir()


def test_a_frozen_cgroup_is_told_from_other_waits(cgroup, processes, tmp_path):
    target = processes.start(Python("debian"), "-c", "print(flush=True)\nwhile True: pass")
    target.stdout.readline()
    watcher = Watcher(processes, tmp_path, "latency", "-p", target.pid)
    (cgroup / "cgroup.procs").write_text(str(target.pid))
    (cgroup / "cgroup.freeze").write_text("1")
    wait_until(lambda: "frozen 1" in (cgroup / "cgroup.events").read_text(), "it to freeze")
    [thread] = json.loads(pybpf("dump", "--json", "-p", target.pid).stdout)
    assert thread["wait"]["reason"] == "frozen"
    (cgroup / "cgroup.freeze").write_text("0")
    wait_until(
        lambda: "frozen" in {wait["reason"] for wait in watcher.pauses("wait")}, "a frozen wait"
    )
