"""CPython's JIT and its perf trampolines."""

import glob
import json
import os

import pytest

from support.native import dump_when_asleep, in_order, is_whole, observe
from support.paths import TARGETS
from support.pybpf import function, pybpf
from support.pythons import Python

with_jit = pytest.mark.pythons("3.14", "3.15", core=("3.14", "3.15"))


def start(processes, python, jit, *arguments):
    return processes.target(python, *arguments, env={**os.environ, "PYTHON_JIT": str(int(jit))}).pid


def marked(stack):
    return [function(frame) for frame in stack if frame.endswith("_[j]")]


@with_jit
@pytest.mark.parametrize("flags", [[], ["--native"]])
def test_a_hot_loop_is_marked(python, flags, processes, tmp_path):
    pid = start(processes, python, True, "native_calls.py", "loop", 1000)
    stacks = observe(processes, tmp_path, pid, *flags).stacks
    assert stacks.share(lambda stack: marked(stack) == ["loop"]) > 0.8
    if flags:
        order = in_order("Py_RunMain", "<module>", "main", "loop")
        assert stacks.share(lambda stack: order(stack) and is_whole(stack)) > 0.99


@with_jit
def test_compiled_code_that_calls_python_through_c(python, processes, tmp_path):
    pid = start(processes, python, True, "native_calls.py", "outer", 1000)
    stacks = observe(processes, tmp_path, pid, "--native", seconds=0.6).stacks
    assert stacks.share(is_whole) > 0.99
    assert stacks.under("inner").share(lambda stack: marked(stack) == ["outer"]) > 0.5


@with_jit
def test_nothing_is_marked_with_the_jit_off(python, processes, tmp_path):
    pid = start(processes, python, False, "native_calls.py", "outer", 1000)
    assert observe(processes, tmp_path, pid, "--native").stacks.share(marked) == 0


def test_frame_pointers_alone_cross_the_jit(processes, tmp_path):
    pid = start(processes, Python("3.15"), True, "native_calls.py", "loop", 1000)
    stacks = observe(processes, tmp_path, pid, "--native=all", "--unwind", "fp").stacks
    compiled = stacks.where(lambda stack: "[jit]" in stack)
    assert compiled.total() > 0.5 * stacks.total()
    assert compiled.share(in_order("Py_RunMain", "<module>", "main", "loop", "[jit]")) > 0.99


@with_jit
@pytest.mark.parametrize("jit", [True, False])
def test_dump_classes_the_frames(python, jit, processes):
    pid = start(processes, python, jit, "native_blocked.py", 4)
    thread = dump_when_asleep(pid, "--native")
    assert (thread["jit_backend"], thread["jit_enabled"]) == ("jit", jit)
    assert thread["problem"] is None
    assert [frame["name"] for frame in thread["frames"]].count("recurse") == 5
    for name in ("python", "jit", "other"):
        classed = [frame for frame in thread["native_frames"] if frame["class"] == name]
        assert thread[f"{name}_frames"] == len(classed)
        assert bool(classed) == (jit or name != "jit")

    with open(f"/proc/{pid}/maps") as maps:
        anonymous = [line.split()[0] for line in maps if line.endswith("r-xp 00000000 00:00 0 \n")]
    spans = [[int(bound, 16) for bound in span.split("-")] for span in anonymous]
    for listed in thread["jit_ranges"]:
        assert any(start <= listed["start"] < listed["end"] <= end for start, end in spans)
    text = pybpf("dump", "--native", "-p", pid).stdout
    for frame in thread["frames"]:
        if frame.get("class") == "jit":
            [span] = [r for r in thread["jit_ranges"] if r["start"] <= frame["address"] < r["end"]]
            assert f"{span['start']:#x}-{span['end']:#x}" in text
            assert f"jit    {frame['address']:#x}" in text


@with_jit
def test_ps_and_top_show_the_back_end_and_the_share(python, processes):
    on, off = (start(processes, python, jit, "native_calls.py", "loop", 1000) for jit in (1, 0))
    plain = start(processes, Python("3.14t"), 1, "native_blocked.py", 0)
    targets = ["-p", on, "-p", off, "-p", plain]
    listed = {row["pid"]: row for row in json.loads(pybpf("ps", "--json", *targets).stdout)}
    assert [listed[pid]["jit_enabled"] for pid in (on, off, plain)] == [True, False, None]
    report = json.loads(pybpf("top", "--json", "--iterations", 1, "-r", 499, *targets).stdout)
    for rows in (listed, {row["pid"]: row for row in report["processes"]}):
        assert [rows[pid]["jit_backend"] for pid in (on, off, plain)] == ["jit", "jit", None]
        assert rows[on]["jit_percent"] > 80
        assert not rows[off]["jit_percent"]


def check_trampolines(python, kind, processes, tmp_path):
    target = processes.start(python, "-X", kind, TARGETS / "native_calls.py", "outer", 1000)
    try:
        assert target.stdout.readline() == "ready\n"
        stacks = observe(processes, tmp_path, target.pid, "--native").stacks
        everything = observe(processes, tmp_path, target.pid, "--native=all", seconds=0.1).stacks
    finally:
        for litter in glob.glob(f"/tmp/perf-{target.pid}.map") + glob.glob(
            f"/tmp/jit*-{target.pid}.dump"
        ):
            os.unlink(litter)
    assert everything.share(in_order("main", "[trampoline]", "outer")) > 0.9
    assert stacks.share(is_whole) > 0.99
    for stack in stacks:
        assert all(sum(name in frame for frame in stack) <= 1 for name in ("outer", "inner"))


@pytest.mark.pythons("3.12", "3.13", "3.13t", "3.14", "3.14t", "3.15", core=("3.12", "3.15"))
def test_perf_trampolines(python, processes, tmp_path):
    check_trampolines(python, "perf", processes, tmp_path)


@pytest.mark.pythons("3.13", "3.13t", "3.14", "3.14t", "3.15")
def test_perf_jit_trampolines(python, processes, tmp_path):
    check_trampolines(python, "perf_jit", processes, tmp_path)
