"""Today's build beside the last release, both sampling one target at once.

Kernel time is from the kernel's own statistics of each BPF program, which are steady where
throughputs are not. But it drifts by a third with the host's other work, so turns would not do.
For the same reason, two targets are compared while they share one core.
"""

import argparse
import contextlib
import ctypes
import os
import re
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import latency
import measure
from measure import PYBPF, ROOT, Command, cell

sys.path.append(str(ROOT / "tests"))
from support.ground import Backends, Server  # noqa: E402
from support.pythons import Python  # noqa: E402
from support.releases import RELEASES, release  # noqa: E402

BPF_ENABLE_STATS = 32
SYS_BPF = {"x86_64": 321, "aarch64": 280}[os.uname().machine]
DJANGO = 0  # the proving ground's, under a saturated gunicorn worker
SETTLE_S = 0.8  # until the hot functions have their leases
VERSIONS = ("3.14", "3.15", "3.13", "3.12", "debian", "3.11", "3.10", "3.9", "3.8")
DISCARD: Command = ["-f", "folded", "-o", "/dev/null"]


@dataclass(frozen=True)
class Case:
    python: str
    flags: tuple[str, ...]
    rate: int = 997
    depth: int = 50  # or DJANGO

    @property
    def cells(self) -> list[str]:
        return [self.python, " ".join(self.flags), str(self.rate), str(self.depth or "Django")]

    @property
    def command(self) -> Command:
        return [*self.flags, "-r", self.rate, *(DISCARD if self.flags[0] == "record" else [])]


CASES = (
    *(Case(python, ("record",)) for python in VERSIONS),
    *(Case(python, ("record",), rate) for python in ("3.14", "debian", "3.9") for rate in (99, 19)),
    *(Case(python, ("record",), depth=500) for python in ("3.14", "debian")),
    Case("debian", ("record",), depth=DJANGO),
    Case("debian", ("record", "--native"), depth=DJANGO),
    Case("3.14", ("record", "--native")),
    Case("3.14", ("record", "--mode", "wall")),
    Case("3.14", ("latency",)),
    Case("3.14", ("top", "--batch")),
    Case("3.14", ("agent",), rate=99),
)
PAIRS = (
    *((Case(python, ("record",)), CASES[0]) for python in VERSIONS[1:]),
    *((case, replace(case, depth=50)) for case in CASES if case.depth > 50),
)


@contextlib.contextmanager
def timing_programs() -> Iterator[None]:
    """The kernel times its programs for as long as this descriptor is open."""
    fd = ctypes.CDLL(None).syscall(SYS_BPF, BPF_ENABLE_STATS, struct.pack("I", 0), 4)
    if fd < 0:
        sys.exit("The kernel will not time BPF programs.")
    try:
        yield
    finally:
        os.close(fd)


def kernel_seconds(pid: int) -> float:
    """The time so far of all the programs that a process holds."""
    infos = (path.read_text() for path in Path(f"/proc/{pid}/fdinfo").iterdir())
    return sum(int(ns) for info in infos for ns in re.findall(r"run_time_ns:\s*(\d+)", info)) / 1e9


def one_round(program: Path, case: Case, pid: int, seconds: float) -> tuple[float, float, float]:
    """Microseconds for each sample, in the kernel and in user space, and resident megabytes."""
    with contextlib.ExitStack() as stack:
        command: Command = [program, *case.command, "-p", pid]
        if case.flags[0] == "agent":
            command = [*command, "--dir", stack.enter_context(tempfile.TemporaryDirectory())]
        process = stack.enter_context(measure.running(command, subprocess.DEVNULL))
        while not latency.is_running(process.pid):
            if process.poll() is not None:
                raise measure.Failure(f"{program} {case.flags[0]} failed")
            time.sleep(0.01)
        time.sleep(SETTLE_S)

        def clocks() -> list[float]:
            own = process.pid
            return [kernel_seconds(own), measure.cpu_seconds(own), measure.cpu_seconds(pid)]

        before = clocks()
        time.sleep(seconds)
        kernel, user, target = (b - a for a, b in zip(before, clocks(), strict=True))
        samples = target * case.rate
        return (
            1e6 * kernel / samples,
            1e6 * user / samples,
            measure.peak_resident(process.pid) / 1e6,
        )


@contextlib.contextmanager
def target_of(case: Case) -> Iterator[int]:
    if case.depth != DJANGO:
        with measure.spinning(case.python, case.depth) as target:
            yield target.pid
        return
    with (
        Backends() as backends,
        Server(backends, "gunicorn-sync", Python(case.python), 1) as server,
        server.under_load(),
    ):
        yield server.workers[0]


def compare(case: Case, programs: list[Path], rounds: int, seconds: float) -> list[str]:
    seconds *= 3 if case.rate < 50 else 1
    with target_of(case) as pid, ThreadPoolExecutor(len(programs)) as pool:
        results = [
            list(pool.map(lambda program: one_round(program, case, pid, seconds), programs))
            for _ in range(rounds)
        ]
    old, new = (
        [*map(statistics.median, zip(*own, strict=True))] for own in zip(*results, strict=True)
    )
    pairs = [f"{a:.1f} → {b:.1f}" for a, b in zip(old, new, strict=True)]
    ratio = (new[0] + new[1]) / (old[0] + old[1])
    return [*case.cells, *pairs, cell(ratio, ".2f")]


def compare_targets(pair: tuple[Case, Case], rounds: int, seconds: float) -> list[str]:
    with target_of(pair[0]) as first, target_of(pair[1]) as second, ThreadPoolExecutor(2) as pool:

        def kernel_us(case: Case, pid: int) -> float:
            return one_round(PYBPF, case, pid, seconds)[0]

        results = [list(pool.map(kernel_us, pair, (first, second))) for _ in range(rounds)]
    times = [cell(statistics.median(own), ".1f") for own in zip(*results, strict=True)]
    names = [f"{case.python} under {case.depth}" for case in pair]
    return [*names, *times, cell(statistics.median(a / b for a, b in results), ".2f")]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="the first row of each table")
    parser.add_argument("--only", default="", metavar="REGEX", help="the cases whose row matches")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=1.0)
    arguments = parser.parse_args()
    programs = [release(RELEASES[-1]) / "build/pybpf", PYBPF]
    measure.claim_machine()
    print(f"{measure.describe_machine()}; {arguments.rounds} rounds of {arguments.seconds} s")

    rows = [["target", "command", "Hz", "depth", "kernel µs", "user µs", "MB", "time ratio"]]
    pairs = [["target", "beside", "kernel µs", "the other's", "ratio"]]
    with timing_programs():
        for case in CASES[: 1 if arguments.quick else None]:
            if re.search(arguments.only, name := " ".join(case.cells)):
                measure.progress(name)
                rows.append(compare(case, programs, arguments.rounds, arguments.seconds))
        for pair in PAIRS[: 1 if arguments.quick else None]:
            if re.search(arguments.only, name := f"{pair[0].python} beside {pair[1].python}"):
                measure.progress(name)
                pairs.append(compare_targets(pair, arguments.rounds, arguments.seconds))
    measure.progress("")
    measure.print_table(f"For each sample, from {RELEASES[-1]} to this build", rows, text_columns=2)
    measure.print_table("For each sample of two targets at 997 Hz", pairs, text_columns=2)
    return 0


if __name__ == "__main__":
    sys.exit(main())
