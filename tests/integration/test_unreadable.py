"""Processes that cannot be read give a named reason, and spoil nothing else."""

import os
import struct
import subprocess
from pathlib import Path

import pytest

from support.attach import Recorder
from support.paths import CACHE, TARGETS
from support.pybpf import pybpf, record
from support.pythons import Python
from support.targets import wait_until

DEBIAN = Python("debian")


def refusal(pid):
    return pybpf("record", "-f", "text", "-d", 1, "-p", pid, status=1).stderr


def test_a_process_with_no_python(processes):
    sleeper = processes.start("sh", "-c", "echo; sleep 60; true")
    sleeper.stdout.readline()
    assert f"process {sleeper.pid} (sh) does not run Python, nor do its" in refusal(sleeper.pid)


def test_a_zombie(processes):
    zombie = processes.start(DEBIAN, "-c", "")
    wait_until(lambda: "zombie" in Path(f"/proc/{zombie.pid}/status").read_text(), "its exit")
    assert "is a zombie" in refusal(zombie.pid)


def test_a_python_that_is_too_old(processes):
    old = CACHE / "python/3.7/bin/python"
    assert "CPython 3.7." in refusal(processes.target(old, "forever.py").pid)
    recording = record("--", old, TARGETS / "deep.py", 1, status=1)
    assert "only 3.8 and later" in recording.stderr
    assert recording.counted("unsupported") > 100
    assert not recording.stacks


def start_impostor(processes, directory, *flags):
    program = directory / "python3"
    source = TARGETS / "impostor.c"
    subprocess.run(
        [
            "cc",
            "-o",
            program,
            source,
            "-nostdlib",
            "-pie",
            "-rdynamic",
            "-Wl,--no-dynamic-linker",
            *flags,
        ],
        check=True,
    )
    process = processes.start(program)
    wait_until(lambda: str(program) in Path(f"/proc/{process.pid}/maps").read_text(), "its exec")
    return process


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        (["-m32", "-DVERSION=0x030b02f0"], "CPython 3.11.2: it is a 32-bit program"),
        ([], "it only looks like Python"),
        (["-DVERSION=0x030e00f0"], "CPython 3.14.0: its debug offsets are corrupt"),
    ],
)
def test_a_program_that_only_exports_pythons_symbols(flags, reason, processes, tmp_path):
    assert reason in refusal(start_impostor(processes, tmp_path, *flags).pid)


@pytest.mark.full
def test_made_up_builds_do_not_keep_a_real_one_out(processes, tmp_path):
    """Each has a version of its own, and there are more of them than pybpf has room for."""
    start_impostor(processes, tmp_path, "-DVERSION=0x02070af0").kill()
    image, version = (tmp_path / "python3").read_bytes(), struct.pack("<Q", 0x02070AF0)
    shell = processes.start(
        "sh", "-c", "while read -r command; do $command & read -r _; kill $!; wait; done"
    )
    keeper = processes.start(DEBIAN, "-c", "print(flush=True); input()")
    keeper.stdout.readline()
    recorder = Recorder(processes, tmp_path, "--verbose", "-p", shell.pid, "-p", keeper.pid)

    for number in range(1100):
        program = tmp_path / f"python-{number}"
        program.write_bytes(image.replace(version, struct.pack("<Q", 0x020000F0 + (number << 8))))
        program.chmod(0o755)
        print(program, file=shell.stdin, flush=True)
        seen = next(line for line in recorder.process.stderr if line.endswith(f"{program}\n"))
        assert f"CPython 2.{number >> 8}" in seen
        print(file=shell.stdin, flush=True)
    print(Python("3.14").path, TARGETS / "brief.py", file=shell.stdin, flush=True)
    shell.stdout.readline()
    assert recorder.stop().stacks.under("work")


def altered(python, directory, version=None, offsets=None):
    """A copy of an interpreter with another version number or other debug offsets."""
    image = bytearray(python.path.read_bytes())
    real = int(python.output("print(sys.hexversion)"))
    exports = image.index(b"xdebugpy" + struct.pack("<Q", real))
    if version:
        symbols = subprocess.check_output(["nm", "-D", python], text=True)
        address = next(line[:16] for line in symbols.splitlines() if line.endswith(" Py_Version"))
        for at in (exports + 8, int(address, 16)):
            assert struct.unpack_from("<Q", image, at) == (real,)
            struct.pack_into("<Q", image, at, version)
    if offsets is not None:
        image[exports + 24 : exports + 424] = struct.pack("<Q", offsets) * 50
    copy = directory / "python"
    copy.write_bytes(image)
    copy.chmod(0o755)
    prefix = python.path.parents[1]
    return copy, {**os.environ, "PYTHONHOME": str(prefix), "LD_LIBRARY_PATH": str(prefix / "lib")}


def test_a_newer_release_is_tried_and_called_untested(processes, tmp_path):
    program, env = altered(Python("3.15"), tmp_path, version=0x036300A1)
    recording = record("-d", 0.4, "-p", processes.target(program, "forever.py", env=env).pid)
    assert "CPython 3.99.0a1, which is newer than this pybpf and untested" in recording.stderr
    assert set(recording.stacks.functions()) == {("<module>", "busy")}


@pytest.mark.parametrize(
    ("version", "offsets", "reason"),
    [(0x036300F0, 8, "CPython 3.99.0: it is newer"), (None, 2**40, "debug offsets are corrupt")],
)
def test_debug_offsets_that_make_no_sense(version, offsets, reason, processes, tmp_path):
    program, env = altered(Python("3.15"), tmp_path, version, offsets)
    assert reason in refusal(processes.target(program, "forever.py", env=env).pid)


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        ("offsets", "unsupported"),
        ("frames", "cyclic frame list"),
        ("threads", "endless thread list"),
    ],
)
def test_damaged_memory_spoils_only_its_own_profile(damage, reason, processes):
    python = Python("3.14")
    damaged = processes.target(python, "damaged.py", damage)
    healthy = processes.target(python, "forever.py")
    recording = record("-d", 1, "--processes", "-p", damaged.pid, "-p", healthy.pid)
    assert recording.counted(reason) > 0
    assert set(recording.stacks.functions()) == {(f"[process {healthy.pid}]", "<module>", "busy")}


def test_processes_that_exit_and_exec_while_being_read(processes):
    healthy = processes.target(DEBIAN, "forever.py")
    again = "import os, sys; os.execv(sys.executable, sys.orig_argv)"
    loop = f"{DEBIAN.path} -S -c '{again}' & while :; do {Python('3.13').path} -S -c ''; done"
    churn = processes.start("sh", "-c", loop)
    recording = record("-d", 1.5, "--processes", "-p", healthy.pid, "-p", churn.pid)
    assert len({stack[0] for stack in recording.stacks}) > 3
    own = recording.stacks.under(f"[process {healthy.pid}]").functions()
    assert {stack[1:] for stack in own} == {("<module>", "busy")}
    assert recording.stacks.share(lambda stack: "[unknown]" in stack) < 0.01
