"""Many threads, rapid forks, CPU starvation and hostile processes."""

import subprocess

import pytest

from support.attach import Recorder
from support.paths import PYBPF, TARGETS
from support.pybpf import Folded, function, record
from support.pythons import Python
from support.targets import peak_resident

DEBIAN, PYTHON = Python("debian"), Python("3.14")


@pytest.mark.parametrize(
    "kind",
    [
        "endless_code",
        *(
            pytest.param(kind, marks=pytest.mark.full)
            for kind in (
                *("endless_stacks", "huge_line_tables", "huge_lengths"),
                *("shifting_memory", "endless_mappings"),
            )
        ),
    ],
)
def test_a_hostile_process_spoils_only_its_own_profile(kind, processes, tmp_path):
    hostile = processes.target(PYTHON, "hostile.py", kind)
    healthy = processes.target(PYTHON, "crowd.py", "threads", 0)
    targets = ["-p", hostile.pid, "-p", healthy.pid]
    recorder = Recorder(processes, tmp_path, "-r", 997, "--processes", *targets)
    spent = float(healthy.communicate("2\n")[0])
    resident = peak_resident(recorder.process.pid)
    assert hostile.poll() is None
    stacks = recorder.stop().stacks
    own = stacks.where(lambda stack: stack[0] == f"[process {healthy.pid}]")
    assert own.under("spin").under("busy").total() > 0.95 * spent * 997
    assert stacks.total() > own.total()
    # The budget for code, a copy of it in the profile, and two seconds of the deepest stacks.
    assert resident < 150e6 or "sanitized" in str(PYBPF)


@pytest.mark.pythons("debian", "3.14")
def test_a_busy_thread_beside_three_thousand_sleeping_ones(python, processes, tmp_path):
    target = processes.target(python, "crowd.py", "threads", 3000)
    recorder = Recorder(processes, tmp_path, "-p", target.pid)
    spent = float(target.communicate("1\n")[0])
    assert recorder.wait().stacks.under("busy").total() > 0.9 * spent * 499


@pytest.mark.parametrize("count", [200, pytest.param(2000, marks=pytest.mark.full)])
def test_a_crowd_of_live_processes_is_all_named(count, processes, tmp_path):
    target = processes.target(DEBIAN, "crowd.py", "processes", count)
    recorder = Recorder(processes, tmp_path, "-r", 4999, "--processes", "-p", target.pid)
    target.communicate("0\n")
    stacks = recorder.wait().stacks
    assert len({stack[0] for stack in stacks.under("member")}) == count
    # A page that is being copied after the fork cannot be read for a moment.
    assert stacks.share(lambda stack: "[unknown]" in stack) < 0.001


def test_a_pid_that_is_used_again_and_again(tmp_path):
    """Two different Pythons and a shell take turns with pid 500."""
    spinner = "import burn\ndef {0}(): burn.spin(0.03)\n{0}()"
    (tmp_path / "turns.sh").write_text(f"""
        reuse() {{ echo 499 >/proc/sys/kernel/ns_last_pid; "$@"; }}
        for i in 1 2 3 4 5 6 7 8; do
            reuse {DEBIAN.path} -c '{spinner.format("old")}'
            reuse sh -c 'i=0; while [ $i -lt 5000 ]; do i=$((i + 1)); done'
            reuse {PYTHON.path} -c '{spinner.format("new")}'
        done
    """)
    command = ["unshare", "--pid", "--fork", "--mount-proc", PYBPF, "record", "--processes"]
    command += ["-f", "folded", "--", "sh", tmp_path / "turns.sh"]
    result = subprocess.run(command, capture_output=True, text=True, check=True, cwd=TARGETS)
    stacks = Folded.parse(result.stdout).under("spin")
    assert {tuple(map(function, stack)) for stack in stacks} == {
        ("[process 500]", "<module>", name, "spin") for name in ("old", "new")
    }
    assert min(stacks.under("old").total(), stacks.under("new").total()) > 0.7 * 8 * 0.03 * 499


def test_rapid_forks_are_sampled_and_named():
    script = (
        "import burn, os\n"
        "def child(): burn.spin(0.001); os._exit(0)\n"
        "for _ in range(1000): os.fork() or child(); os.wait()\n"
    )
    recording = record("-r", 997, "--", DEBIAN, "-S", "-c", script, cwd=TARGETS)
    assert recording.stacks.under("child").total() > 0.6 * 1000 * 0.001 * 997
    assert recording.stacks.share(lambda stack: "[unknown]" in stack) < 0.01


def test_a_closed_pipe_is_an_error_and_no_crash(processes):
    command = [PYBPF, "record", "-f", "folded", "--", DEBIAN, TARGETS / "deep.py", 1]
    recorder = processes.start(*command, stderr=subprocess.PIPE)
    recorder.stdout.close()
    assert "samples taken" in recorder.stderr.read()
    assert recorder.wait() in (0, 1)


@pytest.mark.parametrize(
    ("limit", "words"),
    [("--nofile=16", "Too many open files"), ("--as=24000000", "memory")],
)
def test_a_low_limit_gives_a_clear_error(limit, words):
    command = ["prlimit", limit, PYBPF, "record", "-f", "text", "--", "true"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1
    assert words in result.stderr
