"""The least capabilities of each command, and kernels that will not have pybpf."""

import json
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.agent import Agent
from support.paths import PYBPF, TARGETS
from support.pybpf import Folded, pybpf
from support.targets import Processes, wait_until

FOUR = ("bpf", "perfmon", "sys_ptrace", "dac_read_search")
RECORD = "record -f folded -o - -d 0.5"

# A command, what it needs for another user's process, and a word that shows it to have worked.
LEAST = {
    "ps": ("ps", FOUR[2:], "CPython 3."),
    "record": (RECORD, FOUR, "spin"),
    "wall": (f"{RECORD} --mode wall", FOUR, "blocked"),
    "native": (f"{RECORD} --native --async -d 1", FOUR, "deflate"),
    "top": ("top --batch --iterations 1 --interval 0.5", FOUR, "spin"),
    "dump": ("dump", FOUR, "blocked"),
    "tasks": ("tasks", FOUR[2:], "idler"),
    "heap": ("heap", FOUR[2:], "reached from Python"),
    "gc": ("gc -d 1 --threshold 0.01ms", FOUR, "sweep"),
    "latency": ("latency -d 0.5", FOUR, "nap"),
}


@pytest.fixture(scope="module")
def target(tmp_path_factory):
    """Its interpreter is a file that other users cannot read."""
    private = tmp_path_factory.mktemp("private") / "python3"
    shutil.copy("/usr/bin/python3", private)
    private.chmod(0o700)
    with Processes() as processes:
        yield processes.target(private, "everything.py", 3)


def assert_shows(sign, run, *arguments):
    """On a busy machine, the target may hardly run during one try."""

    def shown():
        result = run(*arguments)
        assert result.returncode == 0, result.stderr
        return sign in result.stdout

    wait_until(shown, sign, timeout=60)


@pytest.fixture(scope="module")
def as_nobody():
    """Runs a copy of pybpf, which any user can reach, with just these capabilities."""
    with tempfile.TemporaryDirectory() as directory:
        Path(directory).chmod(0o777)
        copy = shutil.copy(PYBPF, directory)

        def run(capabilities, words):
            granted = ",".join(["-all", *(f"+{name}" for name in capabilities)])
            user = "setpriv --reuid 65534 --regid 65534 --clear-groups"
            command = f"{user} --inh-caps {granted} --ambient-caps {granted} {copy} {words}"
            options = {"capture_output": True, "text": True, "timeout": 60}
            return subprocess.run(command.split(), cwd=directory, **options)

        yield run


def tiers(*core):
    return [name if name in core else pytest.param(name, marks=pytest.mark.full) for name in LEAST]


@pytest.mark.parametrize("name", LEAST)
def test_the_documented_capabilities_are_enough(name, target, as_nobody):
    words, capabilities, sign = LEAST[name]
    assert_shows(sign, as_nobody, capabilities, f"{words} -p {target.pid}")


@pytest.mark.parametrize("name", tiers("ps", "record"))
def test_none_of_them_can_be_spared(name, target, as_nobody):
    words, capabilities, sign = LEAST[name]
    for spared in capabilities:
        result = as_nobody(set(capabilities) - {spared}, f"{words} -p {target.pid}")
        assert sign not in result.stdout, spared


def test_ones_own_processes_take_only_two(as_nobody):
    program = "exec('def\\x20spin():sum(range(10**7))');spin()"
    result = as_nobody(FOUR[:2], f"record -f folded -o - -- /usr/bin/python3 -c {program}")
    assert Folded.parse(result.stdout).under("spin"), result.stderr


@pytest.mark.parametrize(
    "command", ["top -b", RECORD, "dump", "tasks", "gc", "latency", "agent", "agent --dir store"]
)
def test_an_unprivileged_user_is_told_what_to_do(command, target, as_nobody):
    result = as_nobody((), f"{command} -p {target.pid}")
    assert (result.returncode, result.stdout) == (1, "")
    assert len(result.stderr.splitlines()) <= 5
    assert "sudo" in result.stderr


@pytest.mark.parametrize("spared", FOUR)
def test_a_refusal_names_only_the_capability_that_is_missing(spared, target, as_nobody):
    result = as_nobody(set(FOUR) - {spared}, f"{RECORD} -p {target.pid}")
    assert result.returncode == 1
    assert re.findall(r"CAP_\w+", result.stderr) == [f"CAP_{spared.upper()}"], result.stderr


