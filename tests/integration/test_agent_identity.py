"""A service keeps one name, and nothing of a title, an argument or a variable leaves the host."""

import base64
import gzip
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from support.agent import CLEAN_ENVIRONMENT, Agent, start_service, window_paths
from support.paths import TARGETS
from support.pybpf import pybpf
from support.pythons import Python
from support.receivers import Receiver
from support.targets import wait_until
from support.web import REQUIREMENTS, WebServer

QUICK = ("--interval", "0.2", "-r", "199")
SECRET = "hunter2"  # short enough for a thread's comm
SETPROCTITLE = "setproctitle==1.3.7"


def environment_of(python, *requirements, **variables):
    site = python.environment_with(SETPROCTITLE, *requirements)["PYTHONPATH"]
    return {**CLEAN_ENVIRONMENT, "PYTHONPATH": f"{site}:{TARGETS}", "TOKEN": SECRET, **variables}


def title_of(pid):
    return Path(f"/proc/{pid}/cmdline").read_text()


def children_of(pid):
    listed = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True, text=True)
    return set(map(int, listed.stdout.split()))


class Audit:
    """Runs agents on one store, with every output on, and keeps each byte that they put out."""

    def __init__(self, processes, directory):
        self.processes, self.directory, self.served = processes, directory / "store", []
        self.receiver = processes.enter_context(Receiver())

    def start(self, *targets):
        sending = ["--otlp", self.receiver.url, "--pyroscope", self.receiver.url, "--listen", "0"]
        more = ["--off-cpu", "--pauses", "--async"]
        self.earlier = set(window_paths(self.directory))
        self.agent = Agent(self.processes, self.directory, *QUICK, *sending, *more, *targets)

    def wait_for(self, pids):
        def sampled():
            windows = self.agent.windows()[len(self.earlier) :]
            return {labels["pid"] for window in windows for labels in window.labels()}

        wait_until(lambda: sampled() >= set(pids), f"samples of {pids}", 60)

    def stop(self):
        for route in ("/metrics", "/", "/debug/pprof/profile?seconds=0.2&mode=wall"):
            self.served.append(self.agent.get(route).body)
        self.agent.stop()
        self.served.append(self.agent.log.encode())

    def names(self, *keys):
        windows = self.agent.windows()
        return {tuple(map(labels.get, keys)) for window in windows for labels in window.labels()}

    def assert_kept_secret(self, name):
        """Each output must show `name`, or the search could not have seen the secret either."""

        def unpacked(data):
            packed = re.findall(rb"H4sI[A-Za-z0-9+/]+=*", data)
            data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
            return b"".join([data, *(gzip.decompress(base64.b64decode(p)) for p in packed)])

        def sent(route):
            requests = [each for each in self.receiver.requests if each.path.startswith(route)]
            return b"".join(f"{r.path}{r.headers}".encode() + unpacked(r.body) for r in requests)

        stored = b"".join(unpacked(path.read_bytes()) for path in window_paths(self.directory))
        *served, log = map(unpacked, self.served[-4:])
        for output in (stored, sent("/ingest"), sent("/v1"), *served):
            assert name.encode() in output and SECRET.encode() not in output
        assert b"app_package" not in stored
        assert not any(SECRET.encode() in unpacked(output) for output in self.served)


@pytest.fixture
def audit(processes, tmp_path):
    return Audit(processes, tmp_path)


@pytest.mark.pythons("debian", "3.9", "3.14")
@pytest.mark.parametrize("how", [[TARGETS / "titled.py"], ["-m", "titled"]], ids=["file", "-m"])
def test_no_label_comes_from_a_title(processes, audit, python, how):
    title = [SECRET, "-b", f"queue://user:{SECRET}@broker/python"]
    target = processes.start(python, "-B", *how, *title, env=environment_of(python))
    assert target.stdout.readline() == "ready\n"
    assert SECRET in Path(f"/proc/{target.pid}/comm").read_text()
    audit.start("-p", target.pid)
    audit.wait_for({target.pid, *children_of(target.pid)})
    audit.stop()

    name = os.path.basename(how[-1])
    assert audit.names("command") == {(name,)}
    assert len(audit.names("tid")) == 3
    audit.assert_kept_secret(name)
    saved = audit.directory / "saved"
    pybpf("record", "-p", target.pid, "-d", "0.3", "--mode", "wall", "-f", "pprof", "-o", saved)
    assert SECRET.encode() not in gzip.decompress(saved.read_bytes())


def replace_a_worker(audit, master):
    before = children_of(master)
    os.kill(min(before), signal.SIGKILL)
    audit.wait_for(wait_until(lambda: children_of(master) - before, "a new worker", 60))


