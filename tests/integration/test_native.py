"""Python and native frames in one stack."""

import json
import re
import subprocess

import pytest

from support.native import (
    build_library,
    dump_when_asleep,
    extensions_environment,
    in_order,
    is_whole,
    observe,
)
from support.paths import PYBPF, TARGETS
from support.pybpf import function, pybpf, record
from support.pythons import CPYTHONS, Python
from support.terminal import Terminal

SPREAD = ("3.9", "debian", "3.13", "3.14t", "3.15")
PYTHON = Python("3.13")


def calls(processes, python, work):
    return processes.target(python, "native_calls.py", work, 1000).pid


def python_functions(stack):
    return [function(frame) for frame in stack if "native_calls.py" in frame]


@pytest.mark.pythons(*CPYTHONS, core=SPREAD)
def test_python_calls_c_calls_python(python, processes, tmp_path):
    pid = calls(processes, python, "sort")
    stacks = observe(processes, tmp_path, pid, "--native", seconds=0.8).stacks
    order = in_order("Py_RunMain", "<module>", "main", "sort", "ffi_call", "qsort", "compare")
    assert stacks.share(lambda stack: order(stack) and is_whole(stack)) > 0.99
    for stack in stacks.under("compare"):
        assert python_functions(stack) == ["<module>", "main", "sort", "compare"]
        frames = [at for at, frame in enumerate(stack) if "native_calls.py" in frame]
        assert not any("(python" in frame for frame in stack[frames[0] : frames[-1]])
    assert stacks.share(lambda stack: "_PyEval_EvalFrameDefault" in map(function, stack)) < 0.01


@pytest.mark.pythons(*CPYTHONS, core=SPREAD)
def test_c_that_has_released_the_gil(python, processes, tmp_path):
    stacks = observe(processes, tmp_path, calls(processes, python, "compress"), "-n").stacks
    order = in_order("<module>", "main", "compress")
    assert stacks.share(lambda stack: order(stack) and "deflate (libz.so.1)" in stack) > 0.95


def test_a_command_is_unwound_from_its_start():
    recording = record("-n", "--", PYTHON, TARGETS / "native_calls.py", "compress", 0.5)
    assert recording.stacks.under("deflate").share(is_whole) > 0.99
    assert recording.stacks.share(is_whole) > 0.8


@pytest.mark.pythons("3.9", "3.13", core=("3.9", "3.13"))
def test_all_hides_nothing(python, processes, tmp_path):
    stacks = observe(processes, tmp_path, calls(processes, python, "sort"), "--native=all").stacks
    loop = "_PyEval_EvalFrameDefault"
    order = in_order(loop, "<module>", "sort", "_PyObject_MakeTpCall", "qsort", loop, "compare")
    assert stacks.share(order) > 0.95


@pytest.mark.pythons("3.9", "3.8", "3.10", "3.14")
def test_a_stripped_interpreter(python, processes, tmp_path):
    (tmp_path / "lib").symlink_to(python.path.parents[1] / "lib")
    (tmp_path / "bin").mkdir()
    subprocess.run(["strip", "-o", tmp_path / "bin/python", python], check=True)
    pid = calls(processes, tmp_path / "bin/python", "rare")
    stacks = observe(processes, tmp_path, pid, "-n").stacks
    order = in_order("PyEval_EvalCode", "<module>", "main", "rare")
    assert stacks.share(lambda stack: order(stack) and is_whole(stack)) > 0.99


@pytest.mark.parametrize("flags", [["--kernel"], ["--kernel", "--native"]])
def test_kernel_frames(flags, processes, tmp_path):
    stacks = observe(processes, tmp_path, calls(processes, PYTHON, "zeroes"), *flags).stacks
    between = ["_Py_read"] * ("--native" in flags)
    assert stacks.share(in_order("main", "zeroes", *between, "do_syscall_64", "vfs_read")) > 0.5
    for stack in stacks:
        marks = [frame.endswith("_[k]") for frame in stack]
        assert marks == sorted(marks)
        assert between or all("_[k]" in frame or ".py" in frame for frame in stack)


def test_dump_has_kernel_frames(processes):
    target = processes.target(PYTHON, "native_blocked.py", 0)
    frames = dump_when_asleep(target.pid, "--kernel")["frames"]
    kernel = [frame["name"] for frame in frames if frame["kind"] == "kernel"]
    assert any("nanosleep" in name for name in kernel)
    assert frames[len(kernel)]["name"] == "block"


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return build_library(tmp_path_factory.mktemp("native") / "libwork.so")


@pytest.mark.parametrize(
    ("name", "callees", "share"),
    [
        ("in_signal", ["raise", "handler", "hidden_leaf"], 0.9),
        ("realigned", ["hidden_leaf"], 0.9),
        ("in_vdso", ["clock_gettime"], 0.5),
    ],
)
def test_awkward_frames(name, callees, share, library, processes, tmp_path):
    target = processes.target(PYTHON, "native_library.py", library, name)
    stacks = observe(processes, tmp_path, target.pid, "-n").stacks
    assert stacks.share(is_whole) > 0.99
    assert stacks.share(in_order("drive", name, *callees)) > share
    assert name != "in_vdso" or stacks.share(lambda stack: "vdso" in stack[-1]) > 0.3


