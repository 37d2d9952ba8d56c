"""What --listen serves: pprof, metrics and the page; and what it refuses."""

import base64
import contextlib
import json
import os
import signal
import socket
import subprocess
import time
import urllib.request

import pytest

from support.agent import Agent, Window, ask_cpu_time, assert_no_gap, start_service
from support.browser import Viewer, chromium
from support.pprof import SECOND, Pprof, go_top
from support.receivers import Receiver, closed_port, prometheus_programs
from support.targets import wait_until

FLAGS = ("--interval", "0.2", "-r", "199", "--listen", "0")


@pytest.fixture
def agent(processes, tmp_path):
    return Agent(processes, tmp_path / "store", *FLAGS, "-p", start_service(processes).pid)


def connect(processes, agent, data=b""):
    client = processes.enter_context(socket.create_connection(("127.0.0.1", agent.port), 20))
    client.sendall(data)
    return client


def status_from(client):
    return int(client.recv(4096).split()[1])


def test_nothing_listens_unless_asked_and_a_bare_port_is_loopback(processes, agent, tmp_path):
    def sockets(process):
        links = (os.readlink(entry) for entry in os.scandir(f"/proc/{process.pid}/fd"))
        inodes = {link[8:-1] for link in links if link.startswith("socket:")}
        with open("/proc/net/tcp") as table:
            return [row[1] for row in map(str.split, table) if row[9] in inodes]

    quiet = Agent(processes, tmp_path / "other", "-p", start_service(processes).pid)
    assert sockets(quiet.process) == []
    assert sockets(agent.process) == [f"0100007F:{agent.port:04X}"]


def test_go_pprof_reads_the_scrape_route(agent, tmp_path, monkeypatch):
    monkeypatch.setenv("PPROF_TMPDIR", str(tmp_path))
    url = f"http://127.0.0.1:{agent.port}/debug/pprof/profile"
    total, functions = go_top(url, "-seconds=1", "-sample_index=samples")
    assert functions["handle_request"][1] > 0.7 * total > 0

    asked = time.time_ns()
    window = Window.from_pprof(agent.get("/debug/pprof/profile?seconds=0.5&service=api").body)
    assert window.start >= asked - SECOND // 100 and window.duration >= 0.49 * SECOND
    assert {labels["host"] for labels in window.labels()} == {socket.gethostname()}
    other = agent.get("/debug/pprof/profile?seconds=0.2&service=other")
    assert not Window.from_pprof(other.body).samples
    assert_no_gap(agent.stop())


def test_prometheus_scrapes_metrics_that_promtool_passes(processes, tmp_path):
    programs = prometheus_programs()
    name = 'say "hi" \\ there'
    service, receiver = start_service(processes, name), processes.enter_context(Receiver())
    agent = Agent(processes, tmp_path / "store", *FLAGS, "-p", service.pid, "--otlp", receiver.url)
    (config := tmp_path / "prometheus.yml").write_text(
        "scrape_configs: [{job_name: pybpf, scrape_interval: 500ms,"
        f" static_configs: [{{targets: ['127.0.0.1:{agent.port}']}}]}}]"
    )
    with closed_port() as port:
        flags = [f"--web.listen-address=127.0.0.1:{port}", f"--storage.tsdb.path={tmp_path}/data"]
        processes.start(programs / "prometheus", f"--config.file={config}", *flags)
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

        def query():
            url = f"http://127.0.0.1:{port}/api/v1/query?query=pybpf_service_cpu_seconds_total"
            try:
                return json.load(opener.open(url))["data"]["result"]
            except OSError:
                return None

        text = agent.get("/metrics").body
        subprocess.run([programs / "promtool", "check", "metrics"], input=text, check=True)
        [series] = wait_until(query, "a scrape", 60)
    assert series["metric"]["service"] == name
    assert 0 < float(series["value"][1]) < 1.3 * ask_cpu_time(service)


