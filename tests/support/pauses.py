"""Runs of `pybpf latency` and `pybpf gc` beside the test."""

import json
import os
import re
import signal
import subprocess

from support.attach import descriptors
from support.paths import PYBPF
from support.targets import wait_until


class Watcher:
    """It is watching by the time it has been constructed, and writes its pauses as JSON."""

    def __init__(self, processes, directory, command, *arguments):
        self.output = directory / f"{command}.jsonl"
        self.process = processes.start(
            PYBPF, command, "--json", "-o", self.output, *arguments, stderr=subprocess.PIPE
        )
        wait_until(self.is_listening, "pybpf to start")

    def is_listening(self):
        assert self.process.poll() is None, self.process.stderr.read()
        return "anon_inode:[signalfd]" in descriptors(self.process.pid).values()

    def pauses(self, kind=None):
        """Those that have been written so far."""
        whole, _, _ = self.output.read_text().rpartition("\n")
        return [p for p in map(json.loads, whole.splitlines()) if kind in (None, p["kind"])]

    def stop(self):
        """Returns stderr, which has the summary."""
        self.process.send_signal(signal.SIGINT)
        _, stderr = self.process.communicate(timeout=60)
        assert self.process.returncode == 0, stderr
        return stderr


def ask(target, line=""):
    """Gives a target a line, and returns its answer."""
    print(line, file=target.stdin, flush=True)
    return target.stdout.readline()


def hurry(pid):
    """Keeps the machine's other work out of a process's pauses."""
    for thread in os.listdir(f"/proc/{pid}/task"):
        os.setpriority(os.PRIO_PROCESS, int(thread), -20)


def names(frames):
    return [frame["name"] for frame in frames]


def during(pauses, measured):
    """The pauses that take in the middle of what a target has measured."""
    middle = measured["start"] + measured["length"] // 2
    return [p for p in pauses if 0 <= middle - p["time_ns"] <= p["duration_ns"]]


def ranking(summary):
    """The titles of the causes, in order."""
    return re.findall(r"^ ?\d+\. \S+  (.*)$", summary, re.M)
