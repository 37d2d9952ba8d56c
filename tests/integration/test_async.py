"""--async: each sample stands under its task, and that under the coroutines that await it."""

import json
import os
import shutil
import signal
import socket
import struct
import subprocess
from pathlib import Path

import pytest

from support.guest import Guest
from support.paths import PYBPF, TARGETS
from support.pybpf import Folded, pybpf, record
from support.pythons import Python
from support.targets import wait_until
from support.terminal import Terminal
from support.web import WebServer

ASYNC = ("debian", "3.12", "3.13", "3.13t", "3.14", "3.14t", "3.15")
ROOT = ("[task Task-N]", "main", "[task MainThread]", "serve")
UVLOOP = "uvloop==0.24.0"

# What stands between each shape's coroutine and `burn`.
SHAPES = {
    "by_await": ("[task awaited]", "work"),
    "by_gather": ("[task gathered]", "work"),
    "by_nested_gather": ("[task nested]", "work"),
    "by_group": ("[task member]", "work"),
    "by_inspected_group": ("[task inspected]", "work"),
    "by_wait": ("[task waited]", "work"),
    "by_wait_for": ("[task timed]", "work"),
    "by_shield": ("[task shielded]", "work"),
    "by_default_name": ("[task Task-N]", "work"),
    "by_odd_name": ("[task naïve\\x3b\\x0a名前 🐍]", "work"),
    "by_long_name": (f"[task {'x' * 140}...]", "work"),
    "by_own_asyncio": ("execute", "[task query]", "work"),
    "by_subclass": ("[task subclassed]", "work"),
    "by_logged": ("[task logged]", "work"),
    "by_generator": ("produce", "[task produced]", "work"),
    "by_streaming": ("[task consumer]", "consume", "stream"),
    "by_anext": ("[task next]", "stream"),
    "by_awaitable": ("Wrapped.__await__", "by_await", "[task awaited]", "work"),
    "by_two_waiters": ("[task shared]", "work"),
}
EAGER_SHAPES = {
    "by_eager": ("[task Task-N]", "at_once"),
    "by_eager_twice": ("[task outer]", "eager_parent", "[task inner]", "at_once"),
}


def record_shapes(python, rounds, *shapes, flags=(), **run):
    script = TARGETS / "async_shapes.py"
    return record("--async", "-r", 997, *flags, "--", python, script, rounds, *shapes, **run)


def burning(recording):
    """Less the few that say they were cut short, as when the kernel was migrating a page."""
    stacks = recording.stacks.under("burn").functions()
    whole = stacks.where(lambda stack: "[truncated]" not in stack)
    assert stacks.total() - whole.total() <= min(recording.counted("unreadable memory"), 3)
    return whole


def record_scenario(processes, python, *scenario):
    target = processes.target(python, "async_crowd.py", *scenario)

    def attempt():
        recording = record("--async", "-d", 0.3, "-p", target.pid)
        return recording.stacks.under("spin").total() > 3 and recording

    return wait_until(attempt, "samples of the target")


def check_shapes(python, *options, **run):
    shapes = SHAPES | (EAGER_SHAPES if python.version >= (3, 12) else {})
    if "--uvloop" in options and python.version == (3, 13):
        del shapes["by_eager"]  # uvloop passes an option that this version's factory refuses
    stacks = burning(record_shapes(python, 5, *options, *shapes, **run))
    assert set(stacks) == {(*ROOT, shape, *frames, "burn") for shape, frames in shapes.items()}


@pytest.mark.pythons(*ASYNC, core=ASYNC)
def test_every_way_of_waiting_gives_its_exact_stack(python):
    check_shapes(python)


@pytest.mark.pythons("debian", "3.12", "3.13", "3.14", "3.14t", core=["debian"])
def test_every_way_of_waiting_under_uvloop(python):
    check_shapes(python, "--uvloop", env=python.environment_with(UVLOOP))


