"""PyPy: interpreted, compiled and inlined frames, judged by the target's own output and names."""

import json
import os
import re
import shutil
import signal
import subprocess
import zlib
from pathlib import Path

import pytest

from support.attach import Recorder
from support.guest import Guest
from support.paths import PYBPF, TARGETS
from support.pybpf import Folded, pybpf, record
from support.pythons import PYPYS, Python
from support.targets import wait_until

on_both = pytest.mark.pythons(*PYPYS, core=PYPYS)
on_each = pytest.mark.pythons(*PYPYS)
DEBIAN = Python("debian-pypy")
HOT = TARGETS / "pypy_hot.py"
RUNTIME = ("[gc]", "[jit compiler]")


def run(python, script, *arguments, flags=(), jit=None):
    options = ["--jit", jit] if jit else []
    return record("-r", 1999, *flags, "--", python, *options, TARGETS / script, *arguments)


def marked(frame):
    """A frame's name and suffix, without its place."""
    return re.sub(r" \([^()]*\)", "", frame)


def has_run(stack, *names):
    stack = tuple(map(marked, stack))
    return any(stack[at : at + len(names)] == names for at in range(len(stack)))


def line_of(script, text):
    lines = (TARGETS / script).read_text().splitlines()
    return next(at for at, line in enumerate(lines, 1) if text in line)


@on_both
def test_a_hot_loop_is_compiled_and_its_callee_inlined(python):
    stacks = run(python, "pypy_hot.py", 1).stacks
    assert stacks.share(lambda stack: has_run(stack, "<module>", "caller", "loop_[j]")) > 0.85
    assert stacks.share(lambda stack: has_run(stack, "caller", "loop_[j]", "step_[i]")) > 0.2
    for stack in stacks.under("caller").functions():
        assert len(set(stack)) == len(stack), stack


@on_each
def test_without_the_jit_nothing_is_marked_and_frames_have_lines(python):
    stacks = run(python, "pypy_hot.py", 0.5, jit="off").stacks
    assert not stacks.where(lambda stack: any(re.search(r"_\[[ji]\]$", f) for f in stack))
    calls = (
        f"caller (pypy_hot.py:{line_of('pypy_hot.py', '# the call')})",
        f"loop (pypy_hot.py:{line_of('pypy_hot.py', '= step(')})",
    )
    stepping = stacks.under("step")
    assert stepping.share(lambda stack: set(calls) <= set(stack)) > 0.99
    leaf = f"step (pypy_hot.py:{line_of('pypy_hot.py', '12345')})"
    assert stepping.share(lambda stack: leaf in stack) > 0.5


@on_both
def test_shares_agree_with_the_targets_clock(python):
    recording = run(python, "pypy_split.py", 1)
    spent = json.loads(recording.stdout)
    counts = {name: recording.stacks.under(name).total() for name in spent}
    for name in spent:
        share = counts[name] / sum(counts.values())
        assert share == pytest.approx(spent[name] / sum(spent.values()), abs=0.04)


def has_gap(stack):
    return "[truncated]" in stack or "[unknown]" in stack


def is_path_in_tree(stack):
    """Whether each function is a child of the one before, or a descendant after a marker."""
    names = [name for name in stack[stack.index("drive") + 1 :] if name not in RUNTIME]
    parent, gap = "node", False
    for name in names:
        if not has_gap([name]):
            if not (name[:-1] == parent or (gap and name[:-1].startswith(parent))):
                return False
            parent = name
        gap = has_gap([name])
    return True


@on_each
def test_bridges_show_each_call_once_and_no_other(python):
    stacks = run(python, "pypy_tree.py", 1.5, 4).stacks.under("drive")
    assert stacks.share(lambda stack: any(frame.endswith("_[i]") for frame in stack)) > 0.2
    assert stacks.functions().share(is_path_in_tree) > 0.995
    assert stacks.share(has_gap) < 0.1


