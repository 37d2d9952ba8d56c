"""Times `pybpf heap` at two sizes against pympler, and measures what the target loses."""

import json
import os
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import measure

PYMPLER = "pympler==1.1"
SIZES = (1_000_000, 10_000_000)
TURNS = 31
TURN_SECONDS = 0.5


@dataclass
class Target:
    process: subprocess.Popen[str]

    def ask(self, expression: str) -> float:
        assert self.process.stdin and self.process.stdout
        print(expression, file=self.process.stdin, flush=True)
        return float(self.process.stdout.readline())

    @property
    def walk_command(self) -> list[str]:
        return [str(measure.PYBPF), "heap", "--json", "--rows", "1", "-p", str(self.process.pid)]


@contextmanager
def crowd(python: str, *arguments: str) -> Iterator[Target]:
    site = measure.CACHE / "site/bench-pympler"
    if not site.exists():
        install = [
            sys.executable,
            "-m",
            "pip",
            "install",
            "--quiet",
            "--target",
            str(site),
            PYMPLER,
        ]
        subprocess.run(install, check=True)
    command = [measure.python_path(python), measure.ROOT / "tests/targets/heap_crowd.py"]
    with subprocess.Popen(
        [*command, *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env={**os.environ, "PYTHONPATH": str(site)},
    ) as process:
        try:
            assert process.stdout
            os.sched_setaffinity(process.pid, measure.QUIET_CPUS)
            process.stdout.readline()
            yield Target(process)
        finally:
            process.kill()


def walk(target: Target) -> tuple[float, resource.struct_rusage, int]:
    """The seconds that one walk takes, what it used, and the target's resident bytes."""
    start = time.perf_counter()
    with subprocess.Popen(target.walk_command, stdout=subprocess.PIPE) as process:
        assert process.stdout
        [report] = json.load(process.stdout)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if report["partial"]:
        raise measure.Failure(report["partial"][0])
    return time.perf_counter() - start, usage, report["resident_bytes"]


def throughput_lost(target: Target) -> float:
    """The median over turns with and without a walk, which runs on another CPU."""
    losses = []
    for _ in range(TURNS):
        alone = target.ask(f"work({TURN_SECONDS})")
        with subprocess.Popen(target.walk_command, stdout=subprocess.DEVNULL) as walker:
            observed = target.ask(f"work({TURN_SECONDS})")
            if walker.poll() is not None:
                raise measure.Failure("the walk ended before the turn did")
            walker.kill()
        losses.append(1 - observed / alone)
    return statistics.median(losses)


def run_case(python: str, order: str, with_peer: bool) -> Iterator[list[str]]:
    smaller = float("nan")
    for size in SIZES:
        with crowd(python, str(size), order) as target:
            seconds, usage, resident = walk(target)
            cpu = usage.ru_utime + usage.ru_stime
            lost = throughput_lost(target) if with_peer and size == SIZES[-1] else float("nan")
            peer = target.ask("asizeof()") if with_peer else float("nan")
        yield [
            f"{python}, {order}",
            f"{size:,}",
            f"{seconds:.2f} s",
            f"{cpu:.2f} s",
            measure.cell(cpu / smaller, ".1f", "x"),
            f"{1024 * usage.ru_maxrss / resident:.0%}",
            measure.cell(peer / cpu, ".1f", "x"),
            measure.cell(lost, ".1%"),
        ]
        smaller = cpu


def main() -> None:
    measure.claim_machine()
    print(measure.describe_machine())
    header = ["heap", "objects", "wall", "CPU", "growth", "memory", "asizeof takes", "target loses"]
    rows = list(run_case("3.13", "in order", with_peer=True))
    if "--quick" not in sys.argv:
        rows += run_case("3.13", "shuffled", with_peer=False)
        for python in ("3.9", "debian", "3.14t", "3.15"):
            rows += run_case(python, "in order", with_peer=False)
    measure.print_table("heap", [header, *rows])


if __name__ == "__main__":
    main()
