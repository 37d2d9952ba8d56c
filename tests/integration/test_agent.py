"""The agent on one host: its windows, their labels, and the store."""

import gzip
import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from datetime import datetime
from pathlib import Path

import pytest

from support.agent import (
    CLEAN_ENVIRONMENT,
    Agent,
    Window,
    ask_cpu_time,
    assert_no_gap,
    read_store,
    start_service,
    window_paths,
)
from support.paths import PYBPF, ROOT, TARGETS
from support.pprof import SECOND, Pprof
from support.pybpf import Folded, pybpf
from support.pythons import Python
from support.targets import wait_until

QUICK = ("--interval", "0.2", "-r", "199")


def total(windows):
    return sum(window.samples.total() for window in windows)


@pytest.mark.pythons("debian", "3.8", "3.14t", "3.15")
def test_windows_have_no_gap_and_add_up_to_the_cpu_time(processes, tmp_path, python):
    service = start_service(processes, python=python)
    os.kill(service.pid, signal.SIGSTOP)
    agent = Agent(processes, tmp_path, *QUICK, "-p", service.pid)
    os.kill(service.pid, signal.SIGCONT)
    before = ask_cpu_time(service)
    wait_until(lambda: ask_cpu_time(service) > before + 0.8, "CPU time", 60)
    used = ask_cpu_time(service) - before
    os.kill(service.pid, signal.SIGSTOP)
    windows = agent.stop()

    assert len(windows) >= 4
    assert_no_gap(windows)
    assert total(windows) / 199 == pytest.approx(used, rel=0.25)
    assert sum(window.under("handle_request") for window in windows) > 0.8 * total(windows)
    assert (tmp_path / "FORMAT").read_text() == "pybpf-store 1\n"
    assert re.search(rf"\d+ samples taken.*; {len(windows)} windows stored\n$", agent.log)


def test_sigterm_writes_the_open_window_at_19_hz(processes, tmp_path):
    service = start_service(processes)
    agent = Agent(processes, tmp_path / "new/store", "-p", service.pid, "--listen", "0")
    wait_until(lambda: agent.metrics()["pybpf_samples_total"] >= 3, "samples")
    [window] = agent.stop()
    assert window.period == SECOND // 19
    assert window.samples.total() > 0
    assert agent.directory.stat().st_mode & 0o007 == 0


def test_labels_say_whose_a_sample_is_and_nothing_else_leaves(processes, tmp_path):
    python = Python("3.14")
    service = start_service(processes, "checkout", python, DATABASE_PASSWORD="hunter2")
    agent = Agent(processes, tmp_path, *QUICK, "-p", service.pid, "--label", "region=eu west")
    wait_until(lambda: sum(w.under("handle_request") for w in agent.windows()), "the worker")
    labels = next(s for w in agent.stop() for s in w.labels() if s["tid"] != service.pid)

    assert labels.pop("tid") in map(int, os.listdir(f"/proc/{service.pid}/task"))
    for placement in ("unit", "container", "pod", "pod_uid", "namespace"):
        labels.pop(placement, None)
    assert labels == {
        "host": socket.gethostname(),
        "pid": service.pid,
        "command": "agent_service.py",
        "executable": os.path.realpath(python),
        "runtime": "CPython",
        "runtime_version": python.output("print(sys.version.split()[0])"),
        "thread": "worker",
        "service": "checkout",
        "region": "eu west",
    }
    stored = b"".join(gzip.decompress(path.read_bytes()) for path in window_paths(tmp_path))
    assert not re.search(rb"hunter2|DATABASE_PASSWORD|must stay here", stored)


@pytest.fixture
def cgroup():
    """An empty cgroup of our own. Ask for it before `processes`, so that it outlasts them."""
    mount = subprocess.check_output(["findmnt", "-nt", "cgroup2", "-o", "TARGET"], text=True)
    root = Path(tempfile.mkdtemp(prefix="pybpf-test-", dir=mount.split()[0]))
    yield root
    wait_until(lambda: "populated 0" in (root / "cgroup.events").read_text(), "an empty cgroup")
    for directory, _, _ in os.walk(root, topdown=False):
        os.rmdir(directory)


