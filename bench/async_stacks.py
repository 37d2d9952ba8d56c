"""What --async adds to sampling, beside CPython's own sampler; and how long `tasks` takes.

The cost is as in sampler.py. Every case runs once in each round, and medians are shown.
"""

import argparse
import contextlib
import math
import mmap
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator

import measure
from measure import ROOT, Command, Cost, Profiler, cell, python_path
from spinner import BOARD_SIZE

RATE = 997
DEPTH = 30
TASKS = 50_000
PYTHONS = ("3.14", "3.15", "3.13", "debian")

PLAIN, ASYNC = measure.pybpf(), measure.pybpf("--async")
CPYTHON = measure.cpython_sampler("--async-aware")


@contextlib.contextmanager
def started(python: str, script: str, *arguments: str | int) -> Iterator[int]:
    with measure.running([python_path(python), ROOT / script, *arguments], subprocess.PIPE) as one:
        os.sched_setaffinity(one.pid, measure.QUIET_CPUS)
        assert one.stdout
        if one.stdout.readline() != b"ready\n":
            raise measure.Failure(f"{script} did not start on {python}")
        yield one.pid


def sample(python: str, profiler: Profiler, seconds: float) -> Cost:
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as file:
        file.truncate(BOARD_SIZE)
        with started(python, "bench/async_spinner.py", file.name, DEPTH) as pid:
            board = memoryview(mmap.mmap(file.fileno(), 0)).cast("Q")
            return measure.observe(profiler, measure.Spinner(pid, board), RATE, seconds)


def compare_sampling(pythons: list[str], rounds: int, seconds: float) -> None:
    cases = [(python, profiler) for python in pythons for profiler in (PLAIN, ASYNC)]
    cases.append(("3.15", CPYTHON))
    runs = defaultdict(list)
    for number in range(rounds):
        for case in cases:
            measure.progress(f"round {number + 1}, {case[0]}, {case[1].name}")
            runs[case].append(sample(*case, seconds))
    measure.progress("")

    costs = {case: measure.median_cost(runs[case]) for case in cases}
    rows = [["target", "profiler", "taken", "own CPU", "sum", "/ plain", "/ peer", "delivered"]]
    for (python, profiler), cost in costs.items():
        bases = [costs[python, PLAIN], costs["3.15", CPYTHON]] if profiler == ASYNC else []
        ratios = [cost.whole / base.whole for base in bases] or [math.nan] * 2
        shares = [cell(share, ".2%") for share in (cost.taken, cost.own, cost.whole)]
        delivered = cell(cost.delivered, ".0%")
        rows.append([python, profiler.name, *shares, *(cell(r, ".2f") for r in ratios), delivered])
    title = f"{RATE} Hz, under {DEPTH} functions in a task that 10 coroutines in 2 tasks await"
    measure.print_table(title, rows, text_columns=2)


def elapsed(command: Command) -> float:
    """The least of three runs; NaN for a tool that fails."""
    times = []
    for _ in range(3):
        start = time.monotonic()
        if subprocess.run([str(word) for word in command], capture_output=True).returncode:
            return math.nan
        times.append(time.monotonic() - start)
    return min(times)


def compare_listing(pythons: list[str]) -> None:
    rows = [["target", "pybpf tasks", "with --json", "python -m asyncio ps"]]
    for python in pythons:
        with started(python, "tests/targets/async_crowd.py", "busy", TASKS) as pid:
            times = [elapsed([measure.PYBPF, "tasks", *form, "-p", pid]) for form in ([], ["-j"])]
            if any(map(math.isnan, times)):
                raise measure.Failure(f"pybpf tasks failed on {python}")
            peer = ""
            if python.startswith(("3.14", "3.15")):
                seconds = elapsed([python_path(python), "-m", "asyncio", "ps", pid])
                peer = cell(seconds, ".2f", " s") or "fails"
        rows.append([python, *(cell(seconds, ".2f", " s") for seconds in times), peer])
    measure.print_table(f"Listing {TASKS:,} sleeping tasks", rows)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="only on 3.14")
    parser.add_argument("--python", nargs="+", help="interpreters, such as 3.14 or debian")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.8, help="of steady state in a round")
    arguments = parser.parse_args()
    if arguments.rounds < 1 or arguments.seconds < measure.SLICE_S:
        parser.error(f"give at least one round, of at least {measure.SLICE_S} seconds")
    pythons = arguments.python or list(PYTHONS[:1] if arguments.quick else PYTHONS)

    measure.claim_machine()
    print(f"{measure.describe_machine()}; {arguments.rounds} rounds of {arguments.seconds} s")
    try:
        compare_sampling(pythons, arguments.rounds, arguments.seconds)
        compare_listing(pythons)
    except measure.Failure as failure:
        print(failure, file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
