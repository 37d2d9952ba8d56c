"""ps, and choosing targets by container and by unit."""

import json
import os
import resource
import secrets
import shutil
import tempfile
from pathlib import Path

import pytest

from support.paths import CACHE, PYBPF, TARGETS
from support.pybpf import pybpf, record
from support.pythons import CPYTHONS, Python
from support.targets import wait_until

DEBIAN = Python("debian")
POD = "0b9e6f0c-5d2a-4c57-9a53-7f1d2c3b4a5e"
SYSTEMD_POD = "kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod{}.slice".format(
    POD.replace("-", "_")
)


def ps(*options):
    return json.loads(pybpf("ps", "--json", *options).stdout)


@pytest.mark.pythons(*CPYTHONS, core=["debian", "3.14t", "3.15"])
def test_a_row_agrees_with_the_interpreter(python, processes):
    target = processes.target(python, "blocked.py", 2)
    (row,) = ps("-p", target.pid)
    version = python.output("print(sys.version.split()[0])")
    flags = python.output("import sysconfig; print(sysconfig.get_config_var('PY_CORE_CFLAGS'))")
    assert (row["pid"], row["user"], row["threads"]) == (target.pid, "root", 3)
    assert (row["runtime"], row["version"], row["problem"]) == ("CPython", version, None)
    pages = int(Path(f"/proc/{target.pid}/statm").read_text().split()[1])
    assert row["resident_bytes"] == pytest.approx(pages * resource.getpagesize(), rel=0.2)
    assert row["command_line"] == f"{python.path} {TARGETS}/blocked.py 2"
    assert ("free-threaded" in row["traits"]) == python.name.endswith("t")
    assert ("frame-pointers" in row["traits"]) == ("-fno-omit-frame-pointer" in flags)

    heading, line = pybpf("ps", "-p", target.pid).stdout.splitlines()
    assert heading.split() == [
        "PID",
        "USER",
        "RUNTIME",
        "BUILD",
        "JIT",
        "CONTAINER",
        "THREADS",
        "RSS",
        "COMMAND",
    ]
    assert line.split()[:4] == [str(target.pid), "root", "CPython", version]
    assert line[heading.index("COMMAND") :] == row["command_line"]


def test_a_bare_ps_finds_python_by_its_contents_and_says_what_it_cannot_read(processes, tmp_path):
    shutil.copy(DEBIAN.path, tmp_path / "server")
    shutil.copy("/bin/sleep", tmp_path / "python3")
    script = f"""
import os, subprocess
start = lambda *words: subprocess.Popen(words, stdin=-1, stdout=-1)
code = "print(flush=True); import time; time.sleep(60)"
for program in "{tmp_path}/server", "{CACHE}/python/3.7/bin/python":
    start(program, "-c", code, "\\x1b[2J\\n").stdout.readline()
start("{tmp_path}/python3", "60")
zombie = start("/usr/bin/python3", "-c", "")
os.waitid(os.P_PID, zombie.pid, os.WEXITED | os.WNOWAIT)
os.execv("{PYBPF}", ["pybpf", "ps"])
"""
    namespace = processes.start("unshare", "--pid", "--fork", "--mount-proc", DEBIAN, "-c", script)
    _, renamed, old, why_old, zombie, why_zombie = namespace.stdout.read().splitlines()
    assert "CPython 3.11" in renamed
    assert renamed.endswith(r"\x1b[2J\x0a")
    assert "CPython 3.7" in old
    assert "cannot be read: that version is not supported" in why_old
    assert "[python3]" in zombie
    assert "cannot be read: it is a zombie" in why_zombie