def test_the_plt(library, processes, tmp_path):
    target = processes.target(PYTHON, "native_library.py", library, "through_plt")
    stacks = observe(processes, tmp_path, target.pid, "-n").stacks
    stubs = stacks.where(lambda stack: re.fullmatch(r"0x\w+ \(libwork.so\)", stack[-1]))
    assert stubs.share(lambda stack: is_whole(stack) and function(stack[-2]) == "through_plt") == 1


def test_a_thread_that_c_started(library, processes, tmp_path):
    target = processes.target(PYTHON, "native_library.py", library, "start_pool")
    pool = observe(processes, tmp_path, target.pid, "-n").stacks.under("pool_worker")
    assert pool.share(lambda stack: is_whole(stack) and ".py" not in "".join(stack)) > 0.99
    threads = json.loads(pybpf("dump", "-n", "--json", "-p", target.pid).stdout)
    assert "pool_worker" in [frame["name"] for frame in threads[1]["frames"]]


@pytest.mark.parametrize(
    ("method", "strip", "whole"),
    [("auto", False, True), ("auto", True, True), ("tables", True, False)],
)
def test_code_with_frame_pointers_and_no_table(method, strip, whole, processes, tmp_path):
    flags = ["-O0", "-fno-asynchronous-unwind-tables", *["-s"] * strip]
    path = build_library(tmp_path / "libbare.so", *flags)
    target = processes.target(PYTHON, "native_library.py", path, "work")
    stacks = observe(processes, tmp_path, target.pid, "--unwind", method).stacks
    share = stacks.share(lambda stack: is_whole(stack) and in_order("drive", "work")(stack))
    assert share > 0.95 if whole else share < 0.05
    assert stacks.share(in_order("Py_RunMain", "<module>", "drive")) > 0.99


@pytest.mark.pythons("3.13", "3.9", "debian", "3.14")
def test_numpy_cython_and_cpp(python, processes, tmp_path):
    environment = {**extensions_environment(python), "OPENBLAS_NUM_THREADS": "2"}
    target = processes.target(python, "native_extensions.py", env=environment)
    stacks = observe(processes, tmp_path, target.pid, "-n", seconds=1).stacks
    assert stacks.share(is_whole) > 0.99
    assert stacks.where(in_order("<module>", "in_numpy", "dgemm"))
    assert stacks.where(in_order("blas_thread_server", "dgemm"))
    chain = ("in_cython", "run_series", "Series.sum_all")
    assert stacks.where(in_order(*chain, "harmonic"))
    assert stacks.where(in_order(*chain, "in_cpp", "geometry::Mesh<double>::relax", "std::"))
    assert all(stack.count("run_series (fast.so)") <= 1 for stack in stacks)


GDB_FRAMES = """
frame = gdb.newest_frame()
while frame:
    if frame.type() not in (gdb.INLINE_FRAME, gdb.TAILCALL_FRAME):
        print("pc", frame.pc())
    frame = frame.older()
"""


@pytest.mark.pythons("debian", "3.9", "3.13")
def test_a_blocked_thread_equals_gdb(python, processes, tmp_path):
    environment = extensions_environment(python)
    target = processes.target(python, "native_extensions.py", "block", env=environment)
    thread = dump_when_asleep(target.pid, "--native")
    (tmp_path / "frames.py").write_text(GDB_FRAMES)
    gdb = ["gdb", "-batch", "-nx", "-iex", "set debuginfod enabled off"]
    gdb += ["-iex", f"set debug-file-directory {tmp_path}"]
    gdb += ["-ex", "set backtrace past-main", "-x", tmp_path / "frames.py", "-p", str(target.pid)]
    said = subprocess.run(gdb, capture_output=True, text=True, check=True).stdout
    expected = [int(pc) for pc in re.findall(r"^pc (\d+)$", said, re.M)]
    assert len(expected) > 20
    assert [frame["address"] for frame in thread["native_frames"]] == expected
    assert thread["python_frames"] + thread["other_frames"] == len(expected)
    names = [frame["name"] for frame in reversed(thread["frames"])]
    chain = ("<module>", "in_cython", "Series.sum_all", "in_cpp", "geometry::", "under_numpy")
    assert in_order(*chain, "sleep", "clock_nanosleep" if python.version >= (3, 11) else "select")(
        names
    )


def test_top_toggles_native_frames(processes, tmp_path):
    pid = calls(processes, PYTHON, "compress")
    with Terminal(tmp_path, 120, 40) as terminal:
        terminal.run(PYBPF, "top", "-p", pid, "--interval", "0.1")
        assert "deflate" not in terminal.wait("compress (")
        terminal.press("n")
        terminal.wait("deflate")
        terminal.press("n")
        terminal.wait(lambda text: "deflate" not in text and "compress (" in text)
        terminal.press("K")
        terminal.wait("kernel frames are on")


@pytest.mark.parametrize("flag", ["--unwind=dwarf", "--native=some"])
def test_wrong_usage(flag):
    assert "give" in pybpf("record", flag, "-p", 1, status=2).stderr


def test_time_off_the_cpu_has_native_and_kernel_frames(processes):
    target = processes.target(PYTHON, "native_blocked.py", 1)
    flags = ("--mode", "wall", "--native", "--kernel", "-d", 0.3)
    stacks = record(*flags, "-p", target.pid).stacks
    order = in_order("Py_RunMain", "recurse", "block", "clock_nanosleep", "do_syscall_64")
    assert stacks.share(lambda stack: order(stack) and is_whole(stack)) > 0.9
