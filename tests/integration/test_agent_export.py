"""Sending windows: to receivers that are well, down, slow or confused."""

import email.utils
import threading
import time
from collections import Counter
from itertools import pairwise
from urllib.parse import parse_qs, urlsplit

import pytest
from opentelemetry.proto.collector.profiles.v1development.profiles_service_pb2 import (
    ExportProfilesServiceResponse,
)

from support import builds
from support.agent import Agent, Window, assert_no_gap, start_service, window_paths, worth_sending
from support.paths import PYBPF
from support.pprof import SECOND
from support.receivers import (
    OK,
    Collector,
    NameServer,
    Receiver,
    certificate,
    closed_port,
    otlp_window,
    own_network,
    response,
    tls_server,
)
from support.targets import wait_until

QUICK = ("--interval", "0.2", "-r", "199")
UNAVAILABLE = response(503)


@pytest.fixture
def receiver(processes):
    return processes.enter_context(Receiver())


@pytest.fixture
def start(processes, tmp_path):
    """Starts an agent on one service, and always on the same store."""
    service = start_service(processes)

    def start_and_sample(*flags, **more):
        common = [*QUICK, "--listen", "0", "-p", service.pid]
        earlier = len(window_paths(tmp_path / "store"))
        agent = Agent(processes, tmp_path / "store", *common, *flags, **more)

        def sampled():
            paths = window_paths(agent.directory)[earlier:]
            return any(Window.from_pprof(path.read_bytes()).samples for path in paths)

        wait_until(sampled, "something to send")
        return agent

    return start_and_sample


def wait_for_empty_queue(agent, receiver="otlp"):
    name = f'pybpf_queue_windows{{receiver="{receiver}"}}'
    wait_until(lambda: agent.metrics()[name] == 0, "an empty queue", 60)


def test_each_window_is_one_request_that_follows_the_specification(processes, start, receiver):
    agent = start("--otlp", receiver.url, "-p", start_service(processes, "other").pid)
    agent.wait_for_samples("api")
    agent.wait_for_samples("other")
    assert worth_sending(agent.stop()) == receiver.windows()
    assert receiver.connections == 1

    ids = []
    for request in receiver.requests:
        assert request.path == "/v1development/profiles"
        assert request.headers["Content-Type"] == "application/x-protobuf"
        assert request.headers["Content-Encoding"] == "gzip"
        tables = request.otlp.dictionary.ListFields()
        assert len(tables) == 7
        for _, table in tables:
            items = [item if isinstance(item, str) else item.SerializeToString() for item in table]
            assert not items[0] and len(set(items)) == len(items)
        for group in request.otlp.resource_profiles:
            ids += [profile.profile_id for profile in group.scope_profiles[0].profiles]
    assert {len(each) for each in ids} == {16} and len(set(ids)) == len(ids)


@pytest.mark.full
@pytest.mark.timeout(1800)
def test_a_real_collector_exports_what_the_store_holds(processes, tmp_path):
    collector = Collector(processes, tmp_path)
    targets = [f"--pid={start_service(processes, name).pid}" for name in ("api", "büro")]
    flags = ["--otlp", collector.url, "--label", "region=eu", "--listen", "0"]
    agent = Agent(processes, tmp_path / "store", *QUICK, *flags, *targets)
    agent.wait_for_samples("büro")
    wait_until(lambda: agent.exported("sent") >= 10, "the collector", 60)
    wait_for_empty_queue(agent)
    stored = [window for window in agent.stop() if window.samples]
    assert [window for window in collector.stop() if window.samples] == stored
    assert "rejected" not in agent.log


