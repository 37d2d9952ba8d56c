"""pybpf requests and --requests, against the clients of the proving ground."""

import math
import re
from collections import Counter
from pathlib import Path

import pytest

from support import builds
from support.attach import Recorder
from support.ground import on_servers
from support.guest import Guest
from support.paths import TARGETS
from support.pybpf import function, pybpf
from support.pythons import Python
from support.requests import Report, Watcher, functions_of
from support.targets import wait_until

MS = 1_000_000
SLOW_MS = 600

# What the first part of each fault may be. An event loop's pool is a queue, which says no more.
CAUSES = {
    "slow_query": {"network"},
    "row_lock": {"network"},
    "slow_http": {"network"},
    "n_plus_one": {"network"},
    "slow_regex": {"cpu"},
    "held_lock": {"lock"},
    "exhausted_pool": {"lock", "await"},
    "full_collection": {"gc"},
    "plain_sleep": {"sleep"},
    "child_tasks": {"network"},
    "to_thread": {"sleep"},
    "in_executor": {"sleep"},
    "sync_endpoint": {"sleep"},
}
PLANTED = (
    *("slow_query", "row_lock", "slow_http", "slow_regex"),
    *("held_lock", "exhausted_pool", "full_collection"),
)
IN_DATABASE = ("slow_query", "row_lock", "n_plus_one", "child_tasks")
CORE = ("gunicorn-gthread", "uvicorn")


def first_cause(request):
    """How long a thread waits for a CPU depends on what else the machine is doing."""
    return next(part for part in request["parts"] if part["what"] != "run queue")


@on_servers(core=(*CORE, "celery"))
def test_every_request_is_counted_under_its_name(server, processes, tmp_path):
    watcher = Watcher(processes, tmp_path, "-p", server.pid)
    sent = server.load(30 if server.kind == "rq" else 300)
    report = watcher.stop()
    assert report.counts == Counter(request.name for request in sent), report.stderr


@pytest.mark.timed
@on_servers(core=CORE, pythons=("debian", "3.13", "3.15"))
def test_each_fault_is_explained(server, processes, tmp_path):
    watcher = Watcher(processes, tmp_path, "-p", server.pid)
    sent = [server.fault(name, SLOW_MS) for name in CAUSES if name in server.faults]
    report = watcher.stop()
    for request in sent:
        [found] = report.named(request.name)
        assert 0.95 * SLOW_MS * MS < found["duration_ns"] < request.duration_ns + 50 * MS
        assert sum(part["duration_ns"] for part in found["parts"]) == found["duration_ns"]
        cause = first_cause(found)
        seen = seen_parts(found)
        assert cause["what"] in CAUSES[request.fault], (request.fault, seen)
        if request.fault in IN_DATABASE:
            port = server.backends.environment["GROUND_DATABASE_PORT"]
            assert cause["peer"] == f"127.0.0.1:{port}", (request.fault, seen)
        if request.fault == "n_plus_one":
            assert "n_plus_one" in functions_of(cause)
            assert 60 <= cause["count"] <= 66


