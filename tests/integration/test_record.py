"""How `record` treats its command, its user and the kernel."""

import os
import pty
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.attach import Recorder, descriptors
from support.paths import PYBPF, TARGETS
from support.pybpf import pybpf, record
from support.pythons import Python
from support.targets import wait_until

DEBIAN = Python("debian")


def test_the_command_keeps_its_streams_and_gives_its_status():
    script = "import sys; print(input().upper()); print('aside', file=sys.stderr); sys.exit(7)"
    recording = record("--", DEBIAN, "-c", script, input="hello\n", status=7)
    assert recording.stdout == "HELLO\n"
    assert recording.stderr.splitlines()[0] == "aside"
    assert "samples taken" in recording.stderr.splitlines()[-1]
    record("--", DEBIAN, "-c", "import os; os.kill(os.getpid(), 9)", status=137)


def test_the_command_inherits_nothing_of_ours():
    script = "grep -E 'Sig(Blk|Ign)' /proc/self/status; ls /proc/self/fd; ulimit -n"
    assert record("--", "sh", "-c", script).stdout == subprocess.check_output(
        ["sh", "-c", script], text=True
    )


def test_under_sudo_the_command_and_the_file_are_the_users():
    with tempfile.TemporaryDirectory() as directory:
        os.chown(directory, 65534, 65534)
        output = Path(directory, "out.folded")
        env = {**os.environ, "SUDO_UID": "65534", "SUDO_GID": "65534"}
        script = "import os; print(*os.getresuid(), os.getgid(), 0 in os.getgroups())"
        script += "; sum(range(5000000))"
        result = pybpf("record", "-o", output, "--", DEBIAN, "-c", script, env=env)
        assert result.stdout.split() == ["65534"] * 4 + ["False"]
        assert output.stat().st_uid == 65534
        assert "<module> (<string>:1)" in output.read_text()


def test_a_signal_to_pybpf_reaches_the_command_and_the_profile_is_written(processes, tmp_path):
    recorder = Recorder(processes, tmp_path, "--", DEBIAN, TARGETS / "forever.py")
    assert recorder.process.stdout.readline() == "ready\n"
    recorder.process.send_signal(signal.SIGTERM)
    assert recorder.wait(status=128 + signal.SIGTERM).stacks.total() > 0


def test_progress_shows_on_a_terminal_and_ctrl_c_ends_the_recording(processes, tmp_path):
    target = processes.target(DEBIAN, "forever.py")
    ours, theirs = pty.openpty()
    command = [
        "setsid",
        "-w",
        "--ctty",
        PYBPF,
        "record",
        "-o",
        tmp_path / "p.txt",
        "-p",
        target.pid,
    ]
    recorder = processes.start(*command, stdin=theirs, stderr=theirs)
    screen = b""
    while not re.search(rb"[1-9]\d* samples of 1 process; Ctrl-C", screen):
        screen += os.read(ours, 4096)
    os.write(ours, b"\x03")
    assert recorder.wait(timeout=30) == 0
    assert "busy" in (tmp_path / "p.txt").read_text()
    os.close(ours)
    os.close(theirs)


def test_threads_and_processes_become_roots(processes, tmp_path):
    target = processes.target(DEBIAN, "two_threads.py")
    recorder = Recorder(
        processes, tmp_path, "--threads", "--processes", "--no-lines", "-p", target.pid
    )
    target.communicate("0.5\n")
    stacks = recorder.wait().stacks
    assert {stack[:2] for stack in stacks.under("first")} == {
        (f"[process {target.pid}]", "[thread the first]")
    }
    assert any(stack[-1] == "spin (burn.py)" for stack in stacks)


def test_py_spys_spellings_work(tmp_path):
    flags = ["-s", "-t", "-F", "--nonblocking", "--full-filenames", "-f", "raw", "-r", 200]
    stacks = record(*flags, "--", DEBIAN, TARGETS / "deep.py", 1).stacks.under("spin")
    assert {(s[0], s[-1]) for s in stacks} == {("[thread MainThread]", f"spin ({TARGETS}/burn.py)")}


def kernel_objects(pid):
    found = set()
    for fd in descriptors(pid):
        info = Path(f"/proc/{pid}/fdinfo/{fd}").read_text()
        found.update(re.findall(r"^(prog|map|link)_id:\s*(\d+)", info, re.M))
    return found


