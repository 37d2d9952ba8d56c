"""The modes wall, offcpu and gil: each thread gets its time, under the right reason."""

import json
import os
import signal
import tempfile
import time
from pathlib import Path

import pytest

from support.attach import Recorder
from support.paths import ROOT, TARGETS
from support.pauses import ask
from support.pybpf import function, pybpf, record
from support.pythons import Python
from support.targets import wait_until

RATE = 499
EVERYWHERE = pytest.mark.pythons("debian", "3.8", "3.9", "3.12", "3.13", "3.14", "3.15")


def reason(stack):
    return stack[-1][len("[wait ") : -1] if stack[-1].startswith("[wait ") else None


def share(stacks, *reasons):
    """Of the time that the machine's other work has left them."""
    own = stacks.where(lambda stack: reason(stack) != "run queue")
    return own.share(lambda stack: reason(stack) in reasons)


@pytest.mark.timed
@EVERYWHERE
def test_four_threads_get_their_wall_time(processes, python):
    target = processes.target(python, "four_waits.py")
    stacks = record("--mode", "wall", "-d", 2, "-p", target.pid).stacks

    for name, why in ("asleep", "sleep"), ("locked_out", "lock"), ("starved", "gil"):
        assert share(stacks.under(name), why) > 0.95, name
    assert share(stacks.under("holder"), None, "gil") == 1
    assert share(stacks.under("holder"), None) > 0.5
    for name in "asleep", "locked_out":
        assert {reason(stack) for stack in stacks.under(name)} in ({"sleep"}, {"lock"})
    # A busy machine may be late to stop the recording, but is equally so for all.
    elapsed = stacks.under("main").total()
    assert 0.95 < elapsed / (2 * RATE) < 1.25
    for name in "asleep", "locked_out", "starved", "holder":
        assert stacks.under(name).total() == pytest.approx(elapsed, rel=0.05), name


@pytest.mark.parametrize(
    ("flags", "present", "absent"),
    [
        (["--mode", "offcpu"], ["asleep", "locked_out", "starved"], []),
        (["--mode", "gil"], ["starved"], ["asleep", "locked_out", "main"]),
        (["-i"], ["asleep", "holder"], []),
        (["-i", "--gil"], ["holder"], ["asleep", "locked_out", "main"]),
    ],
    ids=["offcpu", "gil", "idle", "holding"],
)
def test_a_mode_counts_only_its_own_time(processes, flags, present, absent):
    target = processes.target(Python("3.13"), "four_waits.py")
    recording = record(*flags, "-d", 0.6, "-p", target.pid)
    stacks = recording.stacks

    assert all(stacks.under(name).total() > 20 for name in present)
    assert not any(stacks.under(name) for name in absent)
    reasons = {reason(stack) for stack in stacks}
    if "offcpu" in flags:
        assert None not in reasons
    if "gil" in flags:
        assert reasons == {"gil"}
    if "--gil" in flags:
        assert reasons <= {None, "run queue"}
    assert stacks.total() == pytest.approx(recording.taken, rel=0.05)


@pytest.fixture
def scratch():
    """A file on a disk, which the temporary directory may not be."""
    with tempfile.NamedTemporaryFile(dir=ROOT / "build") as file:
        yield file


@pytest.mark.timed
@pytest.mark.pythons("debian", "3.9", "3.14t", "3.15")
def test_each_wait_has_its_reason(processes, tmp_path, scratch, python):
    target = processes.target(python, "reasons.py", scratch.name)
    recorder = Recorder(processes, tmp_path, "--mode", "offcpu", "-r", 4999, "-p", target.pid)
    assert ask(target) == "done\n"
    stacks = recorder.stop().stacks

    for why in "sleep", "lock", "network", "child", "other", "disk", "page fault":
        assert share(stacks.under("for_" + why.replace(" ", "_")), why) > 0.8, why
    assert share(stacks.under("for_network_by_read"), "network") > 0.8
    slept = stacks.under("for_sleep").where(lambda stack: reason(stack) == "sleep")
    assert slept.total() == pytest.approx(0.15 * 4999, rel=0.05)


@pytest.mark.timed
def test_many_short_waits_add_up(tmp_path):
    """Nearly all of them are too short to be looked at."""
    program = "import time\nstart = time.monotonic()\nwhile time.monotonic() < start + 1:\n"
    program += "    time.sleep(0.0001)\nprint(time.monotonic() - start)"
    (tmp_path / "naps.py").write_text(program)
    recording = record("--mode", "wall", "--", Python("3.14"), tmp_path / "naps.py")

    stacks = recording.stacks.where(lambda stack: "naps.py" in stack[0])
    assert stacks.total() == pytest.approx(float(recording.stdout) * RATE, rel=0.15)
    assert share(stacks, "sleep") > 0.6


def test_a_new_thread_has_not_been_waiting(processes, tmp_path):
    target = processes.target(Python("debian"), "collector.py", 1000)
    recorder = Recorder(processes, tmp_path, "--mode", "offcpu", "--native", "-p", target.pid)
    time.sleep(0.3)
    ask(target, "full")
    stacks = recorder.stop().stacks
    assert stacks.total() > 100
    assert not stacks.where(lambda stack: reason(stack) == "child")


