"""The request, the trace and the span of single samples, against the tracers' own records."""

import contextlib
import gzip
import json
import subprocess
from collections import Counter, defaultdict

import pytest

from support.agent import CLEAN_ENVIRONMENT, Agent, fields_of, samples_of
from support.attach import Recorder
from support.ground import on_servers
from support.native import SOURCES
from support.paths import TARGETS
from support.pybpf import Folded, pybpf
from support.pythons import Python
from support.receivers import Collector, Pyroscope, Receiver
from support.targets import wait_until

IN_SPANS = {"parent", "child", "sibling"}
OUTSIDE = {"between_spans", "never_traced"}

# How the loader is asked for the variable, and so where it puts it.
TLS_MODELS = {
    "descriptor-dynamic": ["-mtls-dialect=gnu2", "-DPADDING=65536"],
    "descriptor-static": ["-mtls-dialect=gnu2"],
    "general-dynamic": ["-mtls-dialect=gnu"],
    "initial-exec": ["-ftls-model=initial-exec"],
}


def read_samples(path):
    """The functions of each sample, leaf first, with its labels, its times and its count."""
    for stack, labels, count in samples_of(fields_of(gzip.decompress(path.read_bytes()))):
        times = [value for key, value in labels if key == "pybpf.time"]
        yield [frame[0] for frame in stack], dict(labels), times, count


def assert_mostly_right(verdicts, least):
    """Over 99% are right, and under 0.1% are another's."""
    assert verdicts.total() >= least, verdicts
    assert verdicts["right"] > 0.99 * verdicts.total(), verdicts
    assert verdicts["wrong"] < 0.001 * verdicts.total(), verdicts


def check_spans_of(target, processes, tmp_path):
    """Returns the path of the profile, and the target's spans."""
    flags = ("--requests", "-r", 1999, "-p", target.pid)
    recorder = Recorder(processes, tmp_path, *flags, name="traced.pb.gz")
    print(0.3, file=target.stdin, flush=True)
    spans = {(trace, span): name for trace, span, name in json.loads(target.stdout.readline())}
    path = recorder.save()
    inside, outside = Counter(), Counter()
    for functions, labels, _, count in read_samples(path):
        ids = labels.get("trace_id"), labels.get("span_id")
        if OUTSIDE & {*functions}:
            outside[ids] += count
        for name in IN_SPANS & {*functions}:
            inside["none" if not any(ids) else "right" if spans.get(ids) == name else "wrong"] += (
                count
            )
    assert_mostly_right(inside, 500)
    assert list(outside) == [(None, None)]
    return path, spans


def start_with_library(processes, tmp_path, model):
    library = tmp_path / "libtracer.so"
    command = ["gcc", "-O2", "-shared", "-fPIC", *TLS_MODELS[model], "-o", library]
    subprocess.run([*command, SOURCES / "thread_record.c"], check=True)
    return processes.target(Python("debian"), "traced.py", library)


@pytest.mark.full
@pytest.mark.parametrize("model", TLS_MODELS)
def test_a_thread_record_is_found_wherever_the_loader_puts_it(processes, tmp_path, model):
    check_spans_of(start_with_library(processes, tmp_path, model), processes, tmp_path)


@pytest.mark.full
@pytest.mark.pythons("3.9", "3.10", "debian", "3.12", "3.13", "3.14", "3.14t", "3.15")
def test_samples_have_the_spans_of_the_sdk(processes, tmp_path, python):
    environment = python.environment_with("opentelemetry-sdk")
    target = processes.target(python, "traced.py", "sdk", env=environment)
    check_spans_of(target, processes, tmp_path)


@pytest.mark.full
@pytest.mark.pythons("debian", "3.14")
def test_samples_have_the_spans_of_ddtrace(processes, tmp_path, python):
    """It has no network, so it reports to nobody."""
    environment = {
        **CLEAN_ENVIRONMENT,
        "PYTHONPATH": python.environment_with("ddtrace==4.16.1")["PYTHONPATH"],
        "DD_TRACE_AGENT_URL": f"unix://{tmp_path}/nobody",
        "DD_INSTRUMENTATION_TELEMETRY_ENABLED": "0",
        "DD_REMOTE_CONFIGURATION_ENABLED": "0",
        "DD_CRASHTRACKING_ENABLED": "0",
    }
    command = ("unshare", "--net", python, TARGETS / "traced.py", "ddtrace")
    target = processes.start(*command, env=environment)
    assert target.stdout.readline() == "ready\n"
    check_spans_of(target, processes, tmp_path)


def test_a_saved_profile_is_filtered_and_grouped_by_span(processes, tmp_path):
    target = start_with_library(processes, tmp_path, "descriptor-dynamic")
    path, spans = check_spans_of(target, processes, tmp_path)

    def by_span(path):
        counts = Counter()
        for _, labels, times, count in read_samples(path):
            assert times
            counts[labels.get("span_id")] += count
        return counts

    counts = by_span(path)
    groups = json.loads(pybpf("report", "--json", "--group-by", "span_id", path).stdout)["groups"]
    assert {group["value"]: group["total"] for group in groups} == counts

    (trace, span), name = max(spans.items(), key=lambda item: counts[item[0][1]])
    one = Folded.parse(pybpf("report", "-f", "folded", "--label", f"trace_id={trace}", path).stdout)
    assert one.total() == counts[span]
    assert one.under(name)

    pybpf("report", "--threads", "-o", tmp_path / "twice.pb.gz", path, path)
    assert by_span(tmp_path / "twice.pb.gz") == counts + counts


