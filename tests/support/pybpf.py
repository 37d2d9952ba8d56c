"""Running pybpf, and reading its folded stacks."""

import os
import re
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

from support.paths import PYBPF


def pybpf(*arguments, status=0, **run):
    words = [os.fspath(a) if isinstance(a, os.PathLike) else str(a) for a in arguments]
    options = {"capture_output": True, "text": True, "timeout": 120, **run}
    result = subprocess.run([PYBPF, *words], **options)
    assert result.returncode == status, result.stderr
    return result


def function(frame):
    """The name in a folded frame, without its file, line or suffix."""
    return re.sub(r"( \([^()]*\))?(_\[[jik]\])?$", "", frame)


class Folded(Counter):
    """Counts by stack, which is a tuple of frames, root first."""

    @classmethod
    def parse(cls, text):
        stacks = cls()
        for line in text.splitlines():
            stack, count = line.rsplit(" ", 1)
            stacks[tuple(stack.split(";"))] += int(count)
        return stacks

    def functions(self):
        """The same, with each frame reduced to its name."""
        stacks = Folded()
        for stack, count in self.items():
            stacks[tuple(map(function, stack))] += count
        return stacks

    def where(self, condition):
        return Folded({stack: count for stack, count in self.items() if condition(stack)})

    def under(self, name):
        """The stacks that have a function of this name."""
        return self.where(lambda stack: name in map(function, stack))

    def share(self, condition):
        assert self.total() > 0, "no samples"
        return self.where(condition).total() / self.total()


class Recording:
    def __init__(self, folded, stdout, stderr):
        self.stacks = Folded.parse(folded)
        self.stdout = stdout
        self.stderr = stderr

    @property
    def taken(self):
        return int(re.search(r"(\d+) samples? taken", self.stderr)[1])

    def counted(self, reason):
        """The number that the closing line gives for a reason."""
        found = re.search(rf"(\d+) [a-z ]*{reason}", self.stderr.splitlines()[-1])
        return int(found[1]) if found else 0


def record(*arguments, **run):
    with tempfile.TemporaryDirectory() as directory:
        output = Path(directory, "profile.folded")
        result = pybpf("record", "-o", output, *arguments, **run)
        return Recording(output.read_text(), result.stdout, result.stderr)