def seen_parts(request):
    return [
        (part["what"], part.get("peer"), part["duration_ns"] // MS) for part in request["parts"]
    ]


def assert_a_client_waited_for_each(reported, sent):
    """A fast request can be held up by a slow one, but then its own client saw that."""
    for found in reported:
        end_ns = found["time_ns"] + found["duration_ns"]
        assert any(
            request.name == found["name"]
            and request.start_ns < found["time_ns"]
            and end_ns < request.end_ns + 0.1 * found["duration_ns"]
            for request in sent
        ), (found["name"], seen_parts(found))


def assert_none_has_anothers_time(report, faults):
    for found in [*report.slow, *report.summaries.values()]:
        others = {fault for fault in faults if not found["name"].endswith(fault)}
        for part in found["parts"]:
            assert not others & {*functions_of(part)}, (found["name"], part)


@pytest.mark.full
@pytest.mark.timed
@on_servers()
def test_slow_ones_among_many_fast_ones(server, processes, tmp_path):
    watcher = Watcher(processes, tmp_path, "--threshold", "750ms", "-p", server.pid)
    # RQ runs one job at a time, and a client's clock includes the queue and the fork.
    clients, ms = (1, 4000) if server.kind == "rq" else (4, 1500)
    sent = []
    for fault in PLANTED:
        sent += server.load(math.ceil(2000 / len(PLANTED)), [fault], ms=ms, clients=clients)
    report = watcher.stop()
    assert report.counts == Counter(request.name for request in sent), report.stderr
    assert_a_client_waited_for_each(report.slow, sent)
    assert_none_has_anothers_time(report, PLANTED)

    follows_tasks = server.python.version >= (3, 11) or "to_thread" not in server.faults
    for request in (request for request in sent if request.fault):
        [found] = report.named(request.name)
        assert found["duration_ns"] == pytest.approx(request.duration_ns, rel=0.1), request
        causes = CAUSES[request.fault] | (set() if follows_tasks else {"unknown"})
        assert first_cause(found)["what"] in causes, (request.fault, seen_parts(found))


@on_servers("gunicorn-gthread", "uvicorn", pythons=("debian", "3.13"), traced=True)
def test_a_slow_request_has_the_trace_id_of_its_span(server, processes, tmp_path):
    watcher = Watcher(processes, tmp_path, "-p", server.pid)
    request = server.fault("slow_query", 300)
    [found] = watcher.stop().named(request.name)
    spans = wait_until(
        lambda: [span for span in server.spans() if "slow_query" in span["name"]], "its span"
    )
    assert {span["trace_id"] for span in spans} == {found["trace_id"]}


@on_servers("gunicorn-gthread", "uvicorn", "celery", pythons=("debian", "3.13"))
def test_samples_are_put_under_their_requests(server, processes, tmp_path):
    recorder = Recorder(processes, tmp_path, "--requests", "-r", 999, "-p", server.pid)
    sent = [server.fault(name, 500) for name in ("burn_cpu", "slow_regex")]
    stacks = recorder.stop().stacks
    for request in sent:
        inside = stacks.under(request.fault)
        assert {function(stack[0]) for stack in inside} == {f"[request {request.name}]"}


def run_calls(processes, tmp_path, python, scenario, *options):
    target = processes.target(python, "calls.py")
    watcher = Watcher(processes, tmp_path, "--threshold", "400ms", *options, "-p", target.pid)
    print(scenario, file=target.stdin, flush=True)
    assert target.stdout.readline() == "done\n"
    return watcher.stop()


@pytest.mark.timed
@pytest.mark.pythons("debian", "3.9", "3.12", "3.13", "3.14", "3.15", core=("debian", "3.13"))
def test_calls_that_return_raise_and_recurse(processes, tmp_path, python):
    report = run_calls(processes, tmp_path, python, "mixed", "--function", "calls:Worker.handle")
    assert report.counts == {"calls:Worker.handle": 40}
    [slow] = report.slow
    assert slow["duration_ns"] >= 500 * MS
    assert first_cause(slow)["what"] == "sleep"


@pytest.mark.timed
@pytest.mark.pythons("debian", "3.13", "3.15", core=("debian", "3.13"))
def test_calls_of_a_coroutine_function(processes, tmp_path, python):
    report = run_calls(processes, tmp_path, python, "coroutines", "--function", "fetch")
    assert report.counts == {"fetch": 10}
    [slow] = report.slow
    assert first_cause(slow)["what"] == "sleep"


def round_trips_of(report):
    [slow] = report.slow
    return [part["count"] for part in slow["parts"] if part.get("count")]


def test_round_trips_are_counted(processes, tmp_path):
    report = run_calls(processes, tmp_path, Python("debian"), "round_trips", "--function", "ask")
    assert round_trips_of(report) == [7]


@pytest.mark.full
@pytest.mark.timeout(900)
def test_round_trips_are_counted_without_the_tracepoints_of_sockets(tmp_path):
    guest = Guest("5.10")
    script = f"""
        mkfifo /tmp/orders /tmp/answers
        {guest.python("debian")} {TARGETS}/calls.py </tmp/orders >/tmp/answers &
        exec 3>/tmp/orders 4</tmp/answers
        read -r line <&4
        {builds.static(guest.arch)} requests --json --function ask -p $! 3>&- &
        until ls -l /proc/$!/fd 2>/dev/null | grep -q signalfd; do kill -0 $! || exit; sleep 1; done
        echo round_trips >&3
        read -r line <&4
        kill $!; wait $!
    """
    result = guest.run(script, tmp_path, timeout=800)
    assert result.returncode == 0, result.stderr[-4000:]
    assert round_trips_of(Report(result.stdout, result.stderr)) == [7]


@pytest.mark.parametrize(("name", "hooked"), [("ask", False), ("fetch", True)])
def test_system_calls_are_hooked_only_for_requests_that_suspend(processes, tmp_path, name, hooked):
    target = processes.target(Python("debian"), "calls.py")
    watcher = Watcher(processes, tmp_path, "--function", name, "-p", target.pid)
    infos = "".join(map(Path.read_text, Path(f"/proc/{watcher.process.pid}/fdinfo").iterdir()))
    tracepoints = re.findall(r"^tp_name:\s*(\S+)", infos, re.M)
    assert ("sys_exit" in tracepoints) == (hooked or "sock_send_length" not in tracepoints)
    assert "sched_switch" in tracepoints


def test_a_call_that_has_not_ended_is_reported(processes, tmp_path):
    [slow] = run_calls(
        processes, tmp_path, Python("debian"), "stuck", "--function", "Worker.handle"
    ).slow
    assert slow["unfinished"]
    assert "handle" in functions_of(first_cause(slow))


@pytest.mark.timed
def test_a_function_that_is_called_too_often_is_let_go(processes, tmp_path):
    report = run_calls(processes, tmp_path, Python("debian"), "often", "--function", "tiny")
    assert "over 10% of its time" in report.stderr
    assert 0 < report.counts["tiny"] < 200_000


def test_a_name_that_matches_nothing_lists_near_ones(processes):
    target = processes.target(Python("debian"), "calls.py")
    result = pybpf("requests", "--function", "handel", "-p", target.pid, status=1)
    assert "__main__:Worker.handle" in result.stderr


def test_a_process_without_requests_gets_a_suggestion(processes):
    target = processes.target(Python("debian"), "calls.py")
    assert "--function" in pybpf("requests", "-d", "0.2", "-p", target.pid).stderr


def test_a_third_function_is_refused_with_the_reason():
    names = [word for name in "abc" for word in ("--function", name)]
    assert "at most 2 functions" in pybpf("requests", *names, "--", "true", status=2).stderr


@pytest.mark.pythons("3.14t", "3.13t", "debian-pypy", "pypy3.9")
def test_a_runtime_that_cannot_be_timed_is_refused_with_the_reason(processes, python):
    target = processes.target(python, "calls.py")
    attached = pybpf("requests", "--function", "tiny", "-p", target.pid, status=1)
    command = (python, TARGETS / "direct_calls.py", "wsgi", 0.2)
    started = pybpf("requests", "--", *command, status=1, input="\n")
    for result in (attached, started):
        assert ("PyPy" if "pypy" in python.name else "free-threaded") in result.stderr
        assert "--function" not in result.stderr


@pytest.mark.full
@pytest.mark.pythons("3.13t", "3.14t")
@pytest.mark.parametrize("shape", ["wsgi", "asgi"])
def test_the_samples_of_a_free_threaded_build_are_named(processes, tmp_path, python, shape):
    target = processes.target(python, "direct_calls.py", shape, 1.5)
    recorder = Recorder(processes, tmp_path, "--requests", "-r", 999, "-p", target.pid)
    print(file=target.stdin, flush=True)
    stacks = recorder.wait().stacks
    for view in ("first", "second", "third"):
        roots = Counter()
        for stack, count in stacks.under(view).items():
            roots[stack[0]] += count
        name = f"[request GET /{view}]"
        assert roots[name] > 0.9 * roots.total(), roots
        assert [root for root in roots if root.startswith("[request")] == [name]


@pytest.mark.full
@pytest.mark.timed
@pytest.mark.parametrize(
    ("loop", "version", "counts"),
    [("asyncio", "0.24.0", [4, 2]), ("uvloop", "0.24.0", [4, 2]), ("uvloop", "0.21.0", [None, 2])],
)
def test_a_wait_on_a_stream_has_its_peer(processes, tmp_path, loop, version, counts):
    """The write and the read are on different lines, and an older uvloop defers the write."""
    python = Python("debian")
    environment = python.environment_with(f"uvloop=={version}", "anyio")
    target = processes.target(python, "stream_client.py", loop, env=environment)
    peers = [f"127.0.0.1:{port}" for port in target.stdout.readline().split()]
    watcher = Watcher(processes, tmp_path, "--function", "ask", "-p", target.pid)
    print(file=target.stdin, flush=True)
    assert target.stdout.readline() == "done\n"
    [found] = watcher.stop().slow
    waits = [(part["what"], part.get("peer"), part.get("count")) for part in found["parts"][:2]]
    assert waits == [("network", *each) for each in zip(peers, counts, strict=True)]
