"""pybpf as a process: what it inherits, what it overwrites, and what it leaves behind."""

import json
import os
import re
import signal
import subprocess

import pytest

from support.agent import Agent, start_service, window_paths
from support.paths import PYBPF
from support.pybpf import Folded, pybpf, record
from support.pythons import Python
from support.targets import wait_until

PYTHON = Python("debian")
NOBODY = 65534
SPIN = "import time\nwhile time.process_time() < 0.3: pass"


def test_with_sigchld_ignored_the_status_comes_and_the_command_inherits_it():
    code = "import signal, sys; sys.exit(7 if signal.getsignal(17) == signal.SIG_IGN else 8)"
    ignore = {"preexec_fn": lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN)}
    record("--", PYTHON, "-c", code, status=7, timeout=20, **ignore)


@pytest.mark.parametrize("closed", [(2,), (0, 1, 2)], ids=["stderr", "all"])
def test_closed_streams_stay_closed_and_out_of_the_file(closed, tmp_path):
    code = f"{SPIN}\nimport os\nassert not os.path.exists('/proc/self/fd/2')"
    output = tmp_path / "profile.folded"
    close = {"preexec_fn": lambda: [os.close(fd) for fd in closed]}
    pybpf("record", "--verbose", "-o", output, "--", PYTHON, "-c", code, **close)
    assert "pybpf" not in output.read_text()
    assert Folded.parse(output.read_text()).total() > 50


def test_a_closed_stdout_is_an_error():
    result = pybpf("report", "-", input="a 1\n", status=1, preexec_fn=lambda: os.close(1))
    assert "cannot write to stdout" in result.stderr


@pytest.mark.parametrize("command", ["latency", "gc"])
def test_an_older_log_outlives_a_wrong_pid(command, tmp_path):
    log = tmp_path / "pauses.jsonl"
    log.write_text("older\n")
    pybpf(command, "-o", log, "-p", 2**31 - 1, status=1)
    assert log.read_text() == "older\n"
    code = "import gc, time; time.sleep(0.3); gc.collect()"
    pybpf(command, "-o", log, "--threshold", "1us", "--", PYTHON, "-c", code)
    assert [json.loads(line) for line in log.read_text().splitlines()]


def test_an_older_log_of_requests_outlives_a_wrong_pid(tmp_path):
    log = tmp_path / "requests.jsonl"
    log.write_text("older\n")
    pybpf("requests", "--json", "-o", log, "-p", 2**31 - 1, status=1)
    assert log.read_text() == "older\n"


@pytest.mark.timed
@pytest.mark.parametrize("offset", [600, -5])
def test_wall_time_inside_a_time_namespace(offset):
    code = """
import time
def nap(): time.sleep(0.5)
start = time.monotonic(); nap(); print(time.monotonic() - start)"""
    unshare = ["unshare", "--time", "--fork", f"--monotonic={offset}"]
    command = [PYBPF, "record", "--mode", "wall", "-f", "folded", "-o", "/dev/stdout"]
    said = subprocess.check_output([*unshare, *command, "--", PYTHON, "-c", code], text=True)
    seconds, folded = said.split("\n", 1)
    assert Folded.parse(folded).under("nap").total() / 499 == pytest.approx(float(seconds), rel=0.1)


@pytest.mark.parametrize("target", ["file", "directory", "device", "new"])
def test_another_users_link_in_a_sticky_directory_is_refused(target, tmp_path):
    sticky, private = tmp_path / "sticky", tmp_path / "private"
    sticky.mkdir()
    sticky.chmod(0o1777)
    private.mkdir()
    (private / "file").write_text("precious\n")
    link = sticky / "link"
    link.symlink_to({"directory": private, "device": "/dev/null"}.get(target, private / target))
    output = link / "file" if target == "directory" else link
    arguments = ("report", "-", "-f", "folded", "-o", output)

    os.lchown(link, NOBODY, NOBODY)
    assert "another user's symbolic link" in pybpf(*arguments, input="a 1\n", status=1).stderr
    assert [path.read_text() for path in private.iterdir()] == ["precious\n"]

    os.lchown(link, 0, 0)
    pybpf(*arguments, input="a 1\n")
    assert link.is_symlink()
    assert output.read_text() == ("" if target == "device" else "a 1\n")


def test_descendants_that_outlive_the_command_are_named(processes, tmp_path):
    code = "import os, sys\nif pid := os.fork(): print(pid, flush=True)\nelse: sys.stdin.read()"
    command = [PYBPF, "record", "-o", tmp_path / "profile.folded", "--", PYTHON, "-c", code]
    recorder = processes.start(*command, stderr=subprocess.PIPE)
    orphan = int(recorder.stdout.readline())
    assert recorder.wait(timeout=20) == 0
    said = recorder.communicate()[1]
    assert "left 1 descendant running" in said
    assert f"-p {orphan}" in said
    assert "descendant" not in record("--", PYTHON, "-c", SPIN).stderr


def test_the_closing_line_gives_advice_only_for_a_large_loss():
    at_exit = "import ctypes; c = ctypes.CDLL(None); c.__cxa_atexit(c.usleep, 300000, 0)"
    lossy = record("--mode", "wall", "--", PYTHON, "-c", at_exit).stderr.splitlines()[-1]
    assert re.search(r"outside any Python frame.*\. Add --native", lossy)
    sound = record("--", PYTHON, "-c", SPIN.replace("0.3", "1")).stderr.splitlines()[-1]
    assert "samples taken" in sound
    assert "--native" not in sound


def test_the_agent_keeps_to_a_store_that_is_swapped_for_a_link(processes, tmp_path):
    store, moved, elsewhere = tmp_path / "store", tmp_path / "moved", tmp_path / "elsewhere"
    elsewhere.mkdir()
    Agent(processes, store, "-p", start_service(processes).pid)
    store.rename(moved)
    store.symlink_to(elsewhere)
    before = len(window_paths(moved))
    wait_until(lambda: len(window_paths(moved)) > before + 1, "two more windows")
    assert not list(elsewhere.iterdir())
