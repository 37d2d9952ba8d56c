"""Threads that run no Python: their time is kept, under the line that they work for."""

import subprocess

import pytest

from support.attach import Recorder
from support.native import SOURCES
from support.paths import TARGETS
from support.pybpf import function, record
from support.pythons import CPYTHONS, Python

RATE = 997
PACKAGES = (
    "--no-compile",
    "numpy==2.2.6",
    "polars==1.31.0",
    "scikit-learn==1.6.1",
    "scipy==1.15.3",
)


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    directory = tmp_path_factory.mktemp("pools")
    for name in ("left", "right"):
        flags = ["-O2", "-shared", "-fPIC", "-pthread", f'-DNAME="{name}"']
        output = directory / f"lib{name}.so"
        subprocess.run(["gcc", *flags, "-o", output, SOURCES / "pool.c"], check=True)
    return directory


def run(case, libraries, *flags, python=None):
    target = [python or Python("debian"), TARGETS / "pools.py", case, libraries]
    return record("-r", RATE, *flags, "--", *target)


def is_native(stack):
    return stack[-1].startswith("[native thread ")


def called_by(name):
    return lambda stack: any(function(frame).split(".")[-1] == name for frame in stack)


@pytest.mark.pythons(*CPYTHONS, core=("debian", "3.14"))
def test_each_short_call_gets_its_own_workers(python, libraries):
    stacks = run("in_turn", libraries, python=python).stacks
    for caller, seconds in (("short", 0.25), ("long", 0.75)):
        workers = stacks.under("[native thread left]").where(called_by(caller)).total()
        assert workers / RATE == pytest.approx(seconds, rel=0.25)
    assert stacks.where(is_native).share(lambda stack: len(stack) > 1) > 0.9


def test_two_libraries_are_told_apart(libraries):
    recording = run("two_libraries", libraries)
    assert recording.stacks.total() / RATE == pytest.approx(float(recording.stdout), rel=0.1)
    for own, other in (("left", "right"), ("right", "left")):
        workers = recording.stacks.under(f"[native thread {own}]")
        assert workers.share(called_by(f"for_{own}")) > 0.9
        assert workers.share(called_by(f"for_{other}")) < 0.01


def test_with_two_callers_of_one_library_neither_is_chosen(libraries):
    workers = run("one_library", libraries).stacks.where(is_native)
    assert workers.total() > RATE
    assert workers.share(lambda stack: len(stack) == 1) > 0.5


def test_a_thread_that_nobody_waits_for_is_a_root(libraries):
    workers = run("for_nobody", libraries).stacks.where(is_native)
    assert workers.total() / RATE == pytest.approx(0.4, rel=0.15)
    assert workers.share(lambda stack: stack == ("[native thread left]",)) > 0.95


def test_its_native_frames_stand_under_its_name(libraries):
    workers = run("for_nobody", libraries, "--native").stacks.under("work")
    assert workers.share(lambda stack: stack[0] == "[native thread left]") > 0.95


def observe_packages(processes, directory, *makers):
    """The stacks, and the CPU time that the target says it took meanwhile."""
    python = Python("3.13")
    threads = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "POLARS_MAX_THREADS"), "2")
    environment = python.environment_with(*PACKAGES) | threads
    target = processes.target(python, "pools.py", "on_request", *makers, env=environment)
    recorder = Recorder(processes, directory, "-p", target.pid)
    print(file=target.stdin, flush=True)
    seconds = float(target.stdout.readline())
    return recorder.stop().stacks, seconds


@pytest.mark.timed
@pytest.mark.parametrize(
    ("maker", "caller"),
    [
        ("numpy_product", "product"),
        pytest.param("polars_sort", "sort", marks=pytest.mark.full),
        pytest.param("sklearn_kmeans", "fit", marks=pytest.mark.full),
    ],
)
def test_real_pools_stand_under_their_line(maker, caller, processes, tmp_path):
    stacks, seconds = observe_packages(processes, tmp_path, maker)
    assert stacks.total() / 499 == pytest.approx(seconds, rel=0.05)
    assert stacks.share(is_native) > 0.2
    assert stacks.where(is_native).share(called_by(caller)) > 0.9


@pytest.mark.full
@pytest.mark.timed
def test_numpy_and_polars_at_once(processes, tmp_path):
    stacks, _ = observe_packages(processes, tmp_path, "numpy_product", "polars_sort")
    polars = stacks.where(lambda stack: is_native(stack) and "polars" in stack[-1])
    blas = stacks.where(lambda stack: is_native(stack) and "python" in stack[-1])
    assert polars.share(called_by("product")) < 0.01 < 0.8 < polars.share(called_by("sort"))
    assert blas.share(called_by("sort")) < 0.01 < 0.8 < blas.share(called_by("product"))
