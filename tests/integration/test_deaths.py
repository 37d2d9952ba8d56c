"""Processes that a signal or the OOM killer ends, and those that only exit."""

import json
import os
import re
import signal
import socket
import subprocess
import uuid
from pathlib import Path

import pytest

from support.agent import Agent
from support.ground import on_servers
from support.paths import PYBPF, TARGETS
from support.pauses import Watcher, ask, names
from support.pybpf import pybpf
from support.pythons import Python
from support.targets import wait_until

PYTHONS = pytest.mark.pythons("debian", "3.9", "3.13", "3.15", core=("debian",))
ROUNDS = pytest.mark.parametrize("rounds", [2, pytest.param(20, marks=pytest.mark.full)])

# What dying.py is told: the signal, its sender, and the function that is to blame.
DEATHS = {
    "segfault": ("SIGSEGV", None, "segfault"),
    "segfault_with_faulthandler": ("SIGSEGV", None, "segfault"),
    "segfault_in_thread": ("SIGSEGV", None, "segfault"),
    "abort": ("SIGABRT", "itself", "abort"),
    "hang SIGKILL": ("SIGKILL", "parent", "hang"),
    "hang SIGUSR1": ("SIGUSR1", "parent", "hang"),
    "hang_and_fail_on_abort SIGABRT": ("SIGABRT", "parent", "hang"),
}


def deaths_by_pid(watcher):
    return {death["pid"]: death for death in watcher.pauses("death")}


def place(death):
    return [(frame["name"], frame["line"]) for frame in death["frames"]]


@PYTHONS
@ROUNDS
def test_a_death_has_its_cause_and_its_line(processes, tmp_path, python, rounds):
    parent = processes.target(python, "dying.py")
    children, deaths = [], {}
    # More deaths than this in one run would be a crash loop.
    for batch in range(0, rounds, 10):
        watcher = Watcher(processes, tmp_path, "latency", "-p", parent.pid)
        orders = list(DEATHS) * min(rounds - batch, 10)
        children += [(order, json.loads(ask(parent, order))) for order in orders]
        assert f"{len(orders)} processes died" in watcher.stop()
        deaths |= deaths_by_pid(watcher)

    for order, child in children:
        name, sender, function = DEATHS[order]
        death = deaths[child["pid"]]
        assert (death["signal"], death["oom"], death["duration_ns"]) == (name, False, 0)
        senders = {None: None, "itself": child["pid"], "parent": parent.pid}
        assert (death["sender"] and death["sender"]["pid"]) == senders[sender]
        assert place(death)[0] == (function, child["line"])
        assert 30e6 < death["resident_bytes"] < 100e6
        leaves = [names(thread["frames"])[0] for thread in death["threads"]]
        assert (leaves[0], leaves.count("bystander")) == (function, 2)


def test_an_ordinary_end_is_no_death(processes, tmp_path):
    parent = processes.target(Python("debian"), "dying.py")
    watcher = Watcher(processes, tmp_path, "latency", "-p", parent.pid)
    for order in "fail", "hang SIGTERM", "hang SIGHUP", "hang_and_finish_on_abort SIGABRT":
        ask(parent, order)
    killed = json.loads(ask(parent, "hang SIGKILL"))
    watcher.stop()
    assert set(deaths_by_pid(watcher)) == {killed["pid"]}


@pytest.fixture
def small_cgroup():
    """A memory cgroup of 40 MB without swap, in whichever hierarchy has that controller."""
    old = Path("/sys/fs/cgroup/memory")
    limits = {"memory.max": "40M", "memory.swap.max": "0"}
    if old.is_dir():
        limits = {"memory.limit_in_bytes": "40M", "memory.swappiness": "0"}
    cgroup = (old if old.is_dir() else old.parent) / f"pybpf-test-{uuid.uuid4().hex}"
    cgroup.mkdir()
    try:
        for name, value in limits.items():
            (cgroup / name).write_text(value)
        yield cgroup
    finally:
        wait_until(lambda: not (cgroup / "cgroup.procs").read_text(), "the cgroup to empty")
        cgroup.rmdir()


@PYTHONS
@ROUNDS
def test_a_kill_for_memory(small_cgroup, processes, tmp_path, python, rounds):
    parent = processes.target(python, "dying.py")
    watcher = Watcher(processes, tmp_path, "latency", "-p", parent.pid)
    children = [json.loads(ask(parent, f"hoard {small_cgroup}")) for _ in range(rounds)]
    watcher.stop()

    deaths = [deaths_by_pid(watcher)[child["pid"]] for child in children]
    assert {(d["signal"], d["oom"], d["sender"]) for d in deaths} == {("SIGKILL", True, None)}
    assert min(death["resident_bytes"] for death in deaths) > 60e6
    assert sum(("hoard", children[0]["line"]) in place(d) for d in deaths) >= rounds - 1