@on_both
def test_a_call_that_falls_back_into_the_interpreter_is_not_left_out(python):
    """Short traces keep the JIT from inlining, so machine code calls what it has not compiled."""
    stacks = run(python, "pypy_tree.py", 1, 4, jit="trace_limit=400").stacks.under("drive")
    assert stacks.functions().share(is_path_in_tree) > 0.997
    assert stacks.share(lambda stack: "[truncated]" in stack) < 0.005


@on_each
@pytest.mark.parametrize("flags", [[], pytest.param(["--native"], marks=pytest.mark.full)])
def test_a_recursive_function_with_a_loop_has_every_level(python, flags):
    stacks = run(python, "pypy_recursion.py", 1, 20, flags=flags).stacks.under("drive")
    whole = stacks.under("bottom").where(lambda stack: not has_gap(stack))
    assert whole.total() > stacks.under("bottom").total() * 0.8
    assert whole.share(lambda stack: has_run(stack, "descend_[i]", "descend_[j]")) > 0.05
    assert whole.functions().share(lambda stack: stack.count("descend") == 20) > 0.997


@on_each
@pytest.mark.parametrize("into", ["loop", "function", "bridge"])
def test_a_function_that_has_raised_out_of_its_loop_is_no_caller(python, into):
    stacks = run(python, "pypy_raising.py", 0.5, into).stacks.under("drive").functions()
    assert stacks.share(lambda stack: "node_ab" in stack) > 0.3
    assert stacks.share(is_path_in_tree) > 0.99


def is_named_right(stack):
    """See pypy_churn.py."""
    mark = next(int(frame[5]) for frame in stack if frame.startswith("mark_"))
    made = [re.match(r"(\w+)_(\d+) \(made_(\d+)\.py", frame) for frame in stack]
    made = [found.groups() for found in made if found]
    numbers = {int(number) for _, *both in made for number in both}
    return (
        [kind for kind, *_ in made] in ([], ["outer"], ["outer", "inner"])
        and len(numbers) <= 1
        and all(number % 7 == mark for number in numbers)
    )


@on_each
@pytest.mark.parametrize("seconds", [2, pytest.param(60, marks=pytest.mark.full)])
def test_names_stay_right_while_code_is_made_and_freed(python, seconds):
    recording = record("--", python, TARGETS / "pypy_churn.py", seconds, timeout=600)
    truth = json.loads(recording.stdout)
    assert truth["freed"] > truth["pairs"] / 2 > 10 * seconds
    called = recording.stacks.where(lambda stack: any(f.startswith("mark_") for f in stack))
    assert called.share(lambda stack: not is_named_right(stack)) < 0.001
    assert called.share(lambda stack: "[unknown]" in stack) < 0.02
    assert called.share(lambda stack: stack[-1].startswith("inner_")) > 0.005
    assert recording.stacks.under("[gc]") and recording.stacks.under("[jit compiler]")


def is_asleep(process):
    """Whether all three threads are in a call that will last."""
    threads = json.loads(pybpf("dump", "--json", "-p", process.pid).stdout)
    before = [path.read_text() for path in Path(f"/proc/{process.pid}/task").glob("*/schedstat")]
    pybpf("ps", "-p", process.pid)
    after = [path.read_text() for path in Path(f"/proc/{process.pid}/task").glob("*/schedstat")]
    return len(threads) == 3 and not any(thread["active"] for thread in threads) and before == after


@pytest.fixture
def blocked(python, processes):
    process = processes.target(python, "pypy_blocked.py")
    wait_until(lambda: is_asleep(process), "the threads to block")
    return process


def faulthandler_stacks(process):
    """By thread id. It lists a call twice if that went from the interpreter to machine code."""
    process.send_signal(signal.SIGUSR1)
    stacks = {}
    for line in process.stdout:
        if thread := re.match(r"(?:Current t|T)hread (0x\w+)", line):
            stack = stacks[int(thread[1], 16)] = []
        found = re.match(r'  File "(.*)", line \d+ in (\S+)(?: \[(.*)\])?', line)
        if found and stack[-1:] != [(found[2], found[1], "jitted")]:
            stack.append((found[2], found[1], found[3]))
        if len(stacks) == 3 and stack and stack[-1][0] in ("entry_point", "_bootstrap"):
            break
    return stacks


