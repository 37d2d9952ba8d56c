"""Each receiver's own rules: Pyroscope's limits and answers, and what OTLP's receivers demand."""

import gzip
import time
from collections import Counter

import pytest

from support.agent import Agent, Window, fields_of, start_service
from support.pprof import SECOND, Pprof
from support.pybpf import Folded, pybpf
from support.receivers import OK, Pyroscope, Receiver, response
from support.targets import wait_until


@pytest.fixture
def pyroscope(processes):
    return processes.enter_context(Pyroscope())


@pytest.fixture
def start(processes, tmp_path):
    service = start_service(processes)
    flags = ("--interval", "0.2", "-r", "199", "--listen", "0", "-p", service.pid)
    return lambda *more: Agent(processes, tmp_path, *flags, *more)


def owe(directory, receiver, window):
    """Stores a window, as one that an earlier run has not sent."""
    name = f"{window.start}-{window.duration}"
    window.write(directory / f"{name}.pb.gz")
    (directory / f".queue-{receiver}").mkdir(exist_ok=True)
    (directory / f".queue-{receiver}" / name).touch()


def ago(seconds):
    return Pprof(start=time.time_ns() - seconds * SECOND)


def large_window():
    """One service has many samples, and another has long names."""
    window = ago(60)
    for number in range(17_000):
        stack = [f"f{number % 131}", f"g{number // 131}"]
        window.add(stack, 1 + number % 3, service="many", pid=1)
    for number in range(4500):
        window.add(["main", f"{number}{'x' * 1000}"], 1, service="long", pid=2 + number % 2)
    assert len(window.encode()) > 5e6
    return window


def by_service_and_stack(windows):
    counts = Counter()
    for window in windows:
        for (stack, labels), count in window.samples.items():
            counts[dict(labels)["service"], stack] += count
    return counts


def drain(agent, receiver):
    wait_until(
        lambda: agent.metrics()[f'pybpf_queue_windows{{receiver="{receiver}"}}'] == 0,
        "an empty queue",
        90,
    )
    assert agent.exported("rejected", receiver) == agent.exported("partial", receiver) == 0
    return agent.stop()


def test_pyroscope_loses_nothing_to_an_outage_a_restart_or_a_large_window(
    start, pyroscope, tmp_path
):
    owe(tmp_path, "pyroscope", large_window())
    pyroscope.down_after = 3
    agent = start("--pyroscope", pyroscope.url)
    wait_until(lambda: len(pyroscope.requests) > 10, "a long outage", 60)
    agent.stop()
    assert "answered 422" in agent.log and len(pyroscope.pushed) == 3

    pyroscope.down_after = None
    stored = drain(start("--pyroscope", pyroscope.url), "pyroscope")
    assert by_service_and_stack(pyroscope.pushed) == by_service_and_stack(stored)


def test_pyroscope_gets_few_series_few_labels_and_the_leaf_of_a_deep_stack(
    start, pyroscope, tmp_path
):
    window, fixed = ago(60), {f"label{number:02}": "x" for number in range(32)}
    for number in range(3000):
        window.add(
            ["pool"],
            1,
            service="pool",
            pid=number + 1,
            thread=f"Thread-{number} (run)",
            task=f"job-{number * 7919:08x}",
        )
        window.add(
            ["chat"], 1, service="chat", thread="".join(chr(103 + int(d)) for d in str(number))
        )
    window.add(["main", *["recurse"] * 2000, "leaf"], 1, service="deep", pod="deep-0", **fixed)
    owe(tmp_path, "pyroscope", window)
    drain(start("--pyroscope", pyroscope.url), "pyroscope")

    pool, chat, deep = pyroscope.pushed[:3]
    assert pool.labels() == [{"service": "pool", "thread": "Thread-N (run)", "task": "job-N"}]
    assert chat.labels() == [{"service": "chat"}]
    assert pool.samples.total() == chat.samples.total() == 3000
    [(stack, labels)] = deep.samples
    assert [frame[0] for frame in stack if frame[0] != "recurse"] == ["leaf", "[truncated]", "main"]
    assert {("pod", "deep-0"), ("label00", "x")} <= labels