@pytest.mark.pythons(*ASYNC, core=["3.14t"])
def test_a_loop_for_each_thread(python):
    shapes = ("by_gather", "by_group", "by_await")
    stacks = burning(record_shapes(python, 25, "--threads", *shapes))
    assert set(stacks) == {
        ("[task Task-N]", "main", f"[task loop-{shape}]", "serve", shape, *SHAPES[shape], "burn")
        for shape in shapes
    }


@pytest.mark.pythons("debian", "3.12", "3.14")
def test_the_task_is_found_through_calls_from_c(python):
    """For long enough that the functions get leases."""
    stacks = burning(record_shapes(python, 75, "by_calls_from_c"))
    assert set(stacks) == {(*ROOT, "by_calls_from_c", *["descend"] * 7, "burn")}


@pytest.mark.pythons("debian", "3.14")
def test_a_plain_callback_keeps_its_stack(python):
    recording = record_shapes(python, 10, "by_callback")
    (stack,) = burning(recording)
    assert stack[0] == "<module>" and stack[-3:] == ("Handle._run", "callback", "burn")
    assert "plain stacks" not in recording.stderr


@pytest.mark.pythons("debian", "3.14", "3.15", core=["debian", "3.14"])
def test_a_waiter_is_on_the_line_of_its_await(python):
    source = (TARGETS / "async_shapes.py").read_text().splitlines()
    line = source.index('    await child("awaited")') + 1
    stacks = record_shapes(python, 10, "by_await").stacks.under("burn")
    assert {stack[4] for stack in stacks} == {f"by_await (async_shapes.py:{line})"}


@pytest.mark.pythons("debian", "3.14")
def test_native_frames_stay_inside_the_task(python):
    stacks = burning(record_shapes(python, 20, "by_await", flags=["--native"]))
    assert {stack[:8] for stack in stacks} == {(*ROOT, "by_await", *SHAPES["by_await"], "burn")}
    assert any(len(stack) > 8 for stack in stacks)


@pytest.mark.pythons(*ASYNC, core=["debian", "3.14"])
def test_brief_workers_stand_under_the_right_request(python):
    recording = record("--async", "-r", 1999, "--", python, TARGETS / "async_requests.py", 3)
    spent, stacks = json.loads(recording.stdout), burning(recording)
    assert stacks.total() > 2000
    for kind, seconds in spent.items():
        share = stacks.share(lambda stack, kind=kind: kind in stack)
        assert share == pytest.approx(seconds / sum(spent.values()), abs=0.03)
    assert stacks.share(lambda stack: stack[-2] != f"for_{stack[3]}") < 0.001
    assert len(stacks) == 6


@pytest.mark.pythons("debian", "3.14", core=["debian", "3.14"])
def test_a_chain_past_the_cap_is_truncated(python, processes):
    recording = record_scenario(processes, python, "descend", 100)
    assert set(recording.stacks.functions()) == {
        ("[truncated]", *("[task link]", "descend") * 64, "spin")
    }
    assert recording.counted("chain of tasks") == recording.stacks.total()


@pytest.mark.pythons("debian", "3.14")
def test_a_waiter_past_the_depth_cap_is_truncated(python, processes):
    stacks = record_scenario(processes, python, "recurse", 600).stacks.functions()
    assert set(stacks) == {
        ("[task Task-N]", *["recurse"] * 512, "[truncated]", "[task bottom]", "descend", "spin")
    }


@pytest.mark.pythons("debian", "3.13", "3.14", core=["debian", "3.14"])
def test_a_cycle_is_truncated(python, processes):
    stacks = record_scenario(processes, python, "circle").stacks.functions()
    assert set(stacks) == {
        ("[truncated]", "[task outer]", "circle", "[task inner]", "circle.<locals>.inner", "spin")
    }


def assert_plain(recording, reason):
    assert recording.stderr.count("keeps its plain stacks") == 1 and reason in recording.stderr
    for stack in recording.stacks.under("spin").functions():
        assert stack[0] == "<module>" and "descend" in stack


@pytest.mark.pythons("debian", "3.13", "3.14", "3.15")
def test_a_pure_python_task_keeps_its_stack(python, processes):
    assert_plain(record_scenario(processes, python, "pure"), "pure-Python")


