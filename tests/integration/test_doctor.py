"""doctor, on a machine that works and in surroundings that are really broken."""

import json
import subprocess

import pytest

from support.paths import CACHE, PYBPF, TARGETS
from support.pybpf import pybpf
from support.pythons import Python

DEBIAN = Python("debian")


def doctor(*options, within=(), status):
    command = [*within, PYBPF, "doctor", "--json", *map(str, options)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == status, result.stdout + result.stderr
    checks = {check["check"]: check for check in json.loads(result.stdout)}
    assert all(check["remedy"] for check in checks.values() if check["status"] != "ok")
    return checks


def after(command):
    return ["unshare", "--mount", "sh", "-c", f'{command} && exec "$@"', "sh"]


def test_all_is_well(processes):
    target = processes.target(DEBIAN, "blocked.py", 2)
    checks = doctor("-p", target.pid, status=0)
    machine = "kernel btf privileges seccomp lockdown perf namespaces cgroups bpf"
    features = "depth native threads waits watchpoints memory"
    assert list(checks) == f"{machine} {features} target stacks".split()
    assert all(checks[name]["status"] == "ok" for name in features.split())
    assert checks["stacks"]["detail"] == "read from 3 threads"
    assert "ok       bpf " in pybpf("doctor").stdout


@pytest.mark.parametrize(
    ("within", "check", "outcome", "remedy"),
    [
        (["setpriv", "--bounding-set=-all", "--inh-caps=-all"], "privileges", "failed", "setcap"),
        (["setpriv", "--bounding-set=-sys_ptrace"], "privileges", "warning", "setcap"),
        (["unshare", "--user", "--map-root-user"], "namespaces", "failed", "--userns=host"),
        (["unshare", "--pid", "--fork"], "namespaces", "failed", "mount -t proc"),
        (["unshare", "--pid", "--fork", "--mount-proc"], "namespaces", "warning", "--pid=host"),
        (after("mount -t tmpfs none /sys/kernel/btf"), "btf", "failed", "CONFIG_DEBUG_INFO_BTF"),
        (after("mount -t tmpfs none /sys/fs/cgroup"), "cgroups", "warning", "mount -t cgroup2"),
    ],
)
def test_each_fault_is_named_with_its_remedy(within, check, outcome, remedy):
    result = doctor(within=within, status=int(outcome == "failed"))[check]
    assert result["status"] == outcome
    assert remedy in result["remedy"]


def test_a_kernel_is_judged_by_what_it_does(tmp_path):
    by_number = doctor(within=["setarch", "--uname-2.6"], status=0)["kernel"]
    assert by_number["status"] == "ok" and "Linux 2.6" in by_number["detail"]
    subprocess.run(["cc", "-o", tmp_path / "old", TARGETS / "old_kernel.c"], check=True)
    checks = doctor(within=[tmp_path / "old"], status=1)
    assert [name for name in checks if checks[name]["status"] == "failed"] == ["kernel"]
    assert "5.10" in checks["kernel"]["remedy"]


def test_a_low_limit_on_the_sample_rate(tmp_path):
    (tmp_path / "limit").write_text("250\n")
    within = after(f"mount --bind {tmp_path}/limit /proc/sys/kernel/perf_event_max_sample_rate")
    assert "sudo sysctl kernel.perf_event_max" in doctor(within=within, status=0)["perf"]["remedy"]


def test_targets_that_cannot_be_read(processes):
    old = processes.target(CACHE / "python/3.7/bin/python", "forever.py")
    cyclic = processes.target(Python("3.14"), "damaged.py", "frames")
    for pid, check, reason in [
        (old.pid, "target", "only 3.8 and later"),
        (processes.start("sleep", 60).pid, "target", "does not run Python"),
        (2**31 - 1, "target", "there is no process"),
        (cyclic.pid, "stacks", "cyclic frame list"),
    ]:
        assert reason in doctor("-p", pid, status=1)[check]["detail"]