@on_both
def test_dump_agrees_with_faulthandler(blocked):
    def how(frame):
        return "jit inlined" if frame.get("inlined") else "jitted" if frame.get("jit") else None

    ours = {
        thread["thread_id"]: [(f["name"], f["filename"], how(f)) for f in thread["frames"]]
        for thread in json.loads(pybpf("dump", "--json", "-p", blocked.pid).stdout)
    }
    assert ours == faulthandler_stacks(blocked)
    assert "jit inlined" in {how for stack in ours.values() for *_, how in stack}


@on_each
@pytest.mark.parametrize("mode", ["wall", "offcpu"])
def test_blocked_threads_count_off_the_cpu(blocked, mode):
    stacks = record("--mode", mode, "-d", 0.3, "-p", blocked.pid).stacks
    resting = ("compiled_[j]", "inlined_[i]", "rest_[i]", "[wait sleep]")
    assert stacks.share(lambda stack: has_run(stack, *resting)) == pytest.approx(1 / 3, abs=0.05)
    deep = (*["descend"] * 21, "produce")
    assert stacks.share(lambda stack: has_run(stack, *deep)) == pytest.approx(1 / 3, abs=0.05)


@on_each
def test_native_frames_stand_between_and_below_pythons(python):
    stacks = run(python, "pypy_native.py", 1, flags=["--native"]).stacks
    whole = stacks.where(lambda stack: "[truncated]" not in stack)
    assert whole.total() > stacks.total() / 2
    assert whole.under("main").functions().share(lambda s: s[1] == "__libc_start_main") == 1

    def in_order(*names):
        return lambda stack: [name for name in dict.fromkeys(stack) if name in names] == [*names]

    assert whole.under("deflate").functions().share(in_order("main", "squeeze", "deflate")) == 1
    spinning = whole.under("compare").under("spin")
    assert spinning.share(lambda stack: any(f.endswith("_[j]") for f in stack)) > 0.5
    assert spinning.functions().share(in_order("sort", "qsort_r", "compare", "spin")) > 0.98


def test_cpython_and_pypy_in_one_run():
    command = f"{Python('debian').path} {HOT} 0.5 & {DEBIAN.path} {HOT} 0.5; wait"
    stacks = record("--processes", "--", "sh", "-c", command).stacks.under("loop")
    compiled = [
        stacks.where(lambda stack, root=root: stack[0] == root).share(
            lambda stack: "loop_[j]" in map(marked, stack)
        )
        for root in {stack[0] for stack in stacks}
    ]
    assert sorted(compiled) == [0, pytest.approx(1, abs=0.15)]


def test_a_pypy_that_a_running_cpython_starts(processes, tmp_path):
    launcher = "import subprocess, sys; input('ready\\n'); subprocess.run(sys.argv[1:])"
    target = processes.start(
        Python("debian"), "-c", launcher, DEBIAN, HOT, 1.5, stdin=subprocess.PIPE
    )
    assert target.stdout.readline() == "ready\n"
    recorder = Recorder(processes, tmp_path, "-r", 499, "-p", target.pid)
    print(file=target.stdin, flush=True)
    stacks = recorder.wait().stacks.under("loop")
    assert stacks.total() > 100
    assert stacks.share(lambda stack: "loop_[j]" in map(marked, stack)) > 0.85


def top_shares(processes, *command):
    process = processes.start(DEBIAN, *command)
    assert process.stdout.readline() == "ready\n"
    output = pybpf("top", "--json", "-r", 1999, "-d", 1, "-p", process.pid).stdout
    process.kill()
    row = json.loads(output.splitlines()[0])["processes"][0]
    shares = {tier: row[f"{tier}_percent"] for tier in ("interpreted", "jit", "runtime")}
    assert sum(shares.values()) == pytest.approx(100, abs=0.5)
    return shares