@pytest.mark.pythons("3.12", "debian", "3.14")
def test_a_task_of_another_layout_keeps_its_stack(python, processes):
    assert_plain(record_scenario(processes, python, "resized"), "not laid out like")


@pytest.mark.pythons("3.10", "3.8")
def test_an_old_python_keeps_its_stack(python, processes):
    assert_plain(record_scenario(processes, python, "descend"), "3.11 or later")


@pytest.mark.full
@pytest.mark.parametrize("kernel", ["5.10", "6.1"])
def test_on_an_older_kernel(kernel, tmp_path):
    target = f"{Python('debian').path} {TARGETS}/async_shapes.py 1000000 by_group by_gather"
    script = f"""
        mkfifo /tmp/ready
        {target} >/tmp/ready &
        exec </tmp/ready
        read -r line
        {PYBPF} record --async -r 199 -d 2 -f folded -o - -p $!
    """
    result = Guest(kernel).run(script, tmp_path)
    assert result.returncode == 0, result.stderr[-4000:]
    assert set(Folded.parse(result.stdout).under("burn").functions()) == {
        (*ROOT, shape, *SHAPES[shape], "burn") for shape in ("by_group", "by_gather")
    }


def copy_of_asyncio(python, directory):
    module = Path(python.output("import _asyncio; print(_asyncio.__file__)"))
    return shutil.copy(module, directory), {**os.environ, "PYTHONPATH": str(directory)}


@pytest.mark.pythons("3.14", "3.15", core=["3.14", "3.15"])
def test_exported_offsets_are_found_after_a_late_import(python):
    stderr = record_shapes(python, 70, "by_await", flags=["--verbose"]).stderr
    exporter = python.output(
        "import _asyncio; print(getattr(_asyncio, '__file__', sys.executable))"
    )
    assert f"those that {Path(exporter).resolve()} exports" in stderr


@pytest.mark.pythons("3.14")
def test_exported_offsets_win_over_the_table(python, processes, tmp_path):
    """The Task that is refused above is followed once its module exports its new size."""
    module, environment = copy_of_asyncio(python, tmp_path)
    section = tmp_path / "section"
    subprocess.run(["objcopy", f"--dump-section=.AsyncioDebug={section}", module], check=True)
    (size,) = struct.unpack_from("Q", section.read_bytes())
    section.write_bytes(struct.pack("Q", size + 16) + section.read_bytes()[8:])
    subprocess.run(["objcopy", f"--update-section=.AsyncioDebug={section}", module], check=True)
    target = processes.target(python, "async_crowd.py", "resized", env=environment)

    def followed():
        recording = record("--async", "-d", 0.7, "-p", target.pid)
        assert "plain stacks" not in recording.stderr
        unnamed = "[task Task-N]"
        return recording.stacks.functions()[unnamed, "resized", unnamed, "descend", "spin"]

    wait_until(followed, "a sample under its task")
    assert "2 tasks" in pybpf("tasks", "-p", target.pid).stderr
    target.send_signal(signal.SIGSTOP)
    assert pybpf("dump", "--async", "-p", target.pid).stdout.count("[task Task-N]") == 2


@pytest.mark.pythons("3.14", "3.14t")
def test_the_table_serves_where_the_section_was_dropped(python, tmp_path):
    module, environment = copy_of_asyncio(python, tmp_path)
    subprocess.run(["objcopy", "--rename-section=.AsyncioDebug=.other", module], check=True)
    recording = record_shapes(python, 70, "by_gather", flags=["--verbose"], env=environment)
    assert "exports no offsets" in recording.stderr
    assert set(burning(recording)) == {(*ROOT, "by_gather", *SHAPES["by_gather"], "burn")}


