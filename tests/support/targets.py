"""Starting the programs that the tests observe."""

import contextlib
import os
import re
import signal
import subprocess
import time
from pathlib import Path

from support.paths import TARGETS


class Processes(contextlib.ExitStack):
    def start(self, *command, **popen):
        """Starts a command in a process group of its own, with pipes to stdin and stdout."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        process = subprocess.Popen(
            [os.fspath(word) if isinstance(word, os.PathLike) else str(word) for word in command],
            start_new_session=True,
            **{**pipes, **popen},
        )
        self.enter_context(process)
        self.callback(kill_group, process.pid)
        return process

    def target(self, python, script, *arguments, **popen):
        """Starts tests/targets/SCRIPT and waits for it to print "ready"."""
        process = self.start(python, TARGETS / script, *arguments, **popen)
        assert process.stdout.readline() == "ready\n"
        return process


def kill_group(leader):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGKILL)


def peak_resident(pid):
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def wait_until(condition, what, timeout=20):
    """Returns the first true value of condition()."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.02)
    return value
