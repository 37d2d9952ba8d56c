"""Today's build beside the last release, in turns.

Kernel time is from the kernel's own statistics of each BPF program, which are steady where
throughputs are not.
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
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import latency
import measure
from measure import PYBPF, ROOT, Command, cell

sys.path.append(str(ROOT / "tests"))
from support.releases import RELEASES, release  # noqa: E402

BPF_ENABLE_STATS = 32
SYS_BPF = {"x86_64": 321, "aarch64": 280}[os.uname().machine]
DISCARD: Command = ["-f", "folded", "-o", "/dev/null"]


@dataclass(frozen=True)
class Case:
    python: str
    flags: tuple[str, ...]
    rate: int = 997
    depth: int = 50

    @property
    def command(self) -> Command:
        return [*self.flags, "-r", self.rate, *(DISCARD if self.flags[0] == "record" else [])]


CASES = (
    *(Case(python, ("record",)) for python in ("3.14", "3.13", "3.12", "debian", "3.9")),
    Case("3.14", ("record",), depth=500),
    Case("3.14", ("record",), rate=99),
    Case("3.14", ("record", "--native")),
    Case("3.14", ("record", "--mode", "wall")),
    Case("3.14", ("latency",)),
    Case("3.14", ("top", "--batch")),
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
    with measure.running([program, *case.command, "-p", pid], subprocess.DEVNULL) as process:
        while not latency.is_running(process.pid):
            if process.poll() is not None:
                raise measure.Failure(f"{program} {case.flags[0]} failed")
            time.sleep(0.01)
        time.sleep(latency.SETTLE_S)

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


def compare(case: Case, programs: list[Path], rounds: int, seconds: float) -> list[str]:
    results = defaultdict(list)
    with measure.spinning(case.python, case.depth) as target:
        for number in range(rounds):
            for program in programs[:: -1 if number % 2 else 1]:
                results[program].append(one_round(program, case, target.pid, seconds))
    old, new = ([*map(statistics.median, zip(*results[p], strict=True))] for p in programs)
    pairs = [f"{a:.1f} → {b:.1f}" for a, b in zip(old, new, strict=True)]
    ratio = (new[0] + new[1]) / (old[0] + old[1])
    return [
        case.python,
        " ".join(case.flags),
        str(case.rate),
        str(case.depth),
        *pairs,
        cell(ratio, ".2f"),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="the first case")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=1.0)
    arguments = parser.parse_args()
    programs = [release(RELEASES[-1]) / "build/pybpf", PYBPF]
    measure.claim_machine()
    print(f"{measure.describe_machine()}; {arguments.rounds} rounds of {arguments.seconds} s")

    rows = [["target", "command", "Hz", "depth", "kernel µs", "user µs", "MB", "time ratio"]]
    with timing_programs():
        for case in CASES[: 1 if arguments.quick else None]:
            measure.progress(f"{case.python} {' '.join(case.flags)}")
            rows.append(compare(case, programs, arguments.rounds, arguments.seconds))
    measure.progress("")
    measure.print_table(f"For each sample, from {RELEASES[-1]} to this build", rows, text_columns=2)
    return 0


if __name__ == "__main__":
    sys.exit(main())