def test_sigkill_leaves_the_target_running_and_the_kernel_clean(processes, tmp_path):
    def exists(kind, number):
        show = [shutil.which("bpftool"), kind, "show", "id", number]
        return subprocess.run(show, capture_output=True).returncode == 0

    target = processes.target(DEBIAN, "two_threads.py")
    recorder = Recorder(processes, tmp_path, "-p", target.pid)
    objects = kernel_objects(recorder.process.pid)
    assert {kind for kind, number in objects if exists(kind, number)} == {"prog", "map", "link"}
    recorder.process.kill()
    wait_until(lambda: not any(exists(*each) for each in objects), "the kernel to be clean")
    assert float(target.communicate("0.05\n")[0]) > 0
    assert list(tmp_path.iterdir()) == []


def test_a_full_ring_is_counted_and_the_sums_add_up(processes, tmp_path):
    def cpu_ticks():
        return sum(map(int, Path(f"/proc/{target.pid}/stat").read_text().split()[13:15]))

    target = processes.target(DEBIAN, "forever.py", 3000)
    recorder = Recorder(processes, tmp_path, "-r", 1999, "-p", target.pid)
    recorder.process.send_signal(signal.SIGSTOP)
    start = cpu_ticks()
    wait_until(lambda: cpu_ticks() > start + 50 * os.cpu_count(), "the ring to fill", timeout=120)
    recorder.process.send_signal(signal.SIGCONT)
    recording = recorder.stop()
    assert recording.counted("full ring") > 0
    assert recording.stacks.total() + recording.counted("full ring") == recording.taken
    assert {len(stack) for stack in recording.stacks} == {3002}


def test_a_full_disk_leaves_no_half_file_and_keeps_the_old_one(tmp_path):
    script = f"""
        mount -t tmpfs -o size=8k none {tmp_path} && cd {tmp_path} && echo old >p.folded
        {PYBPF} record -o p.folded -- {DEBIAN.path} {TARGETS}/deep.py 2000
        echo $? $(ls -A) $(cat p.folded)
    """
    result = subprocess.run(
        ["unshare", "--mount", "sh", "-c", script], capture_output=True, text=True
    )
    assert result.stdout == "1 p.folded old\n"
    assert "No space left" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["-p", "4194303"], 1, "there is no process 4194303"),
        (["-p", "abc"], 2, "'abc' is not a process id"),
        (["--", "no-such-program"], 1, "no-such-program: command not found"),
        (["--", "/etc/passwd"], 1, "cannot run /etc/passwd: Permission denied"),
        (["--cgroup", "/no/such/group"], 1, "cannot open the cgroup /no/such/group"),
        *((["-r", r, "--", "true"], 2, "is not a rate") for r in ("0", "-5", "1e9", "999999", "x")),
        *((["-d", d, "--", "true"], 2, "is not a duration") for d in ("0", "-1", "5x", "nan", "")),
        ([], 2, "no target"),
        (["-p", "1", "--", "true"], 2, "choose only one"),
        (["app.py"], 2, "a command after --"),
    ],
)
def test_bad_input_names_its_cause(arguments, status, words, tmp_path):
    result = pybpf("record", *arguments, status=status, cwd=tmp_path)
    assert words in result.stderr
    assert 2 <= len(result.stderr.splitlines()) <= 4
    assert (result.stdout, list(tmp_path.iterdir())) == ("", [])


def test_an_unwritable_output_is_found_before_the_command_runs(tmp_path):
    result = pybpf("record", "-o", tmp_path / "no/p.folded", "--", "echo", "ran", status=1)
    assert "no/p.folded" in result.stderr
    assert result.stdout == ""


def test_without_privileges_it_says_to_use_sudo():
    command = ["setpriv", "--bounding-set=-all", PYBPF, "record", "-f", "text", "--", "echo", "ran"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (1, "")
    assert "sudo" in result.stderr
    assert len(result.stderr.splitlines()) <= 5


def test_without_btf_it_says_so():
    script = f"mount -t tmpfs none /sys/kernel/btf && exec {PYBPF} record -f text -- true"
    result = subprocess.run(
        ["unshare", "--mount", "sh", "-c", script], capture_output=True, text=True
    )
    assert result.returncode == 1
    assert "CONFIG_DEBUG_INFO_BTF" in result.stderr
