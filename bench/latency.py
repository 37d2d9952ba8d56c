"""What timing waits costs: throughput with pybpf attached, against the same just before and after.

The workload has a CPU to itself. pybpf and the web application's client run on the others. A
machine's speed drifts within seconds, so there are many short rounds, and each share comes with
its standard error.
"""

import argparse
import contextlib
import itertools
import math
import mmap
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import measure
from measure import PYBPF, ROOT, Command, Failure, cell

SLICE_S = 0.02
TOOLS: dict[str, Command] = {
    "record": ["record", "-f", "folded", "-o", "/dev/null"],
    "record --mode wall": ["record", "--mode", "wall", "-f", "folded", "-o", "/dev/null"],
    "latency": ["latency"],
    "gc": ["gc"],
    "top": ["top", "--batch"],
}


@dataclass(frozen=True)
class Workload:
    pid: int  # to observe
    count: Callable[[], int]

    def rate(self, seconds: float) -> float:
        """Rounds a second in the median slice, which leaves out the application's own pauses."""
        marks = [(self.count(), time.perf_counter())]
        for _ in range(math.ceil(seconds / SLICE_S)):
            time.sleep(SLICE_S)
            marks.append((self.count(), time.perf_counter()))
        rates = [(b[0] - a[0]) / (b[1] - a[1]) for a, b in itertools.pairwise(marks)]
        return statistics.median([rate for rate in rates if rate] or [math.nan])


def pin(pid: int) -> None:
    for task in Path(f"/proc/{pid}/task").iterdir():
        os.sched_setaffinity(int(task.name), measure.QUIET_CPUS)


@contextlib.contextmanager
def counting(python: str, name: str, *arguments: int) -> Iterator[Workload]:
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as file:
        file.truncate(8)
        board = memoryview(mmap.mmap(file.fileno(), 0)).cast("Q")
        script = ROOT / "bench/workloads.py"
        command: Command = [measure.python_path(python), script, name, file.name, *arguments]
        with measure.running(command, subprocess.PIPE) as process:
            assert process.stdout
            if process.stdout.readline() != b"ready\n":
                raise Failure(f"{name} did not start on {python}")
            time.sleep(0.1)
            if not arguments:
                pin(process.pid)
            yield Workload(process.pid, lambda: board[0])


@contextlib.contextmanager
def bystanding(python: str, name: str) -> Iterator[Workload]:
    """pybpf observes a Python that sleeps, and the workload is no target."""
    sleeper: Command = [measure.python_path(python), "-c", "import time; time.sleep(3600)"]
    with counting(python, name) as workload, measure.running(sleeper, subprocess.PIPE) as target:
        yield Workload(target.pid, workload.count)


@contextlib.contextmanager
def serving(python: str) -> Iterator[Workload]:
    """The service with three planted faults, of docs/latency.md."""
    service: Command = [measure.python_path(python), ROOT / "tests/targets/faulty_service.py"]
    with measure.running(service, subprocess.PIPE) as server:
        assert server.stdout
        port = int(server.stdout.readline())
        pin(server.pid)
        with counting(python, "browse", port) as client:
            yield Workload(server.pid, client.count)


WORKLOADS: dict[str, Callable[[str], contextlib.AbstractContextManager[Workload]]] = {
    "web application": serving,
    "ping-pong": lambda python: counting(python, "ping_pong"),
    "another's ping-pong": lambda python: bystanding(python, "ping_pong"),
    "another's system calls": lambda python: bystanding(python, "system_calls"),
}


def is_running(pid: int) -> bool:
    """It listens for signals once all its hooks are in place."""
    with contextlib.suppress(FileNotFoundError):
        return any("signalfd" in os.readlink(fd) for fd in Path(f"/proc/{pid}/fd").iterdir())
    return False


def observed_rates(tool: Command, workload: Workload, seconds: float) -> tuple[float, float]:
    """Soon after it has started, and just before it ends."""
    with measure.running([PYBPF, *tool, "-p", workload.pid], subprocess.DEVNULL) as process:
        while process.poll() is None and not is_running(process.pid):
            time.sleep(0.01)
        rates = workload.rate(seconds), workload.rate(seconds)
        if process.poll() is not None:
            raise Failure(f"pybpf {tool[0]} failed")
    return rates


def summary(shares: list[float]) -> str:
    """The median, and its standard error as the quartiles give it."""
    low, median, high = statistics.quantiles(shares, n=4)
    return f"{median:.1%} ± {100 * 0.93 * (high - low) / math.sqrt(len(shares)):.1f}"


def losses(workload: Workload, tools: list[str], rounds: int, seconds: float) -> list[str]:
    """The unobserved rate, and the share of it that each tool takes."""
    alone = [workload.rate(seconds)]
    taken: dict[str, list[float]] = {tool: [] for tool in tools}
    for number, tool in itertools.product(range(rounds), tools):
        measure.progress(f"round {number + 1}: {tool}")
        first, last = observed_rates(TOOLS[tool], workload, seconds)
        alone.append(workload.rate(seconds))
        taken[tool] += [1 - first / alone[-2], 1 - last / alone[-1]]
    measure.progress("")
    return [cell(statistics.median(alone), ",.0f"), *(summary(taken[tool]) for tool in tools)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="two rounds")
    parser.add_argument("--python", default="3.13")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=list(TOOLS))
    parser.add_argument("--rounds", type=int, default=12)
    parser.add_argument("--seconds", type=float, default=0.25, help="of each measurement")
    arguments = parser.parse_args()
    rounds, seconds = 2 if arguments.quick else arguments.rounds, arguments.seconds
    measure.claim_machine()
    print(f"{measure.describe_machine()}; {rounds} rounds of {seconds} s")

    rows = [["workload", "a second", *arguments.tools]]
    for name in arguments.workloads:
        with WORKLOADS[name](arguments.python) as workload:
            rows.append([name, *losses(workload, arguments.tools, rounds, seconds)])
    measure.print_table(f"Throughput taken, on {arguments.python}", rows)
    return 0


if __name__ == "__main__":
    sys.exit(main())
