"""Who holds a lock, in `latency` and in `dump`; and deadlocks."""

import json
import os
import pty
import re
import subprocess

import pytest

from support.paths import PYBPF, TARGETS
from support.pauses import Watcher, names, ranking
from support.pybpf import pybpf
from support.pythons import Python
from support.targets import wait_until

PYTHONS = pytest.mark.pythons("debian", "3.9", "3.13", "3.14", "3.15", core=("debian", "3.15"))


def start(processes, python, scenario):
    target = processes.target(python, "locks.py", scenario)
    return target, json.loads(target.stdout.readline())


def dump(pid):
    threads = json.loads(pybpf("dump", "--json", "-p", pid).stdout)
    return {thread["os_thread_id"]: thread for thread in threads}


@PYTHONS
def test_a_convoy_names_its_holders(processes, tmp_path, python):
    target, convoys = start(processes, python, "convoy")
    watcher = Watcher(processes, tmp_path, "latency", "-p", target.pid)

    def waits(tids):
        return [w for w in watcher.pauses("wait") if w["reason"] == "lock" and w["tid"] in tids]

    wait_until(lambda: min(len(waits(tids)) for tids in convoys.values()) >= 60, "enough waits")
    causes = ranking(watcher.stop())

    for function, tids in convoys.items():
        ended = [wait for wait in waits(tids) if "unfinished" not in wait]
        named = [wait for wait in ended if wait["holder"]["tid"]]
        assert len(named) > 0.9 * len(ended)
        for wait in named:
            assert wait["holder"]["tid"] in set(tids) - {wait["tid"]}
            assert function in names(wait["holder"]["frames"])
    assert "lock held in by_with (locks.py)" in causes
    assert any(re.match(r"lock held in \S*emit ", cause) for cause in causes)


@PYTHONS
def test_dump_finds_deadlocks_and_nothing_else(processes, python):
    target, tids = start(processes, python, "deadlocks")
    threads = dump(target.pid)

    def holders(part):
        return [threads[tid]["wait"]["holder"] for tid in tids[part]]

    assert {tid for tid in threads if threads[tid]["deadlocked"]} == {*tids["two"], *tids["five"]}
    for part in "two", "five", "timed":
        assert holders(part) == tids[part][1:] + tids[part][:1]
    assert set(holders("behind")) == {tids["two"][1]}
    assert holders("handover") + holders("lent") == [None] * 3
    assert holders("import") == [None, tids["import"][0]]
    assert threads[target.pid]["wait"] == {"reason": "other", "peer": None, "holder": None}


def on_a_terminal(*arguments):
    ours, theirs = pty.openpty()
    with subprocess.Popen([PYBPF, *arguments], stdout=theirs, env={**os.environ, "NO_COLOR": "1"}):
        os.close(theirs)
        text = b""
        with open(ours, "rb", buffering=0) as terminal, pytest.raises(OSError, match="Input/out"):
            while True:
                text += terminal.read(65536)
    return text.decode()


def test_deadlocks_come_first_and_a_terminal_folds_the_rest(processes):
    target, tids = start(processes, Python("debian"), "deadlocks")
    line = (TARGETS / "locks.py").read_text().splitlines().index("        with second:") + 1
    text = pybpf("dump", "-p", target.pid).stdout
    head, _ = text.split(f"Process {target.pid}:")
    assert re.findall(r"^Deadlock of (\d) threads", head, re.M) == ["2", "5"]
    assert head.count(f"take_both (locks.py:{line})") == 7
    assert "6 more threads wait behind a deadlock" in head
    assert all(f"Thread {tid} " in text for tid in tids["behind"])

    folded = on_a_terminal("dump", "-p", str(target.pid))
    assert sum(f"Thread {tid} " in folded for tid in tids["behind"]) == 1
    assert "6 threads in all" in folded


def test_latency_and_top_point_out_a_deadlock(processes):
    target, _ = start(processes, Python("debian"), "deadlocks")
    result = pybpf("latency", "--summary", "-d", 0.3, "-p", target.pid)
    assert ranking(result.stdout)[0].startswith("deadlock, with a lock held in ")
    assert "; pid " not in result.stdout

    top = processes.start(
        PYBPF, "top", "-p", target.pid, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )
    assert any(f"process {target.pid} has a deadlock" in line for line in top.stderr)


@pytest.mark.parametrize(
    ("name", "dumps"),
    [
        ("debian", 8),
        *(pytest.param(name, 1000, marks=pytest.mark.full) for name in ("debian", "3.13", "3.15")),
    ],
)
def test_a_healthy_program_has_no_deadlock(processes, name, dumps):
    target, tids = start(processes, Python(name), "healthy")
    threads = [thread for _ in range(dumps) for thread in dump(target.pid).values()]
    assert {thread["os_thread_id"] for thread in threads} >= set(tids)
    assert any(thread["wait"] and thread["wait"]["reason"] == "lock" for thread in threads)
    assert not any(thread["deadlocked"] for thread in threads)
