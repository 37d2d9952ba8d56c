"""Recordings that run beside the test."""

import os
import signal
import subprocess
from pathlib import Path

from support.paths import PYBPF
from support.pybpf import Recording
from support.targets import wait_until


def descriptors(pid):
    """What each descriptor of a process is, by number."""
    found = {}
    for link in Path(f"/proc/{pid}/fd").iterdir():
        try:
            found[link.name] = str(link.readlink())
        except FileNotFoundError:
            continue
    return found


def is_listening(pid):
    """Its loop runs, and no thread is still loading the hooks for deaths."""
    return (
        "anon_inode:[signalfd]" in descriptors(pid).values()
        and len(os.listdir(f"/proc/{pid}/task")) == 1
    )


class Recorder:
    """A `pybpf record` that is sampling by the time it has been constructed."""

    def __init__(self, processes, directory, *arguments, name="recorder.folded"):
        self.output = directory / name
        self.process = processes.start(
            PYBPF, "record", "-o", self.output, *arguments, stderr=subprocess.PIPE
        )
        wait_until(self.is_listening, "pybpf to start")

    def is_listening(self):
        assert self.process.poll() is None, self.process.stderr.read()
        return is_listening(self.process.pid)

    def wait(self, status=0):
        stdout, stderr = self.process.communicate(timeout=60)
        assert self.process.returncode == status, stderr
        return Recording(self.output.read_text(), stdout, stderr)

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        return self.wait()

    def save(self):
        """Like stop(), for a format that is not folded text. Returns the file's path."""
        self.process.send_signal(signal.SIGINT)
        _, stderr = self.process.communicate(timeout=60)
        assert self.process.returncode == 0, stderr
        return self.output
