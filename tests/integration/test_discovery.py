"""Which processes are sampled, and from when."""

import os
import re
import shlex
import signal
import subprocess
import uuid
from pathlib import Path

import pytest

from support.attach import Recorder
from support.hosts import build_host
from support.paths import PYBPF, TARGETS
from support.pybpf import Folded, record
from support.pythons import Python
from support.targets import wait_until

DEBIAN = Python("debian")


def check_brief_lives(program):
    script = f'for i in $(seq 60); do "$0" -S {TARGETS}/brief.py; done'
    recording = record("--processes", "--", "sh", "-c", script, program)
    lives = [line.split() for line in recording.stdout.splitlines()]
    counts = [recording.stacks.under(f"[process {pid}]").under("work").total() for pid, _ in lives]
    assert len(counts) == 60
    assert min(counts) > 0
    assert sum(counts) > 0.9 * 499 * sum(float(spent) for _, spent in lives)


@pytest.mark.pythons("debian", "3.12", "3.13", "3.14", "3.15")
def test_sixty_brief_interpreters_are_all_named(python):
    check_brief_lives(python)


def test_sixty_brief_hosts_of_a_shared_libpython_are_all_named(tmp_path):
    check_brief_lives(build_host(tmp_path / "host"))


@pytest.mark.parametrize("shared", [False, True], ids=["linked in", "shared"])
def test_a_known_interpreter_needs_no_help_from_user_space(shared, processes, tmp_path):
    """pybpf is stopped for the whole life of the second process."""
    program = build_host(tmp_path / "host") if shared else DEBIAN
    shell = processes.start("sh", "-c", f'while read _; do "$0" {TARGETS}/brief.py; done', program)
    keeper = processes.target(program, "two_threads.py")
    recorder = Recorder(processes, tmp_path, "--processes", "-p", shell.pid, "-p", keeper.pid)
    recorder.process.send_signal(signal.SIGSTOP)
    pid, spent = shell.communicate("\n")[0].split()
    recorder.process.send_signal(signal.SIGCONT)
    samples = recorder.stop().stacks.under(f"[process {pid}]").under("work")
    assert samples.total() > 0.7 * 499 * float(spent)


def test_threads_that_live_less_than_a_period_are_not_missed():
    recording = record("-r", 199, "--", DEBIAN, TARGETS / "short_threads.py")
    assert recording.stacks.under("work").total() > 0.6 * 199 * float(recording.stdout)


@pytest.mark.timed
@pytest.mark.parametrize(("pause", "widened"), [("pass", False), ("time.sleep(1e-5)", True)])
def test_only_a_target_that_blocks_often_is_sampled_on_every_cpu(pause, widened):
    script = f"import burn, time\nfor _ in burn.rounds(0.6): burn.spin(2e-4); {pause}"
    recording = record("--verbose", "--", DEBIAN, "-c", script, cwd=TARGETS)
    assert ("block very often" in recording.stderr) == widened
    assert recording.stacks.total() > 100


def pids_in(recording):
    return {int(re.fullmatch(r"\[process (\d+)\]", stack[0])[1]) for stack in recording.stacks}


@pytest.fixture
def family(processes):
    """A Python that spins, with a child that does, and a bystander."""
    forever = TARGETS / "forever.py"
    script = f"{DEBIAN.path} {forever} >/dev/null & echo $!; exec {DEBIAN.path} {forever}"
    parent = processes.start("sh", "-c", script)
    child = int(parent.stdout.readline())
    assert parent.stdout.readline() == "ready\n"
    return parent.pid, child, processes.target(DEBIAN, "forever.py").pid


def test_a_pid_includes_its_descendants_and_no_one_else(family):
    parent, child, bystander = family
    assert pids_in(record("--processes", "-d", 0.6, "-p", parent)) == {parent, child}
    assert pids_in(record("--processes", "-d", 0.6, "-p", parent, "--no-children")) == {parent}
    both = record("--processes", "-d", 0.6, "-p", child, "-p", bystander)
    assert pids_in(both) == {child, bystander}


def test_an_exec_into_another_python_is_followed():
    script = (
        "import os, sys, burn\n"
        "def before(): burn.spin(0.2)\n"
        "before()\n"
        "script = 'import burn\\ndef after(): burn.spin(0.2)\\nafter()'\n"
        "os.execv(sys.argv[1], [sys.argv[1], '-c', script])"
    )
    stacks = record("--", DEBIAN, "-c", script, Python("3.14"), cwd=TARGETS).stacks
    assert min(stacks.under("before").total(), stacks.under("after").total()) > 70


@pytest.fixture
def cgroup():
    mount = next(
        p
        for p in map(Path, ["/sys/fs/cgroup", "/sys/fs/cgroup/unified"])
        if (p / "cgroup.controllers").exists()
    )
    inner = mount / f"pybpf-test-{uuid.uuid4().hex}" / "inner"
    inner.mkdir(parents=True)
    yield inner
    wait_until(lambda: not (inner / "cgroup.procs").read_text(), "the cgroup to empty")
    inner.rmdir()
    inner.parent.rmdir()


def test_a_cgroup_covers_its_subtree_and_newcomers(cgroup, processes, tmp_path):
    early, late, _ = (processes.target(DEBIAN, "forever.py") for _ in range(3))
    (cgroup / "cgroup.procs").write_text(str(early.pid))
    recorder = Recorder(processes, tmp_path, "--processes", "-d", 1, "--cgroup", cgroup.parent)
    (cgroup / "cgroup.procs").write_text(str(late.pid))
    assert pids_in(recorder.wait()) == {early.pid, late.pid}


def test_inside_a_pid_namespace_it_sees_that_one_and_its_pids(processes):
    processes.target(DEBIAN, "forever.py")
    forever = f"{DEBIAN.path} {TARGETS}/forever.py >/dev/null"
    script = f"""
        {forever} & echo $! >&2
        unshare --pid --fork {forever} &
        until pgrep -P $! >&2; do sleep 0.02; done
        exec {shlex.quote(os.fspath(PYBPF))} record -a -d 1 --processes -f folded
    """
    command = ["unshare", "--pid", "--fork", "--mount-proc", "sh", "-c", script]
    result = subprocess.run(command, capture_output=True, text=True, check=True, timeout=60)
    roots = {stack[0] for stack in Folded.parse(result.stdout)}
    assert roots == {f"[process {pid}]" for pid in result.stderr.splitlines()[:2]}
