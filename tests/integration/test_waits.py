"""pybpf latency: whom a wait was for, and that one wait is one event."""

import json

import pytest

from support.pauses import Watcher, ask, names


@pytest.mark.pythons("debian", "3.13", "3.15", core=("debian",))
def test_a_network_wait_names_its_peer(processes, tmp_path, python):
    target = processes.target(python, "peers.py")
    watcher = Watcher(processes, tmp_path, "latency", "--idle", "-p", target.pid)
    waits = json.loads(ask(target, tmp_path / "socket"))
    watcher.stop()

    network = [wait for wait in watcher.pauses("wait") if wait["reason"] == "network"]
    assert {(names(wait["frames"])[0], wait["peer"]) for wait in network} == {
        (measured["function"], measured["peer"]) for measured in waits
    }
