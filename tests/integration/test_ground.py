"""The proving ground itself: its faults take the time that other tests rely on."""

import json
import subprocess
from collections import Counter

import pytest

from support.ground import on_servers
from support.paths import ROOT
from support.pythons import Python
from support.targets import wait_until

MS = 1_000_000


@pytest.mark.timed
@on_servers()
def test_each_fault_takes_its_time(server):
    assert json.loads(server.get("/orders/7").body)["cents"] == 507
    for fault in server.faults:
        # The machine can only add time, so the shortest of a few is the fault's own.
        took = []
        while len(took) < 5 and min(took, default=1000) > 350:
            took.append(server.fault(fault, ms=200).duration_ns / MS)
        assert 200 <= min(took) <= 350, (fault, took)

    requests = server.load(30, slow=["slow_query", "row_lock"], ms=100)
    counts = Counter(request.name for request in requests)
    assert sorted(counts.values()) == [1, 1, 10, 10, 10]
    assert counts[server.name_of("/orders/1")] == 10
    assert all(request.duration_ns >= 100 * MS for request in requests if request.fault)


@pytest.mark.full
@on_servers("gunicorn-gthread", "uvicorn", traced=True)
def test_opentelemetry_writes_a_span_for_each_request(server):
    server.fault("slow_query", ms=100)
    [span] = wait_until(
        lambda: [s for s in server.spans() if "slow_query" in s["name"] and s["kind"] == "SERVER"],
        "the span",
    )
    assert span["pid"] in server.workers
    assert span["end_unix_ns"] - span["start_unix_ns"] >= 100 * MS


@pytest.mark.full
def test_only_the_leaking_view_grows(serve):
    server = serve("gunicorn-sync", Python("debian"), workers=1)

    def growth_kb(path):
        def resident_kb():
            with open(f"/proc/{server.workers[0]}/statm") as statm:
                return int(statm.read().split()[1]) * 4

        before = resident_kb()
        server.load(4000, paths=[path])
        return resident_kb() - before

    assert growth_kb("/churn") < 1000
    assert growth_kb("/leak") > 2000


def test_the_example_service_serves_itself():
    command = [Python("3.8"), ROOT / "examples/shop_service.py", "--browse", "1"]
    lines = subprocess.check_output(command, text=True, timeout=60).splitlines()
    took = {path: int(ms) for ms, _, _, path in map(str.split, lines)}
    assert took["/quote"] >= 400
    assert took["/orders/1"] >= 60
