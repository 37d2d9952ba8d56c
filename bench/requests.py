"""What `requests` takes from Django's saturated throughput, beside OpenTelemetry's SDK.

A saturated worker's throughput is the inverse of its CPU time for each request, which the client
and the machine's other work disturb less. The cases take turns, and the median round counts.
"""

import argparse
import contextlib
import os
import statistics
import sys
import tempfile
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


def worker_seconds(server: Server) -> float:
    threads = Path(f"/proc/{server.workers[0]}/task").iterdir()
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e9


def seconds_each(case: str, server: Server, count: int) -> float:
    with Processes() as processes, tempfile.TemporaryDirectory() as directory:
        if case == "pybpf requests":
            Watcher(processes, Path(directory), "-p", server.pid)
        elif case == "pybpf record --requests":
            Recorder(processes, Path(directory), "--requests", "-p", server.pid)
        before = worker_seconds(server)
        server.load(count)
        return (worker_seconds(server) - before) / count


def sample_costs(server: Server, rounds: int) -> list[list[str]]:
    """What a sample takes with and without its request's name."""
    cases = [released.Case("debian", ("record", *flags)) for flags in ((), ("--requests",))]
    with released.timing_programs(), server.under_load():
        turns = [
            [released.one_round(measure.PYBPF, case, server.workers[0], 1) for case in cases]
            for _ in range(rounds)
        ]
    rows = [["a sample of Django", "kernel µs", "user µs"]]
    for case, results in zip(cases, zip(*turns, strict=True), strict=True):
        kernel, user, _ = map(statistics.median, zip(*results, strict=True))
        rows.append([" ".join(case.flags), f"{kernel:.1f}", f"{user:.1f}"])
    return rows


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="fewer and shorter rounds")
    rounds, count = (3, 600) if parser.parse_known_args()[0].quick else (9, 3000)
    costs: dict[str, list[float]] = {case: [] for case in CASES}
    with contextlib.ExitStack() as stack:
        backends = stack.enter_context(Backends())
        plain, traced = (
            stack.enter_context(Server(backends, "gunicorn-sync", Python("debian"), 1, traced=on))
            for on in (False, True)
        )
        for _ in range(rounds):
            for case in CASES:
                server = traced if case == "OpenTelemetry" else plain
                costs[case].append(seconds_each(case, server, count))
        samples = sample_costs(plain, rounds)
    rows = [["Django under", "CPU for each request", "throughput lost"]]
    for case, seconds in costs.items():
        kept = statistics.median(a / b for a, b in zip(costs["alone"], seconds, strict=True))
        rows.append([case, f"{statistics.median(seconds) * 1e6:.0f} µs", f"{1 - kept:.1%}"])
    measure.print_table("Requests", rows)
    measure.print_table("Names on samples", samples)
    return os.EX_OK


if __name__ == "__main__":
    sys.exit(main())
