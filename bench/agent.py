"""What the agent costs a host with 200 Python processes, and what a day of its windows comes to."""

import argparse
import contextlib
import ctypes
import math
import os
import platform
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import measure
from measure import PYBPF, Command, Failure, cell

RATE = 19
WINDOW_S = 10
WINDOWS_A_DAY = 86400 // WINDOW_S
MB = 1e6

# Flags, and the most that they may cost: a share of the machine, and bytes.
CASES: dict[str, tuple[float, float] | None] = {
    "": (0.001, 40 * MB),
    "--native": (0.01, 150 * MB),
    "--listen 0": None,
    "--async --pauses": None,
    "--off-cpu": None,
}


@dataclass(frozen=True)
class Cost:
    """Shares are of the whole machine, and sizes in bytes."""

    own: float
    resident: float
    bpf: float = math.nan
    maps: float = math.nan
    stored: float = math.nan  # of disk, for each window
    sent: float = math.nan


class Sink(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    sizes: list[int] = []

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.sizes.append(len(self.requestline) + len(bytes(self.headers)) + len(body))
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")


@contextlib.contextmanager
def timing_bpf() -> Iterator[None]:
    """The kernel times BPF programs while this descriptor, of BPF_ENABLE_STATS, is open."""
    number = {"x86_64": 321, "aarch64": 280}[platform.machine()]
    fd = ctypes.CDLL(None).syscall(number, 32, bytes(4), 4)
    if fd < 0:
        raise Failure("the kernel will not time BPF programs")
    try:
        yield
    finally:
        os.close(fd)


def bpf_total(pid: int, field: str) -> int:
    """Over its maps and programs, of which it holds some more than once."""
    values = {}
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):
            fields = dict(re.findall(r"^(\w+):\s*(\d+)$", path.read_text(), re.M))
            if field in fields:
                values[fields.get("map_id"), fields.get("prog_id")] = int(fields[field])
    return sum(values.values())


def interrupt_share() -> float:
    """What the timer's interrupts take, which BPF's clock misses: measured fast, scaled down."""
    fast = 1999
    with measure.spinning("debian", 1) as target:
        costs = [measure.observe(measure.CPU_FLOOR, target, fast, 0.5) for _ in range(3)]
    return measure.median_cost(costs).taken * RATE / fast


def watch(process: subprocess.Popen[bytes], seconds: float) -> Cost:
    def clocks() -> tuple[float, float, float]:
        if process.poll() is not None:
            raise Failure(f"{process.args!r} exited with {process.returncode}")
        in_bpf = bpf_total(process.pid, "run_time_ns") / 1e9
        return measure.cpu_seconds(process.pid), in_bpf, time.monotonic()

    before = clocks()
    time.sleep(seconds)
    own, bpf, elapsed = (a - b for a, b in zip(clocks(), before, strict=True))
    machine = elapsed * len(measure.CPUS)
    maps = bpf_total(process.pid, "memlock")
    return Cost(own / machine, measure.peak_resident(process.pid), bpf / machine, maps)


def run_agent(flags: str, store: Path, windows: int) -> Cost:
    """It sends OTLP, as in a fleet. Its first window, with its start, is left out."""
    Sink.sizes.clear()
    with HTTPServer(("127.0.0.1", 0), Sink) as sink, timing_bpf():
        threading.Thread(target=sink.handle_request, daemon=True).start()
        command: Command = [PYBPF, "agent", "--dir", store, *flags.split()]
        command = [*command, "--otlp", f"http://127.0.0.1:{sink.server_port}"]
        with measure.running(command, subprocess.DEVNULL) as agent:
            while not Sink.sizes and agent.poll() is None:
                time.sleep(0.1)
            cost = watch(agent, windows * WINDOW_S + 0.2)
    paths = sorted(store.glob("*.pb.gz"))[1:]
    if len(paths) < windows or len(Sink.sizes) <= windows:
        raise Failure("the agent did not store and send every window")
    stored = sum(512 * path.stat().st_blocks for path in paths) / len(paths)
    sent = sum(Sink.sizes) / (len(paths) + 1)  # a window may take several requests
    return Cost(cost.own, cost.resident, cost.bpf, cost.maps, stored, sent)