def test_top_splits_time_by_what_runs(processes):
    collecting = "import gc; print('ready', flush=True)\nwhile True: gc.collect()"
    assert top_shares(processes, HOT, 60)["jit"] > 80
    assert top_shares(processes, "--jit", "off", HOT, 60)["interpreted"] > 80
    assert top_shares(processes, "-c", collecting)["runtime"] > 60


@on_each
def test_ps_gives_the_release(blocked, python):
    (row,) = json.loads(pybpf("ps", "--json", "-p", blocked.pid).stdout)
    release = python.output("print(*sys.pypy_version_info[:3], sep='.')")
    assert (row["runtime"], row["version"], row["problem"]) == ("PyPy", release, None)


def test_what_pypy_lacks_is_said(processes):
    pid = processes.target(DEBIAN, "pypy_blocked.py").pid
    assert "PyPy" in pybpf("tasks", "-p", pid, status=1).stderr
    assert "PyPy does not show" in pybpf("gc", "-d", 0.1, "-p", pid).stderr
    assert "no GIL that pybpf can see" in record("--mode", "gil", "-d", 0.1, "-p", pid).stderr
    assert "its variables" in pybpf("dump", "--locals", "-p", pid).stderr
    recording = record("--async", "--", DEBIAN, HOT, 0.1)
    assert "keeps its plain stacks" in recording.stderr
    assert recording.stacks.under("loop")


def with_types(image, old, new):
    """The library with a change in its table of types, which PyPy itself reads only on request."""
    for start in (found.start() for found in re.finditer(b"\x78\xda", image)):
        size = int.from_bytes(image[start - 8 : start], "little")
        if start % 8 == 0 and 10_000 < size < 1_000_000:
            text = zlib.decompress(image[start : start + size])
            assert old in text
            packed = zlib.compress(text.replace(old, new), 9)
            assert len(packed) <= size + -size % 8
            return (
                image[: start - 8]
                + len(packed).to_bytes(8, "little")
                + packed
                + image[start + len(packed) :]
            )
    raise AssertionError("no table of types")


DAMAGES = {
    "without vmprof": lambda image: with_types(image, b"rvmprof.", b""),
    "code objects makes no sense": lambda image: with_types(image, b" inst__signature,", b""),
    "only PyPy 7.3": lambda image: image.replace(b"\n[PyPy 7.3.", b"\n[PyPy 9.0."),
}


@pytest.mark.parametrize("reason", DAMAGES)
def test_a_build_that_cannot_be_read_is_listed_and_gives_no_stacks(reason, processes, tmp_path):
    library = Path(re.search(r"/\S*libpypy\S*", subprocess.getoutput(f"ldd {DEBIAN.path}"))[0])
    (tmp_path / library.name).write_bytes(DAMAGES[reason](library.read_bytes()))
    environment = {**os.environ, "LD_LIBRARY_PATH": str(tmp_path)}
    process = processes.start(DEBIAN, "-c", "print('ready', flush=True); input()", env=environment)
    assert process.stdout.readline() == "ready\n"
    (row,) = json.loads(pybpf("ps", "--json", "-p", process.pid).stdout)
    assert row["runtime"] == "PyPy" and reason in row["problem"]
    refused = pybpf("record", "-d", 0.1, "-f", "folded", "-o", "-", "-p", process.pid, status=1)
    assert reason in refused.stderr and not refused.stdout
    shutil.rmtree(tmp_path)


@pytest.mark.full
@pytest.mark.parametrize("kernel", ["5.10", "6.1"])
def test_on_older_kernels(kernel, tmp_path):
    script = f"{PYBPF} record -r 199 -o hot.folded -- {DEBIAN.path} {HOT} 2"
    result = Guest(kernel).run(script, tmp_path)
    assert result.returncode == 0, result.stderr
    stacks = Folded.parse((tmp_path / "hot.folded").read_text()).under("step")
    assert stacks.where(lambda stack: has_run(stack, "caller", "loop_[j]", "step_[i]"))
    assert stacks.functions().share(lambda stack: has_run(stack, "caller", "loop", "step")) == 1