@pytest.mark.parametrize("restart", [False, True], ids=["one run", "restarted"])
@pytest.mark.parametrize("interval", [0.2, pytest.param(1, marks=pytest.mark.full)])
def test_after_eight_windows_of_503_all_eighteen_arrive_once(
    processes, start, receiver, interval, restart
):
    brief = start_service(processes, "brief")
    flags = ["--otlp", receiver.url, "--interval", interval]
    receiver.answer = UNAVAILABLE
    agent = start(*flags, "-p", brief.pid)
    agent.wait_for_samples("brief")
    brief.kill()
    if restart:
        agent.stop()
        assert "will be sent when the agent next runs" in agent.log
        agent = start(*flags)
    wait_until(lambda: len(window_paths(agent.directory)) >= 8, "eight windows")
    receiver.answer = OK
    wait_until(lambda: len(window_paths(agent.directory)) >= 18, "eighteen windows", 60)
    wait_for_empty_queue(agent)

    assert worth_sending(agent.stop()) == receiver.windows()
    assert "brief" in (labels["service"] for w in receiver.windows() for labels in w.labels())


def test_what_a_killed_agent_owed_is_sent_by_the_next(processes, start):
    with closed_port() as port:
        agent = start("--otlp", f"http://localhost:{port}")
        agent.wait_to_say("Connection refused")
        agent.wait_for_windows(3)
        agent.process.kill()
        agent.process.wait()
        receiver = processes.enter_context(Receiver(port=port))
    assert worth_sending(start("--otlp", f"http://localhost:{port}").stop()) == receiver.windows()


def test_it_lingers_to_send_once_its_targets_have_exited(processes, tmp_path, receiver):
    service = start_service(processes)
    receiver.answer = UNAVAILABLE
    agent = Agent(processes, tmp_path, *QUICK, "-p", service.pid, "--otlp", receiver.url)
    agent.wait_for_samples()
    service.kill()
    service.wait()
    tries = len(receiver.requests)
    wait_until(lambda: len(receiver.requests) > tries + 1, "retries")
    receiver.answer = OK
    assert agent.process.wait(30) == 0
    assert worth_sending(agent.windows()) == receiver.windows()


def test_back_off_grows_and_retry_after_overrides_it(start, receiver):
    def dated(request):
        return response(503, Retry_After=email.utils.formatdate(time.time() + 2, usegmt=True))

    receiver.script = [response(429, Retry_After=1), dated, OK]
    receiver.script += [*map(response, (502, 503, 504, 429)), *[response(503, Retry_After=0)] * 6]
    agent = start("--otlp", receiver.url)
    wait_until(lambda: len(receiver.requests) > 13, "retries", 60)
    waits = [b.time - a.time for a, b in pairwise(receiver.requests)]

    assert min(waits[:2]) >= 1
    assert all(wait >= 0.125 * 1.5**n for n, wait in enumerate(waits[3:7]))
    assert sum(waits[7:13]) < sum(0.125 * 1.5**n for n in range(4, 10)) / 2
    wait_for_empty_queue(agent)
    assert worth_sending(agent.stop()) == receiver.windows()


@pytest.mark.parametrize(
    ("answer", "complaint"),
    [
        (b"\x16\x03\x01 garbage", "the answer is not HTTP"),
        (b"", "the connection was closed"),
        (response(200, b"<h1>Log in</h1>", Content_Type="text/html"), "a web page"),
        pytest.param(
            b"HTTP/1.1 200 OK\r\n" + b"X: y\r\n" * 9000, "not HTTP", marks=pytest.mark.full
        ),
        pytest.param(response(307, Location="/elsewhere"), "answered 307", marks=pytest.mark.full),
    ],
    ids=["garbage", "silence", "portal", "endless", "redirect"],
)
def test_a_confused_receiver_costs_no_window(start, receiver, answer, complaint):
    receiver.script = [answer, answer]
    agent = start("--otlp", receiver.url)
    agent.wait_to_say("is taking windows again")
    assert worth_sending(agent.stop()) == receiver.windows()
    assert agent.log.count(complaint) == 1


def test_a_receiver_that_hangs_holds_up_neither_sampling_nor_the_exit(start, receiver):
    released = threading.Event()
    receiver.answer = lambda request: released.wait(60) and UNAVAILABLE
    agent = start("--otlp", receiver.url, "--timeout", "10m")
    agent.wait_for_windows(6)
    assert agent.metrics()['pybpf_queue_windows{receiver="otlp"}'] >= 5
    assert_no_gap(agent.stop())

    agent = start("--otlp", receiver.url, "--timeout", "0.5")
    agent.wait_to_say("no answer came in time")
    receiver.answer = OK
    released.set()
    wait_for_empty_queue(agent)
    assert worth_sending(agent.stop()) == receiver.windows()