@contextlib.contextmanager
def one_client_each(server, routes):
    """No two requests for one route overlap, so a route and an instant tell the request."""
    with contextlib.ExitStack() as clients:
        yield {
            route: clients.enter_context(server.under_load(1, [f"/{route}?ms=12"]))
            for route in routes
        }


def routes_of(server):
    """Each spends its time in the function of its name."""
    handed_over = ["cpu_in_endpoint", "cpu_in_thread", "cpu_in_child"]
    on_a_loop = server.kind.startswith("uvicorn") and server.python.version >= (3, 11)
    return ["burn_cpu", "slow_regex", *(handed_over if on_a_loop else ["full_collection"])]


def record_under_load(server, processes, tmp_path):
    """The labels and the time of each sample in a route's function, by route."""
    flags = ("--requests", "-r", 1999, "-p", server.pid)
    recorder = Recorder(processes, tmp_path, *flags, name="shop.pb.gz")
    with one_client_each(server, routes_of(server)) as done:
        wait_until(lambda: min(map(len, done.values())) >= 30, "the requests", timeout=120)
    samples = defaultdict(list)
    for functions, labels, times, _ in read_samples(recorder.save()):
        for route in done.keys() & functions:
            samples[route] += [(labels, time_ns) for time_ns in times]
    assert samples.keys() == done.keys()
    return samples


def check_names(server, samples):
    verdicts = Counter()
    for route, found in samples.items():
        kinds = {server.name_of(f"/{route}"): "right", None: "none"}
        own = Counter(kinds.get(labels.get("request"), "wrong") for labels, _ in found)
        assert own["right"] > 0.9 * own.total(), (route, own)
        verdicts += own
    assert_mostly_right(verdicts, 1000)


@pytest.mark.timed
@on_servers(core=())
def test_samples_have_the_names_of_concurrent_requests(server, processes, tmp_path):
    check_names(server, record_under_load(server, processes, tmp_path))


@pytest.mark.timed
@on_servers(
    "gunicorn-gthread",
    "gunicorn-gevent",
    "uvicorn",
    "uvicorn-uvloop",
    core=["uvicorn"],
    traced=True,
)
def test_samples_have_the_spans_of_concurrent_requests(server, processes, tmp_path):
    samples = record_under_load(server, processes, tmp_path)
    check_names(server, samples)
    wanted = {labels.get("span_id") for found in samples.values() for labels, _ in found} - {None}
    wait_until(lambda: wanted <= {span["span_id"] for span in server.spans()}, "each span")
    spans = {(span["trace_id"], span["span_id"]): span for span in server.spans()}

    def verdict(route, labels, time_ns):
        if "trace_id" not in labels:
            return "none"
        span = spans.get((labels["trace_id"], labels["span_id"]))
        margin_ns = 1_000_000  # pybpf turns its own clock into Unix time once
        fits = (
            span and span["start_unix_ns"] - margin_ns < time_ns < span["end_unix_ns"] + margin_ns
        )
        return "right" if fits and span["name"].endswith(route) else "wrong"

    verdicts = Counter(verdict(route, *each) for route in samples for each in samples[route])
    assert_mostly_right(verdicts, 1000)


def in_requests(windows):
    counts = Counter()
    for window in windows:
        for (stack, labels), count in window.samples.items():
            if any(frame[0] == "burn_cpu" for frame in stack):
                counts[tuple(map(dict(labels).get, ("request", "trace_id", "span_id")))] += count
    return counts


@pytest.mark.timeout(1800)
@on_servers("gunicorn-gthread", core=(), pythons=["debian"], traced=True, workers=1)
def test_a_real_collector_keeps_the_links(server, processes, tmp_path):
    collector = Collector(processes, tmp_path)
    flags = ("--requests", "--interval", "0.3", "-r", "499", "-p", server.pid, "--listen", "0")
    agent = Agent(processes, tmp_path / "store", *flags, "--otlp", collector.url)
    for _ in range(10):
        server.fault("burn_cpu", 30)
    agent.wait_for_windows(2)
    stored = in_requests(agent.stop())
    assert len(stored) == 10 and all(map(all, stored))
    assert in_requests(collector.stop()) == stored


@on_servers("gunicorn-gthread", core=(), pythons=["debian"], traced=True, workers=1)
def test_the_agent_stores_and_sends_requests_and_spans(server, processes, tmp_path):
    otlp, pyroscope = processes.enter_context(Receiver()), processes.enter_context(Pyroscope())
    receivers = ("--otlp", otlp.url, "--pyroscope", pyroscope.url, "--listen", "0")
    flags = ("--requests", "--interval", "0.3", "-r", "499", "-p", server.pid)
    agent = Agent(processes, tmp_path / "store", *flags, *receivers)
    for _ in range(10):
        server.fault("burn_cpu", 30)
    agent.wait_for_windows(2)

    stored = in_requests(agent.windows())
    wait_until(lambda: in_requests(otlp.windows()) == stored, "the links in OTLP")
    wait_until(lambda: in_requests(pyroscope.pushed) == stored, "the labels for Pyroscope")

    def exported():
        spans = [span for span in server.spans() if "burn_cpu" in span["name"]]
        return len(spans) == 10 and spans

    spans = wait_until(exported, "the spans")
    assert {*stored} == {("GET /burn_cpu", span["trace_id"], span["span_id"]) for span in spans}
    assert max(len(request.otlp.resource_profiles) for request in otlp.requests) <= 2