def test_the_service_is_else_the_unit_pod_container_or_script(cgroup, processes, tmp_path):
    pod, first, second = str(uuid.uuid4()), "ab" * 32, "cd" * 32
    name = "web-7d9f8b6c5-x2k4p"
    places = {
        "billing": "system.slice/billing.service",
        "abababababab": f"system.slice/docker-{first}.scope",
        "web": f"kubepods-pod{pod.replace('-', '_')}.slice/cri-containerd-{second}.scope",
        "agent_service.py": "user.slice/session-3.scope",
    }
    pids = []
    for place in places.values():
        (cgroup / place).mkdir(parents=True)
        pids.append(start_service(processes, name=None).pid)
        (cgroup / place / "cgroup.procs").write_text(str(pids[-1]))
    logs = f'mount -t tmpfs none /var/log && mkdir -p /var/log/pods/shop_{name}_{pod} && exec "$@"'
    wrapper = ["unshare", "--mount", "sh", "-c", logs, "sh"]
    agent = Agent(processes, tmp_path, *QUICK, "--cgroup", cgroup, "--listen", "0", wrapper=wrapper)

    unit, container, in_pod, script = (agent.wait_for_samples(name)[0] for name in places)
    assert [labels["pid"] for labels in (unit, container, in_pod, script)] == pids
    assert unit["unit"] == "billing.service"
    assert container["container"] == first
    assert (in_pod["namespace"], in_pod["pod"], in_pod["pod_uid"]) == ("shop", name, pod)
    assert in_pod["container"] == second

    scraped = Window.from_pprof(agent.get(f"/debug/pprof/profile?seconds=1&service={name}").body)
    assert {labels["service"] for labels in scraped.labels()} == {"web"}
    agent.stop()
    by_pod, by_workload = (
        pybpf("report", tmp_path, "--service", each, "-f", "folded").stdout
        for each in (name, "web")
    )
    assert by_pod == by_workload != ""


def test_short_lived_children_keep_their_service(processes, tmp_path):
    code = """if 1:
        import os, sys, time
        print("ready", flush=True)
        sys.stdin.readline()
        for _ in range(20):
            if not os.fork():
                while time.process_time() < 0.015: pass
                os._exit(0)
            os.wait()
        print("done", flush=True)
        sys.stdin.readline()
    """
    environment = {**CLEAN_ENVIRONMENT, "OTEL_SERVICE_NAME": "jobs"}
    parent = processes.start(Python("debian"), "-c", code, env=environment)
    assert parent.stdout.readline() == "ready\n"
    agent = Agent(processes, tmp_path, "-r", "499", "-p", parent.pid)
    print(file=parent.stdin, flush=True)
    assert parent.stdout.readline() == "done\n"
    labels = [labels for window in agent.stop() for labels in window.labels()]
    assert len({each["pid"] for each in labels}) >= 15
    assert {each["service"] for each in labels} == {"jobs"}


def test_with_no_target_it_profiles_every_process_also_later_ones(processes, tmp_path):
    script = """
        OTEL_SERVICE_NAME=early "$0" "$1" 60 &
        (read -r _; OTEL_SERVICE_NAME=late "$0" "$1" 60) <&3 &
        shift; exec "$@"
    """
    wrapper = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child", "sh", "-c"]
    wrapper += [f"exec 3<&0; {script}", Python("debian"), TARGETS / "two_functions.py"]
    agent = Agent(processes, tmp_path, *QUICK, wrapper=wrapper)
    agent.wait_for_samples("early")
    print(file=agent.process.stdin, flush=True)
    agent.wait_for_samples("late")


def test_report_merges_a_range_of_one_service(processes, tmp_path):
    api, other = start_service(processes, "api"), start_service(processes, "other")
    agent = Agent(
        processes, tmp_path, "--interval", "1", "-r", "199", "-p", api.pid, "-p", other.pid
    )
    agent.wait_for_windows(3)
    windows = agent.stop()

    def report(*options):
        return Folded.parse(pybpf("report", "-f", "folded", tmp_path, *options).stdout).total()

    def of_api(some):
        return sum(n for w in some for (_, s), n in w.samples.items() if ("service", "api") in s)

    since, until = windows[1].start // SECOND, windows[1].start // SECOND + 1
    clock = [datetime.fromtimestamp(second).strftime("%H:%M:%S") for second in (since, until)]
    assert report() == total(windows)
    assert report("--service", "api") == of_api(windows) < total(windows)
    part = report("--service", "api", "--since", clock[0], "--until", clock[1])
    assert 0 < part < of_api(windows[:3])


def test_a_command_keeps_its_status(tmp_path):
    command = [Python("debian"), "-c", "sum(range(10**7)); print('out'); exit(7)"]
    result = pybpf("agent", "--dir", tmp_path, "-r", 499, "--", *command, status=7)
    assert result.stdout == "out\n"
    assert total(read_store(tmp_path)) > 0


def plant(directory, age, size=0):
    start = time.time_ns() - age * SECOND
    path = Pprof(start=start).add(["old"], 1).write(directory / f"{start}-{10 * SECOND}.pb.gz")
    with path.open("ab") as file:
        file.write(bytes(size))
    return path


def test_windows_are_kept_by_age_and_size(processes, tmp_path):
    stale, big, recent = plant(tmp_path, 7200), plant(tmp_path, 600, 1 << 20), plant(tmp_path, 300)
    (notes := tmp_path / "notes.txt").write_text("mine")
    target = ["-p", start_service(processes).pid]

    agent = Agent(processes, tmp_path, *QUICK, *target, "--keep", "1h")
    wait_until(lambda: not stale.exists(), "pruning by age")
    agent.stop()
    assert big.exists()

    agent = Agent(processes, tmp_path, *QUICK, *target, "--max-size", "512K")
    wait_until(lambda: not big.exists(), "pruning by size")
    agent.stop()
    assert recent.exists() and notes.exists()


