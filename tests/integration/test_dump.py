"""dump, against what the target itself says of its threads."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from support.guest import Guest
from support.paths import PYBPF, TARGETS
from support.pybpf import pybpf, record
from support.pythons import CPYTHONS, Python
from support.targets import wait_until

DEBIAN = Python("debian")
every_python = pytest.mark.pythons(*CPYTHONS, core=["debian", "3.8", "3.12", "3.14t", "3.15"])


def dump(pid, *options, **run):
    return json.loads(pybpf("dump", "--json", "-p", pid, *options, **run).stdout)


def names(thread):
    return [frame["name"] for frame in thread["frames"]]


def status(pid, tid=None):
    text = Path(f"/proc/{pid}/task/{tid or pid}/status").read_text()
    return dict(line.split(":\t", 1) for line in text.splitlines() if ":\t" in line)


def wait_for_sleep(pid):
    wait_until(lambda: status(pid)["State"][0] == "S", "the target to block")


def as_the_target_says(threads):
    return [
        {
            "name": thread["thread_name"],
            "id": thread["thread_id"],
            "tid": thread["os_thread_id"],
            "stack": [[f["name"], f["filename"], f["line"]] for f in thread["frames"]],
        }
        for thread in threads
    ]


def by_tid(threads):
    return {thread["tid"]: thread for thread in threads}


def check_blocked_threads(python, count, processes):
    target = processes.target(python, "blocked.py", count)
    wait_for_sleep(target.pid)
    tids = os.listdir(f"/proc/{target.pid}/task")

    def switches():
        return [status(target.pid, tid)["voluntary_ctxt_switches"] for tid in tids]

    before = switches()
    main, *threads = dump(target.pid)
    assert switches() == before, "a thread cannot be stopped without being woken"

    print(file=target.stdin, flush=True)
    truth = json.loads(target.stdout.readline())
    assert len(truth) == len(threads) == count
    assert by_tid(as_the_target_says(threads)) == by_tid(truth)
    assert (main["thread_name"], main["os_thread_id"]) == ("MainThread", target.pid)
    assert not any(thread["active"] or thread["owns_gil"] for thread in [main, *threads])


@every_python
def test_fifty_blocked_threads_equal_current_frames(python, processes):
    check_blocked_threads(python, 50, processes)


@pytest.mark.full
def test_three_thousand_threads(processes):
    check_blocked_threads(Python("3.13"), 3000, processes)


@every_python
def test_a_running_thread_is_active_and_holds_the_gil(python, processes):
    target = processes.target(python, "restless.py", "count")
    wait_until(lambda: "pipe" in Path(f"/proc/{target.pid}/wchan").read_text(), "it to read")
    main, busy = dump(target.pid, "-l")
    assert (main["active"], main["owns_gil"], main["state"]) == (False, False, "sleeping")
    assert (busy["active"], busy["owns_gil"]) == (True, not python.name.endswith("t"))
    assert (busy["thread_name"], names(busy)[:2]) == ("count", ["count", "run"])
    values = {local["name"]: local["repr"] for local in busy["frames"][0]["locals"]}
    assert (values["label"], values["limit"]) == ("'busy'", "7")


@pytest.mark.pythons("3.12", "3.9", "3.14t", "debian")
def test_threads_that_never_hold_still_give_only_stacks_that_existed(python, processes):
    target = processes.target(python, "restless.py", *["nap"] * 6, *["spin"] * 2)
    for _ in range(8):
        _, *threads = dump(target.pid)
        assert len(threads) == 8
        assert sum(thread["owns_gil"] for thread in threads) <= 1
        for thread in threads:
            leaf = thread["thread_name"]
            chains = rf"{leaf} (red ){{41}}|{leaf} (blue ){{26}}|(red ){{,41}}|(blue ){{,26}}"
            root = "alternate run _bootstrap_inner _bootstrap"
            assert re.fullmatch(f"({chains}){root}", " ".join(names(thread))), thread["problem"]


@every_python
def test_locals_read_as_repr_does_within_bounds(python, processes):
    target = processes.start(python, TARGETS / "variables.py")
    truth = json.loads(target.stdout.readline())
    wait_for_sleep(target.pid)
    hold, outer, module = dump(target.pid, "--locals")[0]["frames"]
    seen = {local["name"]: local for local in hold["locals"]}

    assert {name: local["addr"] for name, local in seen.items()} == {
        name: address for name, (address, _) in truth.items()
    }
    for name, (_, expected) in truth.items():
        assert expected in (None, seen[name]["repr"])
    arguments = {name for name, local in seen.items() if local["arg"]}
    assert arguments == {"number", "captured", "rest", "keyword", "options"}
    assert seen["plain"]["repr"] == f"<Plain at {truth['plain'][0]:#x}>"
    assert seen["loud"]["repr"] == "'a'"
    assert re.fullmatch(r"'x{100,200}'\.\.\.", seen["long_text"]["repr"])
    assert re.fullmatch(r"\[0, 1, 2, [\d, ]{50,300}\.\.\.\]", seen["long_list"]["repr"])
    assert re.fullmatch(r"\[{2,6}\.\.\.\]{2,6}", seen["cycle"]["repr"])
    assert re.fullmatch(r"<int of about 301\d\d digits>", seen["huge"]["repr"])
    assert {local["name"] for local in outer["locals"]} == {"free", "hold"}
    assert module["locals"] == []


def test_text_and_py_spys_keys_and_spellings(processes):
    target = processes.start(DEBIAN, TARGETS / "variables.py")
    target.stdout.readline()
    wait_for_sleep(target.pid)
    result = pybpf("dump", "-l", "-s", "--nonblocking", "--pid", target.pid)
    assert result.stdout.startswith(f"Process {target.pid}: /usr/bin/python3 ")
    assert (
        f'Thread {target.pid} "MainThread" (sleeping)\n    outer.<locals>.hold (' in result.stdout
    )
    assert "        Arguments:\n            number: 42\n" in result.stdout
    assert "\x1b" not in result.stdout
    assert result.stderr == "pybpf: 1 thread\n"
    assert f"({TARGETS}/variables.py:" in pybpf("dump", "--full-filenames", "-p", target.pid).stdout

    (thread,) = json.loads(pybpf("dump", "-j", "-p", target.pid).stdout)
    assert (thread["pid"], thread["runtime"]) == (target.pid, "CPython")
    assert thread["frames"][0] | {"line": 0} == {
        "name": "hold",
        "qualname": "outer.<locals>.hold",
        "filename": f"{TARGETS}/variables.py",
        "short_filename": "variables.py",
        "module": None,
        "line": 0,
        "kind": "python",
        "locals": None,
    }


@pytest.mark.pythons(*CPYTHONS, core=["3.13"])
def test_the_main_thread_has_its_name_without_threading(python, processes):
    code = "import sys; print('threading' in sys.modules, flush=True); sys.stdin.read()"
    target = processes.start(python, "-S", "-c", code)
    assert target.stdout.readline() == "False\n"
    assert [thread["thread_name"] for thread in dump(target.pid)] == ["MainThread"]


def test_profiles_have_the_programs_names_for_its_threads(processes):
    target = processes.target(DEBIAN, "restless.py", "spin", "count")
    stacks = record("--threads", "-d", 0.5, "-p", target.pid).stacks
    assert {stack[0] for stack in stacks.under("alternate")} == {"[thread spin]"}
    assert {stack[0] for stack in stacks.under("count")} == {"[thread count]"}


def test_children_are_included_unless_left_out(processes):
    code = "import os, sys; child = os.fork(); child and print(child, flush=True); sys.stdin.read()"
    parent = processes.start(DEBIAN, "-c", code)
    child = int(parent.stdout.readline())
    assert {thread["pid"] for thread in dump(parent.pid)} == {parent.pid, child}
    assert {thread["pid"] for thread in dump(parent.pid, "--no-children")} == {parent.pid}


def test_a_process_that_someone_else_has_stopped(processes):
    target = processes.target(DEBIAN, "blocked.py", 1)
    target.send_signal(signal.SIGSTOP)
    os.waitpid(target.pid, os.WUNTRACED)
    threads = dump(target.pid)
    assert [thread["state"] for thread in threads] == ["stopped"] * 2
    assert "descend" in names(threads[1])


def test_a_target_in_a_nested_pid_namespace(processes):
    wrapper = processes.start("unshare", "--pid", "--fork", DEBIAN, TARGETS / "blocked.py", 0)
    wrapper.stdout.readline()
    (thread,) = dump(wrapper.pid)
    assert status(thread["os_thread_id"])["NSpid"].endswith("\t1")
    assert names(thread) == ["<module>"]


@pytest.mark.parametrize("start", [["-c", "import company.app.jobs"], ["-m", "company.app.jobs"]])
def test_a_namespace_package_is_named_from_sys_path(start, processes, tmp_path):
    (tmp_path / "company/app").mkdir(parents=True)
    (tmp_path / "company/app/jobs.py").write_text("print(flush=True); input()")
    target = processes.start(DEBIAN, *start, cwd=tmp_path)
    target.stdout.readline()
    assert dump(target.pid)[0]["frames"][0]["short_filename"] == "company/app/jobs.py"


@pytest.mark.parametrize(
    ("damage", "exit_status", "reason"),
    [
        ("offsets", 1, "debug offsets are corrupt"),
        ("frames", 1, "cyclic frame list"),
        ("threads", 0, "cyclic or endless thread list"),
    ],
)
def test_a_damaged_process_gives_its_reason(damage, exit_status, reason, processes):
    damaged = processes.target(Python("3.14"), "damaged.py", damage)
    result = pybpf("dump", "-p", damaged.pid, status=exit_status)
    assert reason in result.stdout + result.stderr

    sound = processes.target(DEBIAN, "blocked.py", 1)
    threads = [t for t in dump(damaged.pid, "-p", sound.pid) if t["pid"] == sound.pid]
    assert "descend" in names(threads[1])


def test_a_process_that_keeps_calling_exec(processes, tmp_path):
    script = tmp_path / "again.py"
    script.write_text(
        "import os, sys, time\ntime.sleep(0.02)\n"
        "os.execv(sys.executable, [sys.executable, '-S', __file__])\n"
    )
    target = processes.start(DEBIAN, script)
    for _ in range(8):
        result = subprocess.run(
            [PYBPF, "dump", "-j", "-p", str(target.pid)], capture_output=True, text=True, timeout=20
        )
        if result.returncode:
            assert result.returncode == 1
            assert re.search("exec'd|no thread is running|does not run Python", result.stderr)
        else:
            assert all(thread["pid"] == target.pid for thread in json.loads(result.stdout))


def test_wrong_usage_and_a_full_disk(processes):
    assert "no target" in pybpf("dump", status=2).stderr
    assert "give -p PID" in pybpf("dump", "--", DEBIAN, status=2).stderr
    target = processes.target(DEBIAN, "blocked.py", 1)
    with open("/dev/full", "w") as full:
        options = {"capture_output": False, "stdout": full, "stderr": subprocess.PIPE}
        assert "No space left" in pybpf("dump", "-p", target.pid, status=1, **options).stderr


@pytest.mark.full
@pytest.mark.parametrize("kernel", ["5.10", "6.1"])
def test_dump_and_doctor_on_older_kernels(kernel, tmp_path):
    script = f"""
        mkfifo /tmp/in /tmp/out
        /usr/bin/python3 {TARGETS}/blocked.py 7 </tmp/in >/tmp/out &
        exec 3>/tmp/in 4</tmp/out
        read ready <&4
        {PYBPF} dump --json -p $! >dump.json && {PYBPF} doctor -p $! || exit
        echo >&3
        head -n 1 <&4 >truth.json
        mount -t securityfs none /sys/kernel/security
        echo confidentiality >/sys/kernel/security/lockdown
        ! {PYBPF} doctor
    """
    result = Guest(kernel).run(script, tmp_path)
    assert result.returncode == 0, result.stdout + result.stderr
    threads, truth = (json.loads((tmp_path / f).read_text()) for f in ("dump.json", "truth.json"))
    assert by_tid(as_the_target_says(threads[1:])) == by_tid(truth)
    assert re.search(r"failed +lockdown .*\n +Boot with lockdown=integrity", result.stdout)


def test_a_process_whose_main_thread_has_exited(processes):
    code = (
        "import ctypes, threading\n"
        "threading.Thread(target=lambda: input(), name='left').start()\n"
        "ctypes.CDLL(None).pthread_exit(0)"
    )
    target = processes.start(DEBIAN, "-c", code)
    wait_until(lambda: status(target.pid)["State"][0] == "Z", "the main thread to exit")
    (thread,) = dump(target.pid)
    assert (thread["thread_name"], names(thread)[:2]) == ("left", ["<lambda>", "run"])


@pytest.mark.pythons("3.13", "3.9", "debian", "3.12", "3.14t", "3.15")
def test_a_thread_that_is_blocked_in_a_subinterpreter(python, processes):
    module = "_interpreters" if python.version >= (3, 13) else "_xxsubinterpreters"
    inner = "import os\ndef inside(): os.write(1, b'\\n'); os.read(0, 1)\ninside()"
    target = processes.start(
        python, "-c", f"import {module} as m; m.run_string(i := m.create(), {inner!r})"
    )
    target.stdout.readline()
    wait_for_sleep(target.pid)
    (thread,) = dump(target.pid)
    assert (thread["interpreter"], names(thread)[0]) == (1, "inside")


def test_old_threads_are_not_lost_among_those_that_come_and_go(processes):
    code = (
        "import threading\n"
        "def churn():\n"
        "    while True:\n"
        "        batch = [threading.Thread(target=int) for _ in range(20)]\n"
        "        for step in threading.Thread.start, threading.Thread.join: [*map(step, batch)]\n"
        "threading.Thread(target=churn, name='churn').start()\n"
        "print(flush=True); input()"
    )
    target = processes.start(Python("3.12"), "-c", code)
    target.stdout.readline()
    for _ in range(8):
        threads = {thread["thread_name"]: names(thread) for thread in dump(target.pid)}
        assert threads["MainThread"] == ["<module>"]
        assert "churn" in threads["churn"]