@pytest.mark.full
def test_a_window_of_many_spans_is_split_and_keeps_them_all(processes, start, pyroscope, tmp_path):
    window, expected = ago(60), Counter()
    window.comments = ("#pybpf 1",)

    def add(stack, number, **labels):
        ids = {"trace_id": f"{number:032x}", "span_id": f"{number:016x}"}
        window.add(stack, 1 + number % 3, **labels, **ids)
        expected[tuple(ids.values())] += 1 + number % 3

    for number in range(1, 20_000):
        add(["view"], number, service="shop", request=f"GET /v{number % 128}")
    for number in range(20_000, 20_129):
        add(["main", *["recurse"] * 1000], number, service="wide", request=f"GET /v{number}")
    for receiver in ("otlp", "pyroscope"):
        owe(tmp_path, receiver, window)
    otlp = processes.enter_context(Receiver())
    agent = start("--otlp", otlp.url, "--pyroscope", pyroscope.url)
    wait_until(lambda: agent.exported("sent", "otlp"), "the window", 90)
    drain(agent, "pyroscope")

    for parts in (otlp.windows(), pyroscope.pushed):
        spans = Counter()
        for part in (part for part in parts if part.start == window.start):
            assert len(part.samples) <= 16_000
            for (_, labels), count in part.samples.items():
                spans[dict(labels)["trace_id"], dict(labels)["span_id"]] += count
        assert spans == expected
    named = Counter(
        dict(series)["service"] for series in pyroscope.series if "request" in dict(series)
    )
    assert named == {"shop": 128}


def test_a_window_that_is_too_old_for_pyroscope_is_counted_and_passed_over(
    start, pyroscope, tmp_path
):
    owe(tmp_path, "pyroscope", ago(4000).add(["old"], 1, service="api"))
    agent = start("--pyroscope", pyroscope.url)
    wait_until(lambda: pyroscope.pushed, "a later window")
    assert agent.exported("rejected", "pyroscope") == 1
    assert "outside of ingestion window" in agent.log
    assert not agent.metrics()['pybpf_export_retries_total{receiver="pyroscope"}']


def test_a_window_that_is_always_refused_holds_up_no_other_and_is_kept(processes, start, tmp_path):
    def refuse_one(request):
        return response(429) if "name=cursed" in request.path else OK

    receiver = processes.enter_context(Receiver(answer=refuse_one))
    owe(tmp_path, "pyroscope", ago(60).add(["spin"], 7, service="cursed"))
    agent = start("--pyroscope", receiver.url)
    wait_until(lambda: agent.exported("sent", "pyroscope") >= 5, "later windows", 60)
    receiver.answer = OK
    stored = drain(agent, "pyroscope")
    pushed = [Window.from_pprof(request.body) for request in receiver.requests if request.accepted]
    assert by_service_and_stack(pushed) == by_service_and_stack(stored)


def test_otlp_splits_a_large_window_and_sends_no_empty_one(processes, start, tmp_path):
    receiver = processes.enter_context(Receiver())
    owe(tmp_path, "otlp", ago(70))
    owe(tmp_path, "otlp", large_window())
    stored = drain(start("--otlp", receiver.url), "otlp")

    assert by_service_and_stack(receiver.windows()) == by_service_and_stack(stored)
    requests = [request.otlp for request in receiver.requests]
    groups = [group for request in requests for group in request.resource_profiles]
    profiles = [profile for group in groups for profile in group.scope_profiles[0].profiles]
    assert max(request.ByteSize() for request in requests) < 2e6
    assert max(len(profile.samples) for profile in profiles) <= 16_000
    assert len({profile.profile_id for profile in profiles}) == len(profiles)


def test_the_version_is_the_services_unless_the_config_has_one(processes, tmp_path):
    service = start_service(processes, DD_VERSION="7")
    for flags, expected in [
        ((), {"service.version": "7"}),
        (("--label=version=1",), {"version": "1"}),
    ]:
        receiver = processes.enter_context(Receiver())
        agent = Agent(
            processes, tmp_path, "--interval=0.2", "-p", service.pid, "--otlp", receiver.url, *flags
        )
        request = wait_until(lambda r=receiver: r.requests, "a request")[0].otlp
        agent.stop()
        pairs = request.resource_profiles[0].resource.attributes
        found = {pair.key: pair.value.string_value for pair in pairs}
        assert {
            key: found[key] for key in found.keys() & {"version", "service.version"}
        } == expected


def test_a_saved_sample_has_few_labels_and_the_timeline_is_whole(tmp_path):
    profile = Pprof()
    times = [profile.start + number * SECOND // 100 for number in range(1, 1001)]
    profile.add(["spin"], 1000, **{"pybpf.time": times}).write(tmp_path / "in.pb.gz")
    saved = tmp_path / "out.pb.gz"
    pybpf("report", tmp_path / "in.pb.gz", "-o", saved)

    samples = [fields_of(sample) for sample in fields_of(gzip.decompress(saved.read_bytes()))[2]]
    assert max(len(sample[3]) for sample in samples) <= 50
    assert Window.from_pprof(saved.read_bytes()).samples.total() == 1000
    until = f"@{profile.start // SECOND + 3}"
    early = Folded.parse(pybpf("report", saved, "--until", until, "-f", "folded").stdout)
    assert early.total() == pytest.approx(300, abs=1)