def test_a_rejected_window_is_counted_and_passed_over(start, receiver):
    partial = ExportProfilesServiceResponse()
    partial.partial_success.rejected_profiles = 1
    partial.partial_success.error_message = "too deep\x1b[31m"
    receiver.script = [
        response(400, b"malformed\n", Content_Type="text/plain"),
        response(500),
        response(200, partial.SerializeToString(), Content_Type="application/x-protobuf"),
    ]
    agent = start("--otlp", receiver.url)
    wait_until(lambda: any(request.accepted for request in receiver.requests), "a later window")
    assert (agent.exported("rejected"), agent.exported("partial")) == (2, 1)
    assert worth_sending(agent.stop()) == [
        otlp_window(request.otlp) for request in receiver.requests
    ]
    assert "answered 400: malformed" in agent.log and r"too deep\x1b[31m" in agent.log


def test_a_corrupt_or_pruned_window_is_named_or_counted_and_skipped(start, receiver):
    receiver.answer = UNAVAILABLE
    agent = start("--otlp", receiver.url)
    agent.wait_for_windows(4)
    agent.stop()
    cut, emptied, pruned, *_ = window_paths(agent.directory)
    cut.write_bytes(cut.read_bytes()[:-20])
    emptied.write_bytes(b"")
    pruned.unlink()

    receiver.answer = OK
    agent = start("--otlp", receiver.url)
    wait_for_empty_queue(agent)
    assert (agent.exported("corrupt"), agent.exported("expired")) == (2, 1)
    assert agent.get("/").status == 200
    assert all(agent.log.count(path.name) == 2 for path in (cut, emptied))
    cut.unlink()
    emptied.unlink()
    assert worth_sending(agent.stop()) == receiver.windows()


def test_the_standard_variables_and_a_file_of_headers(start, receiver, tmp_path):
    (headers := tmp_path / "headers").write_bytes(
        b"\xef\xbb\xbf# tenant\r\nX-Scope-OrgID: blue \r\n"
    )
    variables = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"{receiver.url}/base/",
        "OTEL_EXPORTER_OTLP_HEADERS": "Authorization=Bearer%20a+b=, x-scope-orgid = red",
        "OTEL_EXPORTER_OTLP_COMPRESSION": "none",
    }
    assert (
        worth_sending(start("--otlp-headers", headers, env=variables).stop()) == receiver.windows()
    )
    request = receiver.requests[-1]
    assert request.path == "/base/v1development/profiles"
    assert request.headers["Authorization"] == "Bearer a+b="
    assert request.headers.get_all("X-Scope-OrgID") == ["blue"]
    assert request.headers["Content-Encoding"] is None

    start(env={**variables, "OTEL_EXPORTER_OTLP_PROFILES_ENDPOINT": f"{receiver.url}/as/is"}).stop()
    assert receiver.requests[-1].path == "/as/is"


def test_tls_is_verified_and_may_be_mutual(processes, start, tmp_path):
    own = certificate(tmp_path, "server", "IP:127.0.0.1")
    client = certificate(tmp_path, "client", "DNS:agent.test")
    receiver = processes.enter_context(Receiver(tls=tls_server(own, client)))
    shown = ["--cert-file", client[0], "--key-file", client[1]]
    by_name = f"https://localhost:{receiver.server_port}"

    for flags, complaint in [
        ([receiver.url, *shown], "not trusted: self-signed certificate"),
        ([by_name, *shown, "--ca-file", own[0]], "not trusted: hostname mismatch"),
        ([receiver.url, "--ca-file", own[0]], "cannot send to https:"),
    ]:
        agent = start("--otlp", *flags)
        agent.stop()
        assert complaint in agent.log
    assert not receiver.requests
    agent = start("--otlp", receiver.url, *shown, env={"OTEL_EXPORTER_OTLP_CERTIFICATE": own[0]})
    assert worth_sending(agent.stop()) == receiver.windows()