def test_a_keep_with_no_unit_warns_and_spares_what_was_there(processes, tmp_path):
    earlier = plant(tmp_path, 7200)
    agent = Agent(processes, tmp_path, *QUICK, "-p", start_service(processes).pid, "--keep", "1")
    own = wait_until(lambda: window_paths(tmp_path)[1:], "a window")[0]
    wait_until(lambda: not own.exists(), "pruning after a second")
    agent.stop()
    assert earlier.exists()
    warning = "warning: --keep: 1 has no unit, and so means 1 seconds"
    assert warning in agent.log
    assert warning in pybpf("agent", "--check-config", "--keep", "1", env=CLEAN_ENVIRONMENT).stderr
    assert not pybpf("agent", "--check-config", "--keep", "1s", env=CLEAN_ENVIRONMENT).stderr


def test_a_full_disk_is_counted_and_sampling_goes_on(processes, tmp_path):
    wrapper = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs -o size=1m x "$0" && exec "$@"']
    flags = [*QUICK, "-p", start_service(processes).pid, "--listen", "0"]
    agent = Agent(processes, tmp_path, *flags, wrapper=[*wrapper, tmp_path])
    agent.directory = Path(f"/proc/{agent.process.pid}/root{tmp_path}")
    with pytest.raises(OSError, match="No space"):
        (agent.directory / "filler").write_bytes(bytes(2 << 20))

    lost = 'pybpf_windows_lost_total{reason="disk_full"}'
    taken = wait_until(lambda: (m := agent.metrics())[lost] and m, "a loss")["pybpf_samples_total"]
    wait_until(
        lambda: (m := agent.metrics())[lost] > 2 and m["pybpf_samples_total"] > taken, "more"
    )
    assert agent.log.count("No space left on device") == 1

    (agent.directory / "filler").unlink()
    agent.wait_to_say("being stored again")
    assert agent.wait_for_samples()
    agent.stop()
    assert re.search(r"stored, \d+ lost\n$", agent.log)


@pytest.mark.timed
def test_sigkill_loses_at_most_the_open_window(processes, tmp_path):
    flags = ["--interval", "0.5", "-r", "199", "-p", start_service(processes).pid]
    agent = Agent(processes, tmp_path, *flags)
    agent.wait_for_windows(3)
    killed = time.time_ns()
    agent.process.kill()
    agent.process.wait()

    windows = agent.windows()
    assert_no_gap(windows)
    assert killed - windows[-1].end < SECOND
    assert {*tmp_path.iterdir()} == {
        tmp_path / "FORMAT",
        tmp_path / "summaries",
        *window_paths(tmp_path),
    }
    assert Agent(processes, tmp_path, *flags).stop()[: len(windows)] == windows


def test_a_directory_that_is_taken_or_foreign_is_refused(processes, tmp_path):
    target = ["-p", start_service(processes).pid]
    agent = Agent(processes, tmp_path, *target)
    said = pybpf("agent", "--dir", tmp_path, *target, status=1).stderr
    assert f"another agent is already using {tmp_path}" in said
    agent.stop()

    (tmp_path / "FORMAT").write_text("pybpf-store 2\n")
    assert "'pybpf-store 2'" in pybpf("agent", "--dir", tmp_path, *target, status=1).stderr
    said = pybpf("agent", "--dir", tmp_path / "FORMAT", *target, status=1).stderr
    assert "Not a directory" in said


def test_it_needs_only_the_capabilities_that_its_unit_grants(processes):
    unit = (ROOT / "packaging/systemd/pybpf-agent.service").read_text()
    granted = re.search(r"^AmbientCapabilities=(.*)", unit, re.M)[1].split()
    capabilities = ",".join(f"+{name.removeprefix('CAP_').lower()}" for name in granted)
    home = Path(processes.enter_context(tempfile.TemporaryDirectory()))
    os.chown(home, 65534, 65534)
    wrapper = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "--no-new-privs"]
    wrapper += [
        f"--{kind}=-all,{capabilities}" for kind in ("inh-caps", "ambient-caps", "bounding-set")
    ]
    service = start_service(processes, python=Python("3.14"))

    flags = [*QUICK, "-p", service.pid]
    program = shutil.copy(PYBPF, home)
    agent = Agent(processes, home / "store", *flags, wrapper=wrapper, program=program)
    assert agent.wait_for_samples("api")[0]["executable"] == os.path.realpath(Python("3.14"))
    wait_until(lambda: sum(w.under("handle_request") for w in agent.windows()), "named frames")
    agent.stop()
    assert window_paths(agent.directory)[0].stat().st_uid == 65534
