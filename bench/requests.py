"""What `requests` takes from Django's saturated throughput, beside OpenTelemetry's SDK.

A saturated worker's throughput is the inverse of its CPU time for each request. That drifts by a
third with the host's other work, so it is divided by that of an unobserved twin, which serves at
the same time. What the twin pays as a bystander of the hooks is therefore left out.
"""

import argparse
import contextlib
import os
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import measure
import released

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))

from support.attach import Recorder
from support.ground import Backends, Server
from support.pythons import Python
from support.requests import Watcher
from support.targets import Processes

CASES = ("alone", "pybpf requests", "pybpf record --requests", "OpenTelemetry")
CLIENTS = 2  # of each server
ROUND_S = 1.5


def worker_seconds(server: Server) -> float:
    threads = Path(f"/proc/{server.workers[0]}/task").iterdir()
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e9


def seconds_each(case: str, server: Server, twin: Server) -> tuple[float, float]:
    """The CPU time for a request, of the server and of its twin."""
    with (
        Processes() as processes,
        tempfile.TemporaryDirectory() as directory,
        server.under_load(CLIENTS) as served,
        twin.under_load(CLIENTS) as twin_served,
    ):
        if case == "pybpf requests":
            Watcher(processes, Path(directory), "-p", server.pid)
        elif case == "pybpf record --requests":
            Recorder(processes, Path(directory), "--requests", "-p", server.pid)

        def totals() -> list[float]:
            return [worker_seconds(server), len(served), worker_seconds(twin), len(twin_served)]

        time.sleep(released.SETTLE_S)
        before = totals()
        time.sleep(ROUND_S)
        own, count, twins, twin_count = (b - a for a, b in zip(before, totals(), strict=True))
    return own / count, twins / twin_count


def sample_costs(server: Server, rounds: int) -> list[list[str]]:
    """What a sample takes with and without its request's name. Both are taken at once."""
    cases = [
        released.Case("debian", ("record",), 997),
        released.Case("debian", ("record", "--requests"), 983),  # so that they keep no step
    ]

    def one_round(case: released.Case) -> tuple[float, float, float]:
        return released.one_round(measure.PYBPF, case, server.workers[0], ROUND_S)

    with released.timing_programs(), server.under_load(), ThreadPoolExecutor(len(cases)) as pool:
        turns = [list(pool.map(one_round, cases)) for _ in range(rounds)]
    rows = [["a sample of Django", "kernel µs", "user µs"]]
    for case, results in zip(cases, zip(*turns, strict=True), strict=True):
        kernel, user, _ = map(statistics.median, zip(*results, strict=True))
        rows.append([" ".join(case.flags), f"{kernel:.1f}", f"{user:.1f}"])
    return rows


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="fewer rounds")
    rounds = 3 if parser.parse_known_args()[0].quick else 9
    costs: dict[str, list[tuple[float, float]]] = {case: [] for case in CASES}
    with contextlib.ExitStack() as stack:
        backends = stack.enter_context(Backends())
        plain, twin, traced = (
            stack.enter_context(Server(backends, "gunicorn-sync", Python("debian"), 1, traced=on))
            for on in (False, False, True)
        )
        for _ in range(rounds):
            for case in CASES:
                server = traced if case == "OpenTelemetry" else plain
                costs[case].append(seconds_each(case, server, twin))
        samples = sample_costs(plain, rounds)
    rows = [["Django under", "CPU for each request", "throughput lost", "least", "most"]]
    alone = statistics.median(own / twins for own, twins in costs["alone"])
    for case, pairs in costs.items():
        seconds = statistics.median(own for own, _ in pairs)
        lost = [1 - alone * twins / own for own, twins in pairs]
        shares = (f"{share:.1%}" for share in (statistics.median(lost), min(lost), max(lost)))
        rows.append([case, f"{seconds * 1e6:.0f} µs", *shares])
    measure.print_table("Requests", rows)
    measure.print_table("Names on samples", samples)
    return os.EX_OK


if __name__ == "__main__":
    sys.exit(main())