def test_a_stopped_process_is_not_said_to_sleep(processes):
    target = processes.target(Python("debian"), "reasons.py")
    os.kill(target.pid, signal.SIGSTOP)
    wait_until(lambda: ") T " in Path(f"/proc/{target.pid}/stat").read_text(), "the stop")
    assert share(record("--mode", "wall", "-d", 0.3, "-p", target.pid).stacks, "other") == 1


@pytest.fixture
def quota():
    """The cgroup.procs of a cgroup that may run for a fifth of the time."""
    root = Path("/sys/fs/cgroup")
    unified = not (root / "cpu/cpu.cfs_quota_us").exists()
    group = Path(tempfile.mkdtemp(prefix="pybpf-", dir=root if unified else root / "cpu"))
    if unified:
        (group / "cpu.max").write_text("20000 100000")
    else:
        (group / "cpu.cfs_quota_us").write_text("20000")
    yield group / "cgroup.procs"
    wait_until(lambda: not (group / "cgroup.procs").read_text(), "the cgroup to empty")
    group.rmdir()


def test_throttling_is_told_from_the_run_queue(quota, processes):
    target = processes.start(Python("debian"), "-c", "print(flush=True)\nwhile True: pass")
    target.stdout.readline()
    quota.write_text(str(target.pid))
    stacks = record("--mode", "wall", "-d", 1, "-p", target.pid).stacks
    assert stacks.share(lambda stack: reason(stack) in ("throttled", "run queue")) > 0.7
    assert {reason(stack) for stack in stacks} - {"run queue"} == {None, "throttled"}


def test_waits_have_native_and_kernel_frames(processes):
    target = processes.target(Python("3.13"), "four_waits.py")
    stacks = record("--mode", "gil", "--native", "--kernel", "-d", 0.5, "-p", target.pid).stacks
    starved = stacks.under("starved")
    assert starved.share(lambda stack: "take_gil" in map(function, stack)) > 0.95
    assert starved.share(lambda stack: "do_syscall_64_[k]" in stack) > 0.95
    assert {stack[-1] for stack in starved} == {"[wait gil]"}


@pytest.mark.timed
@pytest.mark.pythons("3.14", "debian")
def test_wall_time_includes_suspended_tasks(processes, python):
    target = processes.target(python, "stalls.py", "asyncio", "suspended")
    assert ask(target) == "suspended\n"
    stacks = record("--mode", "wall", "--async", "-d", 1, "-p", target.pid).stacks

    elapsed = stacks.where(lambda stack: reason(stack) == "network").total()
    assert elapsed > 0.9 * RATE
    assert stacks.under("poll_forever").total() == pytest.approx(3 * elapsed, rel=0.05)
    assert share(stacks.under("poll_forever"), "sleep") == 1
    assert stacks.under("wait_for_lock").total() == pytest.approx(elapsed, rel=0.05)
    assert share(stacks.under("wait_for_lock"), "lock") == 1


def top(*arguments):
    output = pybpf("top", "--json", "--iterations", 3, "--interval", 0.5, *arguments).stdout
    return [json.loads(line) for line in output.splitlines()]


@pytest.mark.timed
def test_top_shows_blocked_threads_in_each_interval(processes):
    target = processes.target(Python("debian"), "four_waits.py")
    reports = top("--mode", "wall", "-p", target.pid)
    for report in reports:
        totals = {row["name"]: row["total_ns"] for row in report["functions"]}
        assert totals["asleep"] == pytest.approx(report["duration_ns"], rel=0.2)


@pytest.mark.timed
def test_top_shows_the_use_of_the_gil_and_the_collector(processes):
    contended = processes.target(Python("debian"), "four_waits.py")
    [row] = top("-p", contended.pid)[-1]["processes"]
    assert row["gil_percent"] == pytest.approx(row["cpu_percent"], abs=20)
    assert row["gil_percent"] > 0
    assert 30 < row["gil_wait_percent"] < 130
    assert row["gc_percent"] == 0
    contended.kill()

    collecting = processes.target(Python("debian"), "collector.py", 200_000)
    print("full\n" * 1000, file=collecting.stdin, flush=True)
    [row] = top("-r", 997, "-p", collecting.pid)[-1]["processes"]
    assert row["gc_percent"] > 0.7 * row["gil_percent"] > 0
    assert row["gil_wait_percent"] < 20


def test_a_free_threaded_build_says_that_it_has_no_gil():
    script = TARGETS / "two_functions.py"
    recording = record("--mode", "gil", "--", Python("3.14t"), script, 0.1)
    assert "free-threaded build, which has no GIL" in recording.stderr
    assert not recording.stacks


@pytest.mark.parametrize("flags", [["--mode", "lazy"], ["--mode", "gil", "--gil"]])
def test_wrong_usage(flags):
    assert "gil" in pybpf("record", *flags, "-p", 1, status=2).stderr
