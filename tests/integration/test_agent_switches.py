"""What the agent can record besides CPU time, as far as the store, a receiver and /metrics."""

from collections import Counter

import pytest

from support.agent import CLEAN_ENVIRONMENT, Agent, Window, worth_sending
from support.pprof import SECOND
from support.receivers import Receiver
from support.saved import table

pytestmark = pytest.mark.pythons("3.14")
RATE = 199


class Service:
    def __init__(self, processes, python, directory):
        environment = {**CLEAN_ENVIRONMENT, "OTEL_SERVICE_NAME": "worker"}
        self.processes, self.directory = processes, directory
        self.target = processes.target(python, "agent_workloads.py", env=environment)
        self.receiver = processes.enter_context(Receiver())

    def start(self, *flags):
        common = ["--interval", "0.25", "-r", RATE, "--otlp", self.receiver.url]
        return Agent(self.processes, self.directory, *common, "-p", self.target.pid, *flags)

    def run(self, workload):
        print(workload, file=self.target.stdin, flush=True)
        return float(self.target.stdout.readline())

    def sent(self, kind, under):
        return sum(window.under(under) for window in self.receiver.windows(kind))


@pytest.fixture
def service(processes, python, tmp_path):
    return Service(processes, python, tmp_path / "store")


def test_native_frames_and_tasks_are_switched_on_by_a_reload(service, tmp_path):
    (config := tmp_path / "agent.conf").write_text("")
    agent = service.start("--config", config)
    config.write_text("native = yes\nasync = yes\n")
    agent.reload()
    compressing, stalling = service.run("compress"), service.run("stall")
    assert worth_sending(agent.stop()) == service.receiver.windows()

    assert service.sent("samples", "deflate") > 0.6 * compressing * RATE
    assert 0.15 < service.sent("samples", "stall.<locals>.request") / RATE < 1.3 * stalling
    assert service.sent("samples", "[task hog]") > 0
    found = set()
    for tables in (request.otlp.dictionary for request in service.receiver.requests):
        found |= {
            (tables.string_table[a.key_strindex], a.value.string_value)
            for a in tables.attribute_table
        }
    assert {("profile.frame.type", "native"), ("profile.frame.type", "cpython")} <= found


@pytest.mark.timed
def test_time_off_the_cpu_is_stored_with_the_rest_and_sent_apart(service):
    agent = service.start("--off-cpu", "--listen", "0")
    slept = service.run("nap")
    service.run("compress")
    scrape = "/debug/pprof/profile?seconds=0.2"
    assert not Window.from_pprof(agent.get(scrape).body).samples
    waiting = Window.from_pprof(agent.get(f"{scrape}&mode=offcpu").body)
    assert waiting.samples.total() / RATE == pytest.approx(waiting.duration / SECOND, rel=0.3)
    windows = agent.stop()

    naps = [window.under("nap") for window in windows]
    assert sum(naps) / RATE == pytest.approx(slept, rel=0.1)
    assert sum(map(bool, naps)) >= 2, "a long wait is shared among the windows that it spans"
    both = sum((window.samples for window in service.receiver.windows()), Counter())
    assert not any(stack[0][0].startswith("[wait") for stack, _ in both)
    for window in service.receiver.windows("off_cpu"):
        both += {key: ns // (SECOND // RATE) for key, ns in window.samples.items()}
    assert both == sum((window.samples for window in windows), Counter())


def test_a_range_may_span_a_change_of_off_cpu(service, tmp_path):
    (config := tmp_path / "agent.conf").write_text("")
    agent = service.start("--config", config, "--listen", "0")
    service.run("compress")
    config.write_text("off-cpu = yes")
    agent.reload()
    service.run("nap")
    service.run("compress")
    agent.wait_for_windows(1)
    assert agent.get("/").status == 200
    samples = sum((window.samples for window in agent.stop()), Counter())
    running = sum(n for (stack, _), n in samples.items() if not stack[0][0].startswith("[wait"))
    report = table(agent.directory)
    assert (report["mode"], report["total"]) == ("cpu", running)
    assert 0 < running < samples.total()


@pytest.mark.timed
def test_pauses_and_stalls_are_sent_with_their_lengths(service):
    agent = service.start("--pauses", "--stalls", "--threshold", "2ms")
    collecting, stalling = service.run("collect"), service.run("stall")
    assert worth_sending(agent.stop()) == service.receiver.windows()
    assert service.sent("gc_pause", "collect") / SECOND > 0.7 * collecting
    assert service.sent("loop_stall", "burn") / SECOND == pytest.approx(stalling, rel=0.2)


@pytest.mark.timed
def test_metrics_give_gil_waits_and_collector_time(service, tmp_path):
    (config := tmp_path / "agent.conf").write_text("")
    agent = service.start("--listen", "0", "--config", config)
    collecting, waiting = service.run("collect"), service.run("contend")
    metrics = agent.metrics()
    measured = metrics['pybpf_service_gc_seconds_total{service="worker"}']
    assert measured == pytest.approx(collecting, rel=0.25)
    measured = metrics['pybpf_service_gil_wait_seconds_total{service="worker"}']
    # Each waits while the other runs. On a busy machine, the rest is spent waiting for a CPU.
    assert 1.4 < measured < 1.25 * waiting

    config.write_text("no-gil-waits = yes")
    agent.reload()
    assert not any("gil_wait" in name for name in agent.metrics())
    assert not any(window.under("[wait gil]") for window in agent.stop())
