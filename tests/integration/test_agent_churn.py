"""The agent stays the same size, however many interpreters come and go."""

import json
import os
import re
import signal
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from support.agent import Agent
from support.paths import SANITIZED, TARGETS
from support.pythons import Python

DEBIAN = Python("debian")
KEYED_MAPS = {1: "hash", 5: "percpu_hash", 9: "lru_hash", 10: "lru_percpu_hash"}


def map_entries(pid):
    """By name, in each map that the process holds and that can grow."""
    maps = set()
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        fields = dict(re.findall(r"^(map_\w+):\s*(\d+)$", path.read_text(), re.MULTILINE))
        if int(fields.get("map_type", 0)) in KEYED_MAPS:
            maps.add(fields["map_id"])
    assert maps

    def ask(verb, number):
        return json.loads(subprocess.check_output(["bpftool", "-j", "map", verb, "id", number]))

    return Counter({ask("show", number)["name"]: len(ask("dump", number)) for number in maps})


def footprint(agent, pid):
    agent.wait_for_windows(2)
    status = Path(f"/proc/{pid}/status").read_text()
    entries = map_entries(pid)
    print(entries)
    held = {"descriptors": len(os.listdir(f"/proc/{pid}/fd")), "map entries": entries.total()}
    # ASan keeps what is freed in quarantine.
    if not SANITIZED:
        held["resident kB"] = int(re.search(r"VmRSS:\s*(\d+)", status)[1])
        held["kernel bytes"] = agent.metrics()["pybpf_kernel_memory_bytes"]
    return held


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("count", [2000, pytest.param(50_000, marks=pytest.mark.full)])
def test_short_lived_interpreters_leave_nothing_behind(count, processes, tmp_path):
    wrapper = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]
    flags = ["-r", 997, "--interval", 0.5, "--listen", 0]
    agent = Agent(processes, tmp_path, *flags, wrapper=wrapper)
    pid = int(Path(f"/proc/{agent.process.pid}/task/{agent.process.pid}/children").read_text())
    python = ["nsenter", "--target", pid, "--pid", DEBIAN]
    parent = processes.start(*python, "-I", "-S", TARGETS / "short_lived.py")

    def footprint_after(more):
        print(more, file=parent.stdin, flush=True)
        assert parent.stdout.readline() == "done\n"
        return footprint(agent, pid)

    early, late = footprint_after(count // 10), footprint_after(count - count // 10)
    print(early, late)
    assert all(late[what] <= 1.1 * early[what] for what in early), (early, late)

    newcomer = "import burn\ndef newcomer(): burn.spin(0.05)\nnewcomer()"
    assert processes.start(*python, "-S", "-c", newcomer, cwd=TARGETS).wait() == 0
    os.kill(pid, signal.SIGTERM)
    assert agent.process.wait(20) == 0, agent.log

    windows = agent.windows()
    assert sum(window.under("newcomer") for window in windows) > 0.8 * 0.05 * 997
    names = {frame[0] for window in windows for stack, _ in window.samples for frame in stack}
    jobs = [int(name[4:]) for name in names if name.startswith("job_")]
    print(len(jobs), agent.log)
    # Each runs for about one period, so most are sampled, in the last tenth as in any other.
    latest = [job for job in jobs if job >= 0.9 * count]
    assert len(latest) > 0.5 * count / 10
    assert sum(job % 10 == 0 for job in latest) > 0.5 * count / 100
