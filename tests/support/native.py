"""Building the native targets, and judging stacks that have native frames."""

import hashlib
import json
import subprocess
import sys
from pathlib import Path

from support.attach import Recorder
from support.cache import cached
from support.paths import TARGETS
from support.pybpf import function, pybpf
from support.targets import wait_until

SOURCES = TARGETS / "native"


def build_library(path, *flags):
    command = ["gcc", "-O2", "-shared", "-fPIC", "-pthread", *flags, "-o", path]
    subprocess.run([*command, SOURCES / "work.c"], check=True)
    return path


def extensions_environment(python):
    """One in which this interpreter can import numpy, `fast` (Cython) and `shapes` (C++)."""
    environment = python.environment_with("numpy", "cython")
    include = "-I" + python.output("import sysconfig; print(sysconfig.get_path('include'))")
    sources = (SOURCES / "fast.pyx").read_bytes() + (SOURCES / "shapes.cc").read_bytes()

    def build(directory):
        def run(*command):
            subprocess.run(command, cwd=directory, env=environment, check=True)

        translator = sys.executable if python.name == "debian" else python
        run(translator, "-m", "cython", "-3", SOURCES / "fast.pyx", "-o", "fast.c")
        run("gcc", "-O1", "-fno-inline", "-shared", "-fPIC", include, "-o", "fast.so", "fast.c")
        run("g++", "-O2", "-shared", "-fPIC", include, "-o", "shapes.so", SOURCES / "shapes.cc")

    built = cached(f"native/{python.name}-{hashlib.sha256(sources).hexdigest()[:12]}", build)
    return {**environment, "PYTHONPATH": f"{environment['PYTHONPATH']}:{built}"}


def cpu_seconds(pid):
    return (
        sum(
            int(path.read_text().split()[0])
            for path in Path(f"/proc/{pid}/task").glob("*/schedstat")
        )
        / 1e9
    )


def let_run(pid, seconds):
    """Waits until a process has had this much more CPU time, however loaded the machine is."""
    end = cpu_seconds(pid) + seconds
    wait_until(lambda: cpu_seconds(pid) > end, "the target to run", timeout=60)


def observe(processes, directory, pid, *flags, seconds=0.3):
    recorder = Recorder(processes, directory, "-r", 4999, "-p", pid, *flags)
    let_run(pid, seconds)
    return recorder.stop()


def dump_when_asleep(pid, *flags):
    """The main thread, once it is blocked."""

    def asleep():
        thread = json.loads(pybpf("dump", "--json", "-p", pid, *flags).stdout)[0]
        return thread["state"] == "sleeping" and thread

    return wait_until(asleep, "the target to block")


def in_order(*names):
    """A test of a stack: it has functions that start with these names, in this order."""

    def test(stack):
        functions = map(function, stack)
        return all(any(found.startswith(name) for found in functions) for name in names)

    return test


def is_whole(stack):
    """From the entry of the program, or of a thread, with nothing missing."""
    roots = ("__libc_start_main", "clone", "__clone")
    has_root = any(function(frame).startswith(roots) for frame in stack[:2])
    return has_root and "[truncated]" not in stack