@pytest.mark.timeout(600)
def test_gunicorn_keeps_its_name_through_a_new_worker_and_a_new_agent(
    processes, audit, monkeypatch
):
    python = Python("debian")
    attributes = f"key={SECRET},service.name=shop%20front,service.version=1.2"
    environment = environment_of(python, *REQUIREMENTS, OTEL_RESOURCE_ATTRIBUTES=attributes)
    monkeypatch.setattr(Python, "environment_with", lambda *_: environment)
    server = WebServer(processes, python, "--name", SECRET)
    assert SECRET in title_of(server.pid)
    assert "shop" not in Path(f"/proc/{server.pid}/environ").read_text()
    for _ in range(2):
        audit.start("-p", server.pid)
        audit.wait_for(server.workers)
        replace_a_worker(audit, server.pid)
        audit.stop()

    assert audit.names("service", "version", "command") == {("shop front", "1.2", "gunicorn")}
    audit.assert_kept_secret("shop front")


@pytest.mark.timeout(600)
def test_celery_keeps_its_name_from_its_start_through_a_new_agent(processes, audit):
    python = Python("debian")
    environment = environment_of(python, "celery==5.4.0", DD_SERVICE="jobs", DD_VERSION="7")
    worker = [
        python,
        "-B",
        "-m",
        "celery",
        "-A",
        "celery_jobs",
        "-b",
        f"memory://me:{SECRET}@localhost",
    ]
    worker += ["worker", "--concurrency", "1", "--without-gossip", "--without-mingle"]
    (gate := audit.directory.with_name("celery")).write_text(
        "import os, sys; print('ready', flush=True); input(); os.execv(sys.argv[1], sys.argv[1:])"
    )
    started = processes.target(python, gate, *worker, env=environment, stderr=subprocess.DEVNULL)
    master = started.pid
    audit.start("-p", master)
    print(file=started.stdin, flush=True)
    wait_until(lambda: any(w.under("crunch") for w in audit.agent.windows()), "a job", 120)
    assert SECRET in title_of(master) and title_of(master).startswith("[celeryd")
    audit.stop()
    audit.start("-p", master)
    replace_a_worker(audit, master)
    audit.stop()

    assert audit.names("service", "version", "command") == {("jobs", "7", "celery")}
    audit.assert_kept_secret("jobs")


def test_a_job_that_is_gone_before_it_is_seen_has_its_name(processes, tmp_path):
    job = 'read -r _; for n in 1 2 3; do OTEL_SERVICE_NAME=job-$n "$0" -c "sum(range(3**14))"; done'
    script = f"{job}; echo done; read -r _"
    first = processes.target(Python("debian"), "agent_service.py", env=CLEAN_ENVIRONMENT)
    shell = processes.start("sh", "-c", script, Python("debian"), env=CLEAN_ENVIRONMENT)
    agent = Agent(processes, tmp_path, "-r", "499", "-p", shell.pid, "-p", first.pid)
    agent.process.send_signal(signal.SIGSTOP)
    print(file=shell.stdin, flush=True)
    assert shell.stdout.readline() == "done\n"
    agent.process.send_signal(signal.SIGCONT)
    labels = [labels for window in agent.stop() for labels in window.labels()]
    assert {each["service"] for each in labels if each["pid"] != first.pid} == {
        *("job-1", "job-2", "job-3")
    }


def test_the_name_is_found_past_what_the_kernel_copies_of_an_environment(processes, tmp_path):
    first = start_service(processes)
    environment = {**CLEAN_ENVIRONMENT, "DD_SERVICE": "early", "LINKS": "x" * 50_000}
    later = f'read -r _; exec env OTEL_SERVICE_NAME=last "$0" {TARGETS}/agent_service.py'
    shell = processes.start("sh", "-c", later, Python("debian"), env=environment)
    agent = Agent(processes, tmp_path, *QUICK, "-p", shell.pid, "-p", first.pid)
    print(file=shell.stdin, flush=True)
    assert agent.wait_for_samples("last")[0]["pid"] == shell.pid


@pytest.mark.parametrize("declared", [None, "api"])
def test_which_children_take_their_parents_name(processes, tmp_path, declared):
    (parent := tmp_path / "parent.py").write_text(
        "import subprocess, sys\n"
        "print('ready', flush=True)\n"
        "sys.stdin.readline()\n"
        "subprocess.Popen([sys.executable, '-c', 'while True: pass'], env={})\n"
        f"subprocess.run([sys.executable, '{TARGETS}/agent_service.py'], env={{}})\n"
    )
    variables = {"OTEL_SERVICE_NAME": declared} if declared else {}
    target = processes.target(Python("debian"), parent, env={**CLEAN_ENVIRONMENT, **variables})
    agent = Agent(processes, tmp_path / "store", *QUICK, "-p", target.pid)
    print(file=target.stdin, flush=True)

    def children():
        labels = [each for window in agent.windows() for each in window.labels()]
        found = {each["command"]: each for each in labels if each["command"] != "parent.py"}
        return len(found) == 2 and found

    found = wait_until(children, "both children")
    placed = found["python3"].keys() & {"container", "pod"} or found["python3"].get(
        "unit", ""
    ).endswith(".service")
    if declared or not placed:
        assert found["python3"]["service"] == (declared or "parent.py")
        assert found["agent_service.py"]["service"] == (declared or "agent_service.py")