@on_servers("gunicorn-sync", workers=1, options=("--timeout", "2"))
def test_a_worker_that_gunicorn_times_out(processes, tmp_path, server):
    [worker] = server.workers
    watcher = Watcher(processes, tmp_path, "requests", "-p", server.pid)
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(b"GET /plain_sleep?ms=60000 HTTP/1.0\r\n\r\n")
        death = wait_until(lambda: deaths_by_pid(watcher).get(worker), "the worker to die")
    assert (death["signal"], death["sender"]["pid"]) == ("SIGABRT", server.pid)
    assert names(death["frames"])[0] == "plain_sleep"


def hang_in_a_request(server):
    """Returns the connection, once the worker says that it sleeps there."""
    [worker] = server.workers
    connection = socket.create_connection(("127.0.0.1", server.port))
    connection.sendall(b"GET /plain_sleep?ms=60000 HTTP/1.0\r\n\r\n")
    wait_until(lambda: "plain_sleep" in pybpf("dump", "-p", worker).stdout, "the request")
    return connection


@on_servers(
    "gunicorn-gthread", "gunicorn-sync", "uwsgi", core=(), pythons=["debian", "3.13"], workers=1
)
def test_the_agent_keeps_the_request_of_a_death(processes, tmp_path, server):
    [worker] = server.workers
    agent = Agent(processes, tmp_path, "--requests", "--interval", 0.3, "-p", server.pid)
    with server.under_load(clients=1, paths=["/burn_cpu?ms=50"]):
        wait_until(lambda: any(w.under("[request GET /burn_cpu]") for w in agent.windows()), "one")
    with hang_in_a_request(server):
        os.kill(worker, signal.SIGKILL)
        agent.wait_to_say("during the request GET /plain_sleep")
    agent.stop()
    listed = pybpf("report", tmp_path).stdout.partition("DEATHS")[2]
    assert re.search(
        rf"pid {worker}: .* during the request GET /plain_sleep\n +plain_sleep", listed
    )


@pytest.mark.parametrize("command", [["record", "-f", "folded"], ["top", "--batch"]])
@on_servers("gunicorn-gthread", core=(), pythons=["debian"], workers=1)
def test_an_abort_names_the_request_of_another_thread(processes, server, command):
    """The main thread handles the signal, and takes the stacks of the rest."""
    [worker] = server.workers
    watcher = processes.start(PYBPF, *command, "--requests", "-p", worker, stderr=subprocess.PIPE)
    server.load(20, clients=1, paths=["/burn_cpu?ms=100"])
    with hang_in_a_request(server):
        os.kill(worker, signal.SIGABRT)
        status = Path(f"/proc/{worker}/status")
        wait_until(lambda: re.search(r"ShdPnd:\s+0+\n", status.read_text()), "its delivery")
        os.kill(worker, signal.SIGKILL)
        told = watcher.communicate(timeout=20)[1]
    assert re.search(r"killed by SIGABRT .* request GET /plain_sleep\n +plain_sleep", told), told


def test_a_crash_loop_is_bounded_and_counted():
    loop = "import os\nfor _ in range(300): os.wait() if os.fork() else os.kill(os.getpid(), 9)"
    result = pybpf("latency", "--json", "--", Python("debian"), "-c", loop)
    left_out = re.search(r"(\d+) more deaths were left out", result.stderr)
    assert int(left_out[1]) + result.stdout.count('"kind":"death"') == 300


@pytest.mark.parametrize("command", [["record", "-o", os.devnull, "-f", "folded"], ["latency"]])
def test_a_death_is_told_to_a_person(command):
    run = ["--", Python("debian"), TARGETS / "dying.py"]
    result = pybpf(*command, *run, input="segfault\n")
    line = json.loads(re.search(r'^{"pid.*', result.stdout, re.M)[0])["line"]
    told = result.stdout + result.stderr
    assert re.search(rf"killed by SIGSEGV, with .*\n +segfault \(dying.py:{line}\)", told)
    assert re.search(r"and 1 more were in\n +bystander", told)


def test_top_tells_of_a_death_in_closing():
    crash = [Python("debian"), "-c", "import os\nos.kill(os.getpid(), 9)"]
    result = pybpf("top", "--", *crash, status=128 + signal.SIGKILL)
    assert "killed by SIGKILL from itself" in result.stderr


def test_the_agent_keeps_logs_and_counts_a_death(processes, tmp_path):
    environment = {**os.environ, "OTEL_SERVICE_NAME": "fragile"}
    parent = processes.target(Python("debian"), "dying.py", env=environment)
    flags = ["--interval", "1s", "--listen", "127.0.0.1:0", "-p", parent.pid]
    agent = Agent(processes, tmp_path, *flags)
    child = json.loads(ask(parent, "segfault"))
    place = f"segfault (dying.py:{child['line']})"
    agent.wait_to_say(f"process {child['pid']} of fragile was killed by SIGSEGV")
    assert place in agent.log
    assert agent.metrics()['pybpf_service_deaths_total{service="fragile",cause="SIGSEGV"}'] == 1
    agent.stop()

    _, listed = pybpf("report", tmp_path).stdout.split("DEATHS")
    assert f"fragile, pid {child['pid']}: killed by SIGSEGV" in listed
    assert place in listed
    last_seconds = re.search("its last seconds: (.*)", listed)[1].split()
    assert place in pybpf("report", *last_seconds, tmp_path).stdout