def run_py_spy(parent: int, directory: Path) -> Cost:
    flags = ["--subprocesses", "--nonblocking", "-f", "raw", "-r", str(RATE), "-p", str(parent)]
    command: Command = [measure.PY_SPY, "record", *flags, "-o", directory / "py-spy"]
    with measure.running(command, subprocess.DEVNULL) as spy:
        time.sleep(WINDOW_S)
        cost = watch(spy, WINDOW_S)
    return Cost(cost.own, cost.resident)


def merge(store: Path, count: int) -> list[str]:
    """Fills a store with `count` windows by repeating these, and has `report` add it up."""
    windows = sorted(store.glob("*.pb.gz"))
    day = store.with_name(f"{store.name}-{count}")
    day.mkdir()
    os.link(store / "FORMAT", day / "FORMAT")
    for at in range(count):
        os.link(windows[at % len(windows)], day / f"{at * 10**10}-{10**10}.pb.gz")
    began, peak = time.monotonic(), 0
    with measure.running([PYBPF, "report", "-f", "folded", day], subprocess.DEVNULL) as report:
        while report.poll() is None:
            peak = max(peak, measure.peak_resident(report.pid))
            time.sleep(0.005)
    if report.returncode:
        raise Failure("report failed")
    return [str(count), f"{time.monotonic() - began:.2f} s", f"{peak / MB:.1f} MB"]


def describe(flags: str, cost: Cost, interrupts: float) -> tuple[list[str], bool]:
    whole, memory = cost.own + cost.bpf + interrupts, cost.resident + cost.maps
    budget = CASES[flags]
    row = [
        f"pybpf agent {flags}".strip(),
        *(cell(100 * share, ".3f", "%") for share in (cost.own, cost.bpf, whole)),
        *(cell(size / MB, ".1f", " MB") for size in (cost.maps, memory)),
        *(cell(size * WINDOWS_A_DAY / MB, ".0f", " MB") for size in (cost.stored, cost.sent)),
        f"{budget[0]:.1%}, {budget[1] / MB:.0f} MB" if budget else "",
    ]
    return row, not budget or (whole < budget[0] and memory < budget[1])


def measure_all(arguments: argparse.Namespace, directory: Path) -> bool:
    measure.claim_machine()
    interrupts = interrupt_share()
    os.sched_setaffinity(0, measure.CPUS)
    print(f"{measure.describe_machine()}; timer interrupts take {interrupts:.3%}")
    rows = [["", "own CPU", "in BPF", "all CPU", "maps", "all memory"]]
    rows[0] += ["disk a day", "OTLP a day", "budget"]
    within = True
    python = measure.python_path(arguments.python)
    tenants: Command = ["nice", "-n", 10, python, measure.ROOT / "bench/tenants.py", 200]
    with measure.running(tenants, subprocess.PIPE) as parent:
        if not parent.stdout or parent.stdout.readline() != b"ready\n":
            raise Failure("the targets did not start")
        for at, flags in enumerate(list(CASES)[: 3 if arguments.quick else None]):
            measure.progress(f"pybpf agent {flags}")
            cost = run_agent(flags, directory / str(at), arguments.windows)
            row, fits = describe(flags, cost, interrupts)
            rows.append(row)
            within &= fits
        if not arguments.quick:
            measure.progress("py-spy")
            spy = run_py_spy(parent.pid, directory)
            share, memory = cell(100 * spy.own, ".3f", "%"), cell(spy.resident / MB, ".1f", " MB")
            rows.append(["py-spy --nonblocking", share, "", share, "", memory, "", "", ""])
    measure.progress("")
    measure.print_table(f"200 processes of {arguments.python} at {RATE} Hz, every CPU busy", rows)
    merges = [merge(directory / "0", count) for count in (WINDOWS_A_DAY // 10, WINDOWS_A_DAY)]
    measure.print_table("Merging a store", [["windows", "time", "memory"], *merges])
    return within


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="only the first three cases")
    parser.add_argument("--python", default="3.14")
    parser.add_argument("--windows", type=int, default=2, help="to measure in each case")
    arguments = parser.parse_args()
    # The agent sees only our targets in a pid namespace, and they all end when we do.
    if os.getpid() != 1:
        unshare = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]
        os.execvp("unshare", [*unshare, sys.executable, "-B", *sys.argv])
    with tempfile.TemporaryDirectory() as directory:
        try:
            if measure_all(arguments, Path(directory)):
                return 0
            print("The agent is over its budget.", file=sys.stderr)
        except Failure as failure:
            print(failure, file=sys.stderr)
    return 1


if __name__ == "__main__":
    sys.exit(main())