def test_without_privileges_it_reads_ones_own_and_names_the_others(processes):
    nobody = {"user": 65534, "group": 65534, "extra_groups": [], "cwd": "/"}
    code = "print(flush=True); input()"
    own, other = (processes.start(DEBIAN, "-c", code, **who) for who in (nobody, {}))
    assert own.stdout.readline() == other.stdout.readline() == "\n"
    with tempfile.TemporaryDirectory() as directory:
        os.chmod(directory, 0o755)
        program = shutil.copy(PYBPF, directory)
        result = pybpf("ps", "-j", "-p", own.pid, "-p", other.pid, executable=program, **nobody)
    rows = {row["pid"]: row for row in json.loads(result.stdout)}
    assert (rows[own.pid]["runtime"], rows[own.pid]["user"]) == ("CPython", "nobody")
    assert rows[other.pid]["problem"] == "not permitted to read it"
    assert "sudo" in result.stderr


def test_a_pid_that_is_not_python_or_not_there(processes):
    sleeper = processes.start("sleep", 60)
    assert "does not run Python" in pybpf("ps", "-p", sleeper.pid, status=1).stderr
    assert "there is no process" in pybpf("ps", "-p", 2**31 - 1, status=1).stderr


@pytest.fixture
def place(processes):
    """Starts a busy Python in a cgroup with this path, below a root of the test's own."""
    mounts = map(Path, ["/sys/fs/cgroup", "/sys/fs/cgroup/unified"])
    mount = next(path for path in mounts if (path / "cgroup.controllers").exists())
    root = mount / f"pybpf-test-{secrets.token_hex(4)}"

    def start(path):
        target = processes.target(DEBIAN, "forever.py")
        (root / path).mkdir(parents=True)
        (root / path / "cgroup.procs").write_text(str(target.pid))
        return target.pid

    yield start
    processes.close()
    wait_until(lambda: "populated 0" in (root / "cgroup.events").read_text(), "it to empty")
    for directory, _, _ in os.walk(root, topdown=False):
        os.rmdir(directory)


@pytest.mark.parametrize(
    ("layout", "pod"),
    [
        ("docker/{}", None),
        ("system.slice/docker-{}.scope", None),
        (f"kubepods/besteffort/pod{POD}/{{}}", POD),
        (SYSTEMD_POD + "/cri-containerd-{}.scope", POD),
        (SYSTEMD_POD + "/crio-{}.scope/container", POD),
        ("user.slice/user@1000.service/user.slice/libpod-{}.scope/container", None),
    ],
)
def test_a_container_is_found_by_a_prefix_of_its_id(layout, pod, place):
    container = secrets.token_hex(32)
    pid = place(layout.format(container))
    place(f"machine.slice/libpod-conmon-{container}.scope")
    (row,) = ps("--container", container[:12])
    assert (row["pid"], row["container"], row["pod"], row["unit"]) == (pid, container, pod, None)


def test_an_ambiguous_prefix_lists_the_candidates(place):
    prefix = secrets.token_hex(6)
    first, second = (prefix + digit * 52 for digit in "ab")
    pid, _ = place(f"docker/{first}"), place(f"docker/{second}")
    message = pybpf("dump", "--container", prefix, status=1).stderr
    assert all(word in message for word in ("ambiguous", first, second))
    threads = json.loads(pybpf("dump", "-j", "--container", prefix + "a").stdout)
    assert [thread["pid"] for thread in threads] == [pid]
    assert "no running container" in pybpf("ps", "--container", prefix + "c", status=1).stderr
    assert "not a container id" in pybpf("ps", "--container", "web", status=1).stderr


def test_a_unit_is_found_with_or_without_its_suffix(place):
    name = f"web-{secrets.token_hex(4)}"
    pid, _ = place(f"system.slice/{name}.service"), place(f"system.slice/{name}-2.service")
    assert [(row["pid"], row["unit"]) for row in ps("--unit", name)] == [(pid, f"{name}.service")]
    stacks = record("--processes", "-d", 0.4, "--unit", f"{name}.service").stacks
    assert {stack[0] for stack in stacks} == {f"[process {pid}]"}
    assert "no running unit" in pybpf("ps", "--unit", f"{name}-3", status=1).stderr