def test_metrics_give_a_services_cpu_time_and_the_agents_cost(processes, tmp_path):
    service = start_service(processes)
    agent = Agent(processes, tmp_path, *FLAGS, "-p", service.pid)
    name = 'pybpf_service_cpu_seconds_total{service="api"}'
    began, before = ask_cpu_time(service), agent.metrics()[name]
    wait_until(lambda: ask_cpu_time(service) > began + 0.8, "CPU time", 60)
    used = ask_cpu_time(service) - began
    os.kill(service.pid, signal.SIGSTOP)
    metrics = agent.metrics()

    assert metrics[name] - before == pytest.approx(used, rel=0.25)
    assert metrics['pybpf_service_processes{service="api"}'] == 1
    with open(f"/proc/{service.pid}/statm") as statm:
        resident = int(statm.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    gauge = metrics['pybpf_service_resident_memory_bytes{service="api"}']
    assert gauge == pytest.approx(resident, rel=0.2)
    assert metrics['pybpf_samples_lost_total{reason="ring_full"}'] == 0
    own = time.clock_gettime(~agent.process.pid << 3 | 2)
    assert metrics["process_cpu_seconds_total"] == pytest.approx(own, abs=0.05)
    assert metrics["process_resident_memory_bytes"] > 1 << 20 < metrics["pybpf_kernel_memory_bytes"]


def test_the_page_shows_a_range_and_a_service_of_the_store(processes, tmp_path):
    start = time.time_ns() - 7200 * SECOND
    old = Pprof(start=start).add(["nightly_job"], 500, service="batch")
    old.write(tmp_path / f"{start}-{old.duration}.pb.gz")
    agent = Agent(processes, tmp_path, *FLAGS, "-p", start_service(processes).pid)
    wait_until(lambda: sum(window.under("handle_request") for window in agent.windows()), "samples")

    with chromium() as browser:
        viewer = Viewer(browser.new_page()).open(f"http://127.0.0.1:{agent.port}/")

        def load(since, service=""):
            viewer.page.fill("[name=since]", since)
            viewer.page.select_option("[name=service]", service)
            with viewer.page.expect_navigation():
                viewer.page.click("#query button")
            viewer.page.wait_for_selector("body[aria-busy=false]")
            return viewer.texts("[name=service] option")[1:]

        assert viewer.texts("[name=service] option")[1:] == ["api"]
        assert "_bootstrap" in viewer.hover(0.5, 1)
        assert load("3h") == ["api", "batch"]
        load("3h", "batch")
        assert "nightly_job" in viewer.hover(0.99, 1) and ", 5 s" in viewer.hover(0.5, 0)
        assert load("10m", "batch") == ["api", "batch"]
        viewer.open(f"http://127.0.0.1:{agent.port}/?since=2001-01-01&until=2001-01-02")
        assert viewer.page.is_visible("#query")
        assert viewer.problems == []
    assert agent.get("/?since=teatime").status == 400


def test_slow_pages_hold_up_no_quick_one_and_end_with_their_clients(processes, tmp_path):
    start = time.time_ns() - 86400 * SECOND
    heavy = Pprof(start=start)
    for number in range(2000):
        heavy.add([f"f{number + depth}" for depth in range(200)], 1)
    heavy.write(tmp_path / "heavy")
    for number in range(10_000):
        os.link(tmp_path / "heavy", tmp_path / f"{start + number}-{heavy.duration}.pb.gz")
    agent = Agent(
        processes, tmp_path, *FLAGS, "--max-size", "1T", "-p", start_service(processes).pid
    )

    def pages():
        command = ["ps", "-L", "-o", "comm=", "-p", str(agent.process.pid)]
        return subprocess.check_output(command, text=True).count("pybpf-job")

    with contextlib.ExitStack() as clients:
        for _ in range(4):
            client = clients.enter_context(socket.create_connection(("127.0.0.1", agent.port)))
            client.sendall(b"GET /?since=2d HTTP/1.1\r\n\r\n")
        wait_until(lambda: pages() == 4, "four slow pages")
        assert agent.get("/?since=3d").status == 503
        assert agent.get("/").status == 200
        assert pages() >= 4
    wait_until(lambda: pages() == 0, "the pages to be given up")


def test_a_token_guards_all_but_the_health_check(processes, tmp_path):
    (token := tmp_path / "token").write_text("s3cret\r\n")
    target = ["-p", start_service(processes).pid]
    agent = Agent(processes, tmp_path / "store", *FLAGS, "--token-file", token, *target)
    basic = "Basic " + base64.b64encode(b"anyone:s3cret").decode()

    assert agent.get("/healthz").body == b"ok\n"
    for path in ("/", "/metrics", "/debug/pprof/profile?seconds=0.1"):
        assert agent.get(path).status == 401
        for wrong in ("Bearer s3cre", "Bearer s3crett", "Bearer ", "s3cret", "Basic s3cret"):
            assert agent.get(path, Authorization=wrong).status == 401
        assert agent.get(path, Authorization="Bearer s3cret").status == 200
        assert agent.get(path, Authorization=basic).status == 200

    token.write_text("newer")
    agent.reload()
    assert agent.get("/metrics", Authorization="Bearer s3cret").status == 401
    assert agent.get("/metrics", Authorization="Bearer newer").status == 200


def test_wrong_and_oversized_requests_are_refused(processes, agent):
    for data, status in [
        (b"GET /" + b"a" * 100_000, 431),
        (b"GET / HTTP/1.1\r\n" + b"X: y\r\n" * 200 + b"\r\n", 431),
        (b"GET / HTTP/1.1\r\nContent-Length: 1000000000\r\n\r\n", 413),
        (b"POST /metrics HTTP/1.1\r\n\r\n", 405),
        (b"\x16\x03\x01\x02\x00", 400),
        (b"GET /../FORMAT HTTP/1.1\r\n\r\n", 404),
        (b"GET / HTTP/1.1\r\nHost: rebound.invalid\r\n\r\n", 403),
        (b"GET /healthz HTTP/1.0\n\n", 200),
    ]:
        assert status_from(connect(processes, agent, data)) == status, data[:40]
    for query in ("seconds=0", "seconds=-1", "seconds=601", "seconds=x", "mode=x", "mode=offcpu"):
        assert agent.get(f"/debug/pprof/profile?{query}").status == 400
    assert agent.get("/healthz", "HEAD").body == b""


def test_slow_and_many_requests_lock_nobody_out(processes, agent):
    scrape = b"GET /debug/pprof/profile?seconds=600 HTTP/1.1\r\n\r\n"
    scrapers = [connect(processes, agent, scrape) for _ in range(8)]
    brief = "/debug/pprof/profile?seconds=0.05"
    wait_until(lambda: agent.get(brief).status == 503, "a ninth scrape's refusal")
    scrapers.pop().close()
    wait_until(lambda: agent.get(brief).status == 200, "the slot of the one that left")

    idlers = [connect(processes, agent, b"GET /metrics HT") for _ in range(100)]
    assert agent.get("/healthz").status == 200
    assert status_from(idlers[0]) == 503
    assert status_from(idlers[-1]) == 408

    assert_no_gap(agent.stop())
    assert status_from(scrapers[0]) == 200
