"""What timing waits costs: throughput with pybpf attached, against the same just before and after.

The workload has a CPU to itself. pybpf and the web application's clients run on the others.
"""

import argparse
import contextlib
import http.client
import itertools
import mmap
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import measure
from measure import PYBPF, ROOT, Command, Failure, cell

sys.path.append(str(ROOT / "tests"))

from support.pythons import Python
from support.targets import Processes
from support.web import PATHS, WebServer

CLIENTS = 4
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
        """Rounds a second, in the best slice: the one that other work disturbed least."""
        rates = []
        for _ in range(max(round(seconds / 0.25), 1)):
            start, before = time.perf_counter(), self.count()
            time.sleep(0.25)
            rates.append((self.count() - before) / (time.perf_counter() - start))
        return max(rates)


def pin(pid: int) -> None:
    for task in Path(f"/proc/{pid}/task").iterdir():
        os.sched_setaffinity(int(task.name), measure.QUIET_CPUS)


@contextlib.contextmanager
def counting(python: str, name: str) -> Iterator[Workload]:
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as file:
        file.truncate(8)
        board = memoryview(mmap.mmap(file.fileno(), 0)).cast("Q")
        script = ROOT / "bench/workloads.py"
        command: Command = [measure.python_path(python), script, name, file.name]
        with measure.running(command, subprocess.PIPE) as process:
            assert process.stdout
            if process.stdout.readline() != b"ready\n":
                raise Failure(f"{name} did not start on {python}")
            time.sleep(0.1)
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
    served = [0] * CLIENTS
    stop = threading.Event()

    def browse(client: int) -> None:
        with contextlib.suppress(OSError, http.client.HTTPException):
            for path in itertools.takewhile(lambda _: not stop.is_set(), itertools.cycle(PATHS)):
                server.get(path)
                served[client] += 1

    with Processes() as processes:
        server = WebServer(processes, Python(python), "--threads", CLIENTS, workers=1)
        pin(server.workers[0])
        for client in range(CLIENTS):
            threading.Thread(target=browse, args=[client], daemon=True).start()
        processes.callback(stop.set)
        time.sleep(0.5)
        yield Workload(server.pid, lambda: sum(served))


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


def observed_rate(tool: Command, workload: Workload, seconds: float) -> float:
    with measure.running([PYBPF, *tool, "-p", workload.pid], subprocess.DEVNULL) as process:
        while process.poll() is None and not is_running(process.pid):
            time.sleep(0.02)
        rate = workload.rate(seconds)
        process.send_signal(signal.SIGINT)
        if process.wait(60):
            raise Failure(f"pybpf {tool[0]} failed")
        return rate


def losses(workload: Workload, tools: list[str], rounds: int, seconds: float) -> list[str]:
    """The unobserved rate, and the median share of it that each tool takes."""
    alone = [workload.rate(seconds)]
    taken: dict[str, list[float]] = {tool: [] for tool in tools}
    for number, tool in itertools.product(range(rounds), tools):
        measure.progress(f"round {number + 1}: {tool}")
        observed = observed_rate(TOOLS[tool], workload, seconds)
        alone.append(workload.rate(seconds))
        taken[tool].append(1 - observed / statistics.mean(alone[-2:]))
    measure.progress("")
    shares = [cell(statistics.median(taken[tool]), ".1%") for tool in tools]
    return [cell(statistics.median(alone), ",.0f"), *shares]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one short round")
    parser.add_argument("--python", default="3.13")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=list(TOOLS))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=1, help="of each measurement")
    arguments = parser.parse_args()
    rounds, seconds = (1, 0.5) if arguments.quick else (arguments.rounds, arguments.seconds)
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
