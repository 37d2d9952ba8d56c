"""A `pybpf requests` that runs beside the test."""

import json
import signal
import subprocess

from support.attach import descriptors
from support.paths import PYBPF
from support.targets import wait_until


class Report:
    def __init__(self, stdout, stderr):
        lines = [json.loads(line) for line in stdout.splitlines()]
        self.slow = [line for line in lines if line["kind"] == "request"]
        self.summaries = {line["name"]: line for line in lines if line["kind"] == "summary"}
        self.counts = {name: summary["count"] for name, summary in self.summaries.items()}
        self.stderr = stderr

    def named(self, name):
        return [request for request in self.slow if request["name"] == name]


def functions_of(part):
    return [frame["name"] for frame in part["frames"]]


class Watcher:
    """It is watching by the time it has been constructed."""

    def __init__(self, processes, directory, *arguments):
        self.output = directory / "requests.jsonl"
        self.process = processes.start(
            PYBPF, "requests", "-o", self.output, *arguments, stderr=subprocess.PIPE
        )
        wait_until(self.is_listening, "pybpf to start", timeout=60)

    def is_listening(self):
        assert self.process.poll() is None, self.process.stderr.read()
        return "anon_inode:[signalfd]" in descriptors(self.process.pid).values()

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        _, stderr = self.process.communicate(timeout=60)
        assert self.process.returncode == 0, stderr
        return Report(self.output.read_text(), stderr)