@pytest.mark.timeout(1200)
@pytest.mark.parametrize("build", [lambda: PYBPF, builds.static], ids=["dynamic", "static"])
def test_a_silent_name_server_and_red_hats_authorities(processes, start, tmp_path, build):
    own = certificate(tmp_path, "server", "DNS:collector.test")
    (etc := tmp_path / "etc").mkdir()
    (etc / "pki/tls/certs").mkdir(parents=True)
    (etc / "pki/tls/certs/ca-bundle.crt").write_bytes(own[0].read_bytes())
    (etc / "resolv.conf").write_text("nameserver 127.0.0.2\nnameserver 127.0.0.3\n")
    wrapper = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /etc && exec "$@"', etc]
    program = build()

    def send():
        with (
            NameServer("127.0.0.2", silent=True) as silent,
            NameServer("127.0.0.3"),
            Receiver(tls=tls_server(own)) as receiver,
        ):
            url = f"https://me:p%2540@collector.test:{receiver.server_port}"
            agent = start("--otlp", url, wrapper=wrapper, program=program)
            wait_until(lambda: receiver.requests, "a request", 60)
            wait_for_empty_queue(agent)
            assert worth_sending(agent.stop()) == receiver.windows()
            assert silent.queries
            assert receiver.requests[0].headers["Authorization"] == "Basic bWU6cCU0MA=="

    with own_network() as network:
        network.submit(send).result()


def test_https_goes_through_a_proxy_by_connect(processes, start, tmp_path):
    own = certificate(tmp_path, "server", "DNS:localhost")
    receiver = processes.enter_context(Receiver(tls=tls_server(own)))
    proxy = processes.enter_context(Receiver(response(407), upstream=receiver))
    far = f"localhost:{receiver.server_port}"
    address = proxy.url.replace("//", "//me:p%40ss@")
    agent = start("--otlp", f"https://{far}", "--ca-file", own[0], "--proxy", address)
    agent.wait_to_say("is taking windows again")

    assert worth_sending(agent.stop()) == receiver.windows()
    assert "answered CONNECT with 407" in agent.log
    assert proxy.requests[-1].path == far
    assert proxy.requests[-1].headers["Proxy-Authorization"] == "Basic bWU6cEBzcw=="
    assert receiver.requests[-1].headers["Proxy-Authorization"] is None


def test_http_goes_through_the_proxy_of_the_environment(start, receiver):
    # Only the proxy hears of this name: the agent does not look it up.
    agent = start("--otlp", "http://collector.invalid", env={"HTTP_PROXY": receiver.url})
    assert worth_sending(agent.stop()) == receiver.windows()
    assert receiver.requests[0].path == "http://collector.invalid/v1development/profiles"
    assert receiver.requests[0].headers["Host"] == "collector.invalid"


def test_pyroscope_gets_each_service_once_as_pprof(processes, start, receiver):
    def fail_after_the_first_service(request):
        return UNAVAILABLE if "name=caf___2" in request.path else OK

    receiver.answer = fail_after_the_first_service
    flags = ["--pyroscope", receiver.url, "-p", start_service(processes, "café 2").pid]
    agent = start(*flags)
    agent.wait_to_say("answered 503")
    agent.wait_for_samples("api")
    agent.stop()
    receiver.answer = OK
    agent = start(*flags)
    wait_for_empty_queue(agent, "pyroscope")
    stored, pushed = agent.stop(), Counter()

    def without_numbers(window):
        counts = Counter()
        for (stack, labels), count in window.samples.items():
            counts[stack, frozenset(pair for pair in labels if isinstance(pair[1], str))] += count
        return counts

    for request in (request for request in receiver.requests if request.accepted):
        url, window = urlsplit(request.path), Window.from_pprof(request.body)
        query = {name: value for name, [value] in parse_qs(url.query).items()}
        [service] = {labels["service"] for labels in window.labels()}
        assert url.path == "/ingest" and query["format"] == "pprof"
        assert query["name"] == {"api": "api", "café 2": "caf___2"}[service]
        assert (int(query["from"]), int(query["until"])) == (
            window.start // SECOND,
            window.end // SECOND,
        )
        pushed += window.samples
    assert pushed == sum(map(without_numbers, stored), Counter())
