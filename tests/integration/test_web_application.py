"""A multi-process web application under load, seen by pybpf, py-spy and `go tool pprof`."""

import re
import subprocess
from collections import Counter

import pytest

from support.paths import CACHE
from support.pauses import hurry
from support.pybpf import Folded, pybpf
from support.web import WebServer

SECONDS = 6


def own_shares(stacks):
    """Of the time in Flask. py-spy goes by the wall clock, so it also sees gunicorn's waits."""
    stacks = stacks.functions().where(lambda stack: "wsgi_app" in " ".join(stack))
    shares = Counter()
    for stack, count in stacks.items():
        shares[stack[-1].rpartition(".")[2]] += count / stacks.total()
    return shares


@pytest.mark.timed
@pytest.mark.pythons("debian", "3.12", "3.13", "3.14")
def test_the_hottest_functions_agree_with_py_spy(python, processes, tmp_path):
    server = WebServer(processes, python)
    for worker in server.workers:
        hurry(worker)
    ours, theirs = tmp_path / "ours.pb.gz", tmp_path / "theirs.folded"
    # py-spy also counts a worker that waits for a CPU, so only one may be busy at a time.
    with server.under_load(clients=1):
        py_spy = [CACHE / "venv/bin/py-spy", "record", "--subprocesses", "-r", 149, "-f", "raw"]
        peer = processes.start(*py_spy, "-d", SECONDS, "-o", theirs, "-p", server.pid)
        pybpf("record", "-r", 997, "-d", SECONDS, "-o", ours, "-p", server.pid)
        peer.communicate(timeout=60)

    stacks = Folded.parse(pybpf("report", "--processes", "-f", "folded", ours).stdout)
    serving = {stack[0] for stack in stacks.under("edit_distance")}
    assert serving == {f"[process {pid}]" for pid in server.workers}

    mine, peers = own_shares(stacks), own_shares(Folded.parse(theirs.read_text()))
    assert mine.most_common(1)[0][0] == peers.most_common(1)[0][0] == "edit_distance"
    for name, _ in mine.most_common(5) + peers.most_common(5):
        assert mine[name] == pytest.approx(peers[name], abs=0.1), name
    assert {name for name, _ in mine.most_common(2)} <= {name for name, _ in peers.most_common(5)}

    pprof = subprocess.check_output(["go", "tool", "pprof", "-top", ours], text=True)
    assert re.search(r"flat%.*\n.* edit_distance\n", pprof), pprof