@pytest.mark.pythons("debian", "3.13", "3.14", core=["debian", "3.14"])
@pytest.mark.parametrize(
    ("scenario", "expected"),
    [
        ("stalled", ["block", "blocker", "[task blocker]", "stalled", "[task Task-N]"]),
        ("recurse", ["spin", "descend", "[task bottom]", "recurse", "[task Task-N]"]),
    ],
)
def test_dump_shows_the_task_of_a_blocked_or_busy_loop(python, processes, scenario, expected):
    target = processes.target(python, "async_crowd.py", scenario)

    def names():
        (thread,) = json.loads(pybpf("dump", "--async", "--json", "-p", target.pid).stdout)
        names = [frame["name"] for frame in thread["frames"]]
        return names[:1] == expected[:1] and names

    assert wait_until(names, f"the target to reach {expected[0]}") == expected


@pytest.mark.pythons("debian")
def test_top_counts_by_task(python, processes, tmp_path):
    target = processes.target(python, "async_shapes.py", 10**9, "by_await", "by_group")
    arguments = ("top", "--async", "-r", 499, "-p", target.pid)
    report = json.loads(pybpf(*arguments, "--json", "--iterations", 1).stdout)
    tasks = {row["name"]: row for row in report["tasks"]}
    children = tasks["[task awaited]"]["own_ns"] + tasks["[task member]"]["own_ns"]
    parent = tasks["[task MainThread]"]
    assert parent["total_ns"] == parent["own_ns"] + children > 5 * parent["own_ns"]

    with Terminal(tmp_path) as terminal:
        terminal.run(PYBPF, *arguments)
        terminal.wait("burn")
        terminal.press("a")
        screen = terminal.wait(lambda text: "Tasks of" in text and "[task member]" in text)
        assert "burn" not in screen
        terminal.press("q")
        terminal.wait("status=0")
        terminal.run(PYBPF, "top", "-p", target.pid)
        terminal.wait("burn")
        terminal.press("a")
        terminal.wait("start top with --async")


class Application(WebServer):
    """tests/targets/async_apps.py, answering."""

    def __init__(self, processes, python, kind, *requirements):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port = listener.getsockname()[1]
            self.pid = processes.start(
                *(python, TARGETS / "async_apps.py", kind, listener.fileno()),
                env=python.environment_with(*requirements),
                pass_fds=[listener.fileno()],
            ).pid
        self.get("/quote")

    def crunching(self):
        """The stacks of its work under load, as far as `crunch`, with no qualifiers."""
        found = []

        def enough():
            stacks = record("--async", "-d", 1, "-p", self.pid).stacks.under("crunch")
            for stack, count in stacks.functions().items():
                names = [name.rpartition("<locals>.")[2] for name in stack]
                found.extend([tuple(names[: names.index("crunch")])] * count)
            return len(found) > 100

        with self.under_load(paths=("/quote", "/order")):
            wait_until(enough, "samples of the handlers", timeout=60)
        return found


@pytest.mark.pythons("debian", "3.13", "3.14")
@pytest.mark.parametrize("loop", ["asyncio", "uvloop"])
def test_fastapi_handlers_stand_above_their_work(python, processes, loop):
    requirements = ("fastapi==0.168.4", "uvicorn==0.58.0", UVLOOP)
    stacks = Application(processes, python, loop, *requirements).crunching()
    assert {stack[-3:] for stack in stacks} == {
        ("quote", "[task Task-N]", "price"),
        ("order", "[task pricing]", "price"),
    }
    assert all(stack[0] == "[task Task-N]" and "FastAPI.__call__" in stack for stack in stacks)


@pytest.mark.pythons("debian", "3.13", "3.14")
def test_gevent_handlers_stand_above_their_work(python, processes):
    application = Application(processes, python, "gevent", "gevent==26.9.0", "greenlet==3.5.6")
    stacks = application.crunching()
    assert {stack[-2:] for stack in stacks} == {("app", "quote"), ("app", "order")}
    assert not any("Hub.run" in stack or "<module>" in stack for stack in stacks)

    tasks = json.loads(pybpf("tasks", "--json", "-p", application.pid).stdout)
    named = [(task["name"], [frame["name"] for frame in task["frames"]]) for task in tasks]
    assert ("janitor", ["sleep", "janitor"]) in named
    assert ("main", ["serve_forever", "serve_gevent", "<module>"]) in named
