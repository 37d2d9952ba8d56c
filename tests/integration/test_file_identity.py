"""A file is told from one that only looks the same, and known on file systems that disguise it."""

import subprocess

from support.native import build_library, in_order, is_whole
from support.paths import PYBPF, TARGETS
from support.pybpf import Folded
from support.pythons import Python

PYTHON = Python("3.13").path
CALLER = """
import ctypes, os, sys
from burn import rounds
def drive(library, name):
    function = ctypes.CDLL(library)[name]
    if os.environ.get("TOUCH"):
        os.chmod(library, 0o700)
    for _ in rounds(0.4):
        function(8)
drive(*sys.argv[1:])
"""


def record_script(directory, setup, script):
    """Runs both in a mount namespace of their own, and records the second."""
    (directory / "caller.py").write_text(CALLER)
    command = f"{setup}\n{PYBPF} record --native -r 997 --processes -f folded -- sh -ec '{script}'"
    return Folded.parse(
        subprocess.check_output(
            ["unshare", "--mount", "sh", "-ec", command],
            cwd=directory,
            env={"PYTHONPATH": str(TARGETS), "PATH": "/usr/bin:/bin"},
            text=True,
        )
    )


def test_twins_on_two_file_systems_keep_their_own_symbols(tmp_path):
    for name in ("left", "rite"):
        build_library(tmp_path / f"{name}.so", f"-Dwork={name}")
    setup = """
        for name in left rite; do
            mkdir $name; mount -t tmpfs none $name
            cp $name.so $name/lib.so; touch -d @0 $name/lib.so
        done
        test "$(stat -c '%s %i %Y' left/lib.so)" = "$(stat -c '%s %i %Y' rite/lib.so)"
    """
    script = "; ".join(f"{PYTHON} caller.py {name}/lib.so {name}" for name in ("left", "rite"))
    stacks = record_script(tmp_path, setup, script)
    left, rite = ({stack[0] for stack in stacks.under(name)} for name in ("left", "rite"))
    assert len(left) == len(rite) == 1 and left != rite


def check_overlay(directory, before, environment):
    (directory / "lower").mkdir()
    build_library(directory / "lower/lib.so")
    setup = f"""
        mkdir layers merged; mount -t tmpfs none layers; mkdir layers/upper layers/work
        cp -a lower layers/
        mount -t overlay none merged \
            -o lowerdir=layers/lower,upperdir=layers/upper,workdir=layers/work
        {before}
    """
    script = f"{environment} {PYTHON} caller.py merged/lib.so work; test -f layers/upper/lib.so"
    stacks = record_script(directory, setup, script).under("drive")
    named = in_order("drive", "work", "hidden_leaf")
    assert stacks.where(lambda stack: named(stack) and is_whole(stack[1:])).total() > 100


def test_a_file_that_overlayfs_has_copied_up(tmp_path):
    check_overlay(tmp_path, "chmod 700 merged/lib.so", "")


def test_a_file_that_is_copied_up_after_it_was_mapped(tmp_path):
    check_overlay(tmp_path, "", "TOUCH=1")
