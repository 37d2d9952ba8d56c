"""What the hooks cost: throughput with pybpf attached, against the same without, in turns.

The workload has a CPU to itself. pybpf and the web application's client run on the others. The
application's own pauses, in which it serves nothing, are left out.
"""

import argparse
import contextlib
import itertools
import mmap
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import measure
from measure import PYBPF, ROOT, Command, Failure, cell
from throughput import Round, share_lost, standard_error, take_round, typical

sys.path.append(str(ROOT / "tests"))
from support.releases import RELEASES, release  # noqa: E402

RELEASED = "released "  # before a tool's name: that of the last release
SETTLE_S = 0.3  # some hooks are set only once a target has shown a need for them
TOOLS: dict[str, Command] = {
    "record": ["record", "-f", "folded", "-o", "/dev/null"],
    "record --mode wall": ["record", "--mode", "wall", "-f", "folded", "-o", "/dev/null"],
    "record --mode faults": ["record", "--mode", "faults", "-f", "folded", "-o", "/dev/null"],
    "latency": ["latency"],
    "latency --exact-gc": ["latency", "--exact-gc"],
    "requests": ["requests"],
    "gc": ["gc"],
    "top": ["top", "--batch"],
    RELEASED + "latency": ["latency"],
    RELEASED + "top": ["top", "--batch"],
}


@dataclass(frozen=True)
class Workload:
    pid: int  # to observe
    count: Callable[[], int]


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
    "page faults": lambda python: counting(python, "page_faults"),
    "another's ping-pong": lambda python: bystanding(python, "ping_pong"),
    "another's system calls": lambda python: bystanding(python, "system_calls"),
}


def is_running(pid: int) -> bool:
    """It listens for signals once all its hooks are in place."""
    with contextlib.suppress(FileNotFoundError):
        return any("signalfd" in os.readlink(fd) for fd in Path(f"/proc/{pid}/fd").iterdir())
    return False


def observed_round(tool: str, workload: Workload, seconds: float) -> Round:
    program = release(RELEASES[-1]) / "build/pybpf" if tool.startswith(RELEASED) else PYBPF
    command: Command = [program, *TOOLS[tool], "-p", workload.pid]
    with measure.running(command, subprocess.DEVNULL) as process:
        while process.poll() is None and not is_running(process.pid):
            time.sleep(0.01)
        time.sleep(SETTLE_S)
        slices = take_round(workload.count, seconds)
        if process.poll() is not None:
            raise Failure(f"pybpf {tool} failed")
    return slices


def losses(workload: Workload, tools: list[str], rounds: int, seconds: float) -> list[str]:
    """The unobserved rate, and the share of it that each tool takes, with its standard error."""
    alone: list[Round] = []
    observed: dict[str, list[Round]] = {tool: [] for tool in tools}
    for number, tool in itertools.product(range(rounds), tools):
        measure.progress(f"round {number + 1}: {tool}")
        alone.append(take_round(workload.count, seconds / 2))
        observed[tool].append(observed_round(tool, workload, seconds))
    measure.progress("")
    shares = [
        f"{share_lost(alone, each):.1%} ± {100 * standard_error(alone, each):.1f}"
        for each in observed.values()
    ]
    return [cell(typical([rate for _, rate in itertools.chain(*alone)]), ",.0f"), *shares]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="two rounds")
    parser.add_argument("--python", default="3.13")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=list(TOOLS))
    parser.add_argument("--rounds", type=int, default=12)
    parser.add_argument("--seconds", type=float, default=0.5, help="of each measurement")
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
