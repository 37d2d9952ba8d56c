"""The programs load on Debian's kernels, and take right stacks there."""

import pytest

from support.guest import Guest
from support.paths import PYBPF, TARGETS
from support.pybpf import Folded
from support.pythons import Python

DEPTH = 300
TARGET = TARGETS / "kernel_stack.py"
SCRIPT = f"""
set -e
uname -r
record() {{ name=$1; shift; {PYBPF} record -r 199 -o $name.folded "$@"; }}
record command -- {Python("debian").path} {TARGET} {DEPTH} 1
mkfifo /tmp/ready
{Python("3.14").path} {TARGET} {DEPTH} 200 >/tmp/ready &
exec </tmp/ready
read -r line
record pid -d 1 -p $!
record all -d 1 -a
"""


@pytest.mark.parametrize("kernel", ["5.10", "6.1", pytest.param("6.12", marks=pytest.mark.full)])
def test_stacks_are_right(kernel, tmp_path):
    result = Guest(kernel).run(SCRIPT, tmp_path)
    assert result.returncode == 0, result.stderr[-4000:]
    assert result.stdout.startswith(f"{kernel}.")

    expected = ("<module>", *["descend"] * DEPTH, "Source.produce", "spin")
    source = TARGET.read_text().splitlines()
    line = next(at for at, text in enumerate(source, 1) if "fmt: skip" in text)
    for way in ("command", "pid", "all"):
        stacks = Folded.parse((tmp_path / f"{way}.folded").read_text()).under("spin")
        assert set(stacks.functions()) == {expected}, f"{way}: {result.stderr}"
        assert stacks.total() > 10, way
        assert stacks.most_common(1)[0][0][-1] == f"spin (kernel_stack.py:{line})", way