@pytest.mark.parametrize(
    ("call", "answer", "words"),
    [
        ("bpf", "EPERM", RECORD),
        ("bpf", "ENOSYS", RECORD),
        ("perf_event_open", "EPERM", RECORD),
        ("perf_event_open", "ENOSYS", RECORD),
        ("process_vm_readv", "EPERM", "tasks"),
    ],
)
def test_a_refusal_by_seccomp_is_named(call, answer, words, target, tmp_path):
    defines = [f"-DCALL=SYS_{call}", f"-DANSWER={answer}"]
    subprocess.run(["cc", *defines, "-o", tmp_path / "in", TARGETS / "old_kernel.c"], check=True)
    for command in (words, "doctor"):
        options = {"executable": tmp_path / "in", "status": 1}
        result = pybpf(PYBPF, *command.split(), "-p", target.pid, **options)
        said = result.stdout + result.stderr
        assert f"a seccomp filter refuses {call}(2)" in said
        assert "CAP_" not in said and "too old" not in said


def test_a_python_that_may_not_be_read_is_counted_until_it_exits(processes, tmp_path):
    """The Python is named for its script, and the other program that is hidden is no Python."""
    private = shutil.copy("/usr/bin/python3", tmp_path)
    (script := tmp_path / "server").write_text(f"#!{private}\nprint(flush=True); input()")
    script.chmod(0o755)
    # Without CAP_SYS_PTRACE, it may read only a process that has no capability that it lacks.
    confine = ["setpriv", "--bounding-set=-sys_ptrace"]
    readable = processes.start(*confine, "/usr/bin/python3", script)
    hidden, other = processes.start(script), processes.start("sleep", 600)
    assert readable.stdout.readline() == hidden.stdout.readline() == "\n"
    targets = [f"-p{process.pid}" for process in (readable, hidden, other)]
    agent = Agent(processes, tmp_path / "store", "--listen=0", *targets, wrapper=confine)

    def counts():
        metrics = agent.metrics()
        return [metrics[f'pybpf_processes{{state="{s}"}}'] for s in ("profiled", "unreadable")]

    assert counts() == [1, 1]
    hidden.kill()
    wait_until(lambda: counts() == [1, 0], "its exit to be noticed")
    [line] = re.findall("cannot.*", agent.log)
    assert f"process {hidden.pid}," in line and "lacks CAP_SYS_PTRACE" in line


def test_a_kernel_that_is_too_old_gets_one_clear_message(tmp_path):
    subprocess.run(["cc", "-o", tmp_path / "old", TARGETS / "old_kernel.c"], check=True)
    command = [tmp_path / "old", PYBPF, "record", "-f", "text", "--", "echo", "ran"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (1, "")
    cause, remedy = result.stderr.splitlines()
    assert "too old" in cause and "5.10" in remedy


@pytest.fixture
def without_btf(tmp_path):
    """Runs pybpf where the kernel's BTF is hidden, and a copy of it is ./types."""
    shutil.copy("/sys/kernel/btf/vmlinux", tmp_path / "types")

    def run(words):
        script = f"mount -t tmpfs none /sys/kernel/btf && exec {PYBPF} {words}"
        command = ["unshare", "--mount", "sh", "-c", script]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)

    return run


@pytest.mark.parametrize("name", ["record", "wall", "native", "dump", "gc"])
def test_a_file_stands_in_for_the_kernels_btf(name, target, without_btf):
    words, _, sign = LEAST[name]
    assert "--btf FILE" in without_btf(f"{words} -p {target.pid}").stderr
    assert_shows(sign, without_btf, f"{words} --btf types -p {target.pid}")


def test_a_file_serves_every_feature(without_btf):
    checks = {
        each["check"]: each for each in json.loads(without_btf("doctor -j --btf types").stdout)
    }
    assert {checks[name]["status"] for name in ("btf", "bpf", "native", "threads", "waits")} == {
        "ok"
    }
    assert "one by one" in checks["threads"]["detail"]


def test_threads_are_found_alike_with_a_file(processes, without_btf):
    """They are then looked up by number, and not listed by the kernel's iterator."""
    target = processes.target("/usr/bin/python3", "blocked.py", 300)
    words = f"dump --native --json -p {target.pid}"

    def agree():
        looked_up = json.loads(without_btf(f"{words} --btf types").stdout)
        assert len(looked_up) == 301
        return looked_up == json.loads(pybpf(*words.split()).stdout)

    wait_until(agree, "the same dump twice")


@pytest.mark.parametrize(("file", "cause"), [("gone", "cannot read"), (PYBPF, "not a kernel's")])
def test_a_wrong_file_is_named(file, cause, without_btf):
    result = without_btf(f"record -f text --btf {file} -- echo ran")
    assert (result.returncode, result.stdout) == (1, "")
    assert cause in result.stderr and str(file) in result.stderr
