"""What top says of processes and their threads."""

import json
import re

import pytest

from support.ground import on_servers
from support.paths import PYBPF
from support.pythons import Python
from support.terminal import Terminal


@pytest.fixture
def family(processes):
    return processes.target(Python("debian"), "top_family.py", "--queue", "orders")


def test_threads_and_memory_as_json(processes, family):
    top = processes.start(PYBPF, "top", "--json", "--threads", "--interval", 0.3, "-p", family.pid)

    def until(condition):
        for _, line in zip(range(100), top.stdout, strict=False):
            report = json.loads(line)
            [parent] = [row for row in report["processes"] if row["pid"] == family.pid]
            threads = {row["name"]: row for row in report["threads"] if row["pid"] == family.pid}
            assert parent["gil_percent"] <= 100
            if condition(parent, threads):
                return parent, threads
        pytest.fail(line)

    def doing(threads, name):
        return name in threads and (threads[name]["wait"], threads[name]["function"])

    _, threads = until(
        lambda _, threads: (
            doing(threads, "buyer") == ("lock", "reserve")
            and doing(threads, "spinner") == (None, "spin")
            and threads["spinner"]["cpu_percent"] > 0
        )
    )
    assert set(threads["buyer"]) == {"pid", "tid", "name", "cpu_percent", "wait", "function"}
    assert threads["buyer"]["cpu_percent"] == 0

    # What it takes in its first second is no growth.
    for _ in range(4):
        until(lambda *_: True)
    print(file=family.stdin, flush=True)
    parent, _ = until(lambda parent, _: parent["resident_growth_bytes"] > 49e6)
    assert parent["resident_growth_bytes"] < 55e6 < parent["resident_bytes"]


def test_children_are_named_after_their_parent(family, tmp_path):
    with Terminal(tmp_path, 80, 30) as terminal:
        terminal.run(PYBPF, "top", "--interval", 0.2, "-p", family.pid)
        text = terminal.wait(lambda text: "[spawn] top_family.py" in text and "[fork] top_" in text)
        assert "top_family.py --queue orders" in text
        terminal.press("T")
        terminal.wait(lambda text: text.count("├ [") == 2 and text.count("└ [") == 1)
        terminal.press("H")
        terminal.wait(lambda text: re.search(r"buyer +0\.0 lock +reserve \(top_family.py:13", text))
        terminal.press("m")
        text = terminal.wait("Threads in your code")
        assert "buyer" in text and "resource_tracker" not in text
        terminal.press("m")
        terminal.wait("resource_tracker")
        terminal.resize(160, 30)
        assert "JIT" not in terminal.wait("GILW%")
        terminal.press("Tab", "Right")
        terminal.wait("from multiprocessing.spawn import")


@on_servers("gunicorn-gthread", "uvicorn", "celery", pythons=["debian"])
def test_a_servers_hot_line_and_blocked_thread_are_two_keys_away(server, tmp_path):
    with Terminal(tmp_path) as terminal:
        terminal.run(PYBPF, "top", "--interval", 0.2, "-p", server.pid)
        terminal.wait("Quit")
        with server.under_load(clients=1, paths=["/burn_cpu?ms=200"]):
            terminal.press("m", "l")
            terminal.wait(lambda text: re.search(r"FUNCTION *\n.* burn_cpu \(faults.py:\d+", text))
        with server.under_load(clients=1, paths=["/held_lock?ms=1000"]):
            terminal.press("H")
            terminal.wait(lambda text: re.search(r" lock +held_lock \(faults.py:\d+", text))
