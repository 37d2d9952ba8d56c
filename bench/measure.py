"""What the suites share: the tools, a target that feels what is taken from it, and tables."""

import contextlib
import math
import mmap
import os
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path

from beat import BEATS_IN_SLICE, Gap, loss_to_timer
from spinner import BOARD_SIZE, GAPS, LOST, PHASE, PHASES, RING, RING_GAPS

ROOT = Path(__file__).resolve().parents[1]
PYBPF = Path(os.environ.get("PYBPF", ROOT / "build/pybpf")).absolute()
FLOOR = PYBPF.parent / "bench/floor"
CACHE = Path(
    os.environ.get("PYBPF_CACHE")
    or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pybpf"
)
PY_SPY = CACHE / "venv/bin/py-spy"

# Whoever feels the cost has the last CPU to itself, and all else runs on the others.
CPUS = sorted(os.sched_getaffinity(0))
QUIET_CPUS, BUSY_CPUS = set(CPUS[-1:]), set(CPUS[:-1])

SLICE_S = 0.05
BASELINE_S = 0.2

Command = Sequence[str | int | Path]


class Failure(Exception):
    """A tool did not do what was to be measured."""


def python_path(name: str) -> Path:
    if name == "debian-pypy":
        return Path("/usr/bin/pypy3")
    return Path("/usr/bin/python3") if name == "debian" else CACHE / "python" / name / "bin/python"


def claim_machine() -> None:
    """Puts this process and its children ahead of other work, and off the quiet CPU."""
    if not BUSY_CPUS:
        sys.exit("The benchmark needs two CPUs: one for the target and one for the profiler.")
    # A job in the background ignores SIGINT, and so would the profilers, which end on it.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.setpriority(os.PRIO_PROCESS, 0, -20)
    with contextlib.suppress(OSError):  # with autogroups, a priority counts only within a session
        Path("/proc/self/autogroup").write_text("-20")
    os.sched_setaffinity(0, BUSY_CPUS)


def describe_machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    system = os.uname()
    return (
        f"{model[1] if model else system.machine}, {len(CPUS)} CPUs, Linux {system.release}, "
        f"load average {os.getloadavg()[0]:.1f}"
    )


def cpu_seconds(pid: int) -> float:
    """The CPU time of all the threads of a process, from the clock of clock_getcpuclockid(3)."""
    return time.clock_gettime(~pid << 3 | 2)


def peak_resident(pid: int) -> int:
    """In bytes. Unlike ru_maxrss, this leaves out what the process was before its exec."""
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return 1024 * int(found[1]) if found else 0


@contextlib.contextmanager
def running(command: Command, output: int) -> Iterator[subprocess.Popen[bytes]]:
    """Starts a command, with stdout and stderr to `output`, and kills it afterwards."""
    words = [str(word) for word in command]
    with subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=output, stderr=output) as process:
        try:
            yield process
        finally:
            process.kill()


@dataclass(frozen=True)
class Spinner:
    """A running spinner.py."""

    pid: int
    board: memoryview

    def enter(self, phase: str) -> None:
        self.board[PHASE] = PHASES.index(phase)

    def queued_ns(self) -> int:
        """How long it has waited for its CPU. No profiler runs there, so that is others' doing."""
        return int(Path(f"/proc/{self.pid}/schedstat").read_text().split()[1])

    def loss(self, seconds: float) -> float:
        """The share of its time that it loses. A median over slices sheds the machine's hiccups."""
        shares = []
        for _ in range(round(seconds / SLICE_S)):
            before = self.queued_ns(), self.board[LOST], time.perf_counter_ns()
            time.sleep(SLICE_S)
            after = self.queued_ns(), self.board[LOST], time.perf_counter_ns()
            queued, lost, elapsed = (a - b for a, b in zip(after, before, strict=True))
            shares.append((lost - queued) / max(elapsed - queued, 1))
        return statistics.median(shares)

    def gaps_since(self, first: int) -> list[Gap]:
        last = self.board[GAPS]
        places = (RING + 2 * (n % RING_GAPS) for n in range(max(first, last - RING_GAPS), last))
        return [(self.board[at], self.board[at + 1]) for at in places]


@contextlib.contextmanager
def spinning(python: str, depth: int, cpus: set[int] = QUIET_CPUS) -> Iterator[Spinner]:
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as file:
        file.truncate(BOARD_SIZE)
        command: Command = [python_path(python), ROOT / "bench/spinner.py", file.name, depth]
        with running(command, subprocess.PIPE) as process:
            os.sched_setaffinity(process.pid, cpus)
            assert process.stdout
            if process.stdout.readline() != b"ready\n":
                raise Failure(f"the target did not start on {python}")
            yield Spinner(process.pid, memoryview(mmap.mmap(file.fileno(), 0)).cast("Q"))


@dataclass(frozen=True)
class Profiler:
    """Something that observes a pid at a rate until SIGINT, and writes folded stacks to a path."""

    name: str
    command: Callable[[int, int, Path], Command]
    writes_stacks: bool = True
    settle_s: float = 0.35  # how long to leave it to start; observe() allows more if need be
    in_kernel: bool = False  # it samples from a timer on the target's CPU, and so by CPU time


def pybpf(*flags: str) -> Profiler:
    return Profiler(
        " ".join(["pybpf", *flags]),
        lambda pid, rate, out: [PYBPF, "record", *flags, "-r", rate, "-o", out, "-p", pid],
        settle_s=0.7,
        in_kernel=True,
    )


def py_spy(*flags: str) -> Profiler:
    record: Command = [PY_SPY, "record", "-f", "raw", *flags]
    return Profiler(
        " ".join(["py-spy", *flags]),
        lambda pid, rate, out: [*record, "-r", rate, "-o", out, "-p", pid],
    )


def cpython_sampler(*flags: str) -> Profiler:
    """It can observe only its own version."""
    attach: Command = [python_path("3.15"), "-m", "profiling.sampling", "attach", *flags]
    return Profiler(
        " ".join(["profiling.sampling", *flags]),
        lambda pid, rate, out: [*attach, "--collapsed", "-r", rate, "-o", out, pid],
        settle_s=0.7,
    )


def floor(name: str, command: Callable[[int, int, Path], Command]) -> Profiler:
    return Profiler(name, command, writes_stacks=False, in_kernel=True)


TASK_FLOOR = floor("floor, per task", lambda pid, rate, _: [FLOOR, rate, pid])
CPU_FLOOR = floor("floor, per CPU", lambda pid, rate, _: [FLOOR, rate])


@dataclass(frozen=True)
class Cost:
    """Shares are of one CPU, in the steady state. What does not apply is NaN."""

    taken: float  # by its timer, if it has one on the target's CPU; or else the same as...
    gaps: float  # ...all that whoever felt it has lost, less what that loses when unobserved
    own: float  # the profiler's CPU
    delivered: float  # of the samples due
    resident: float  # the profiler's peak, in bytes
    startup_s: float  # until its first sample
    startup_cpu_s: float

    @property
    def whole(self) -> float:
        return self.taken + self.own


def median_cost(costs: Sequence[Cost]) -> Cost:
    return Cost(*(statistics.median(getattr(c, f.name) for c in costs) for f in fields(Cost)))


def samples_by_phase(folded: Path) -> Counter[str]:
    counts: Counter[str] = Counter()
    for line in folded.read_text().splitlines():
        if phase := re.search("|".join(PHASES), line):
            counts[phase[0]] += int(line.rsplit(" ", 1)[1])
    return counts


def observe(
    profiler: Profiler,
    target: Spinner,
    rate: int,
    seconds: float,
    *,
    bystander: Spinner | None = None,
) -> Cost:
    """One round: a baseline, the profiler's start, and then `seconds` of its steady state."""
    feeler = bystander or target
    target.enter("spin_before")
    baseline = feeler.loss(BASELINE_S)
    with tempfile.TemporaryDirectory() as directory, tempfile.TemporaryFile() as log:
        output = Path(directory, "profile.folded")
        launched = time.monotonic()
        with running(profiler.command(target.pid, rate, output), log.fileno()) as process:
            time.sleep(profiler.settle_s)
            target.enter("spin_measured")
            start, start_cpu = time.monotonic(), cpu_seconds(process.pid)
            start_queued, first_gap = target.queued_ns(), target.board[GAPS]
            loss = feeler.loss(seconds) - baseline
            target.enter("spin_after")
            elapsed = time.monotonic() - start
            queued = (target.queued_ns() - start_queued) / 1e9
            own = (cpu_seconds(process.pid) - start_cpu) / elapsed
            resident = peak_resident(process.pid)
            gaps = target.gaps_since(first_gap)
            gave_up = process.poll() is not None
            process.send_signal(signal.SIGINT)
            succeeded = process.wait(60) == 0
        log.seek(0)
        said = log.read().decode(errors="replace").strip()
        if gave_up:
            raise Failure(said)
        taken = loss_to_timer(gaps, rate) if profiler.in_kernel and not bystander else math.nan
        taken = loss if math.isnan(taken) else taken
        if not profiler.writes_stacks:
            return Cost(taken, loss, own, math.nan, math.nan, math.nan, math.nan)
        samples = samples_by_phase(output) if succeeded and output.exists() else Counter()

    # With no sample from before the measurement, it may still have been starting.
    if not samples["spin_before"] or not samples["spin_measured"]:
        if profiler.settle_s > 4:
            raise Failure(f"it gave no samples\n{said}")
        slower_start = replace(profiler, settle_s=2 * profiler.settle_s)
        return observe(slower_start, target, rate, seconds, bystander=bystander)
    achieved = samples["spin_measured"] / elapsed
    sampling_s = min(samples["spin_before"] / achieved, start - launched)
    startup = (start - launched - sampling_s, max(0, start_cpu - own * sampling_s))
    due = rate * (elapsed - queued if profiler.in_kernel else elapsed)
    return Cost(taken, loss, own, samples["spin_measured"] / due, resident, *startup)


def take_turns(cases: Sequence[tuple[Spinner, Profiler]], rate: int, turns: int) -> list[float]:
    """What each profiler in the kernel takes from its target, measured side by side.

    In a virtual machine the price of an interrupt drifts by half within seconds: more than these
    differ by. So the targets share the quiet CPU in short turns, and all meet the same prices.
    """
    gaps: list[list[Gap]] = [[] for _ in cases]
    with contextlib.ExitStack() as stack:
        directory = stack.enter_context(tempfile.TemporaryDirectory())
        for target, profiler in cases:
            os.kill(target.pid, signal.SIGSTOP)
            command = profiler.command(target.pid, rate, Path(directory, f"{target.pid}.folded"))
            stack.enter_context(running(command, subprocess.DEVNULL))
            time.sleep(profiler.settle_s / 2)
        for _ in range(turns):
            for (target, _), seen in zip(cases, gaps, strict=True):
                first = target.board[GAPS]
                os.kill(target.pid, signal.SIGCONT)
                time.sleep(BEATS_IN_SLICE / rate)
                os.kill(target.pid, signal.SIGSTOP)
                seen += target.gaps_since(first)
    return [loss_to_timer(seen, rate) for seen in gaps]


def side_by_side(
    cases: Sequence[tuple[str, int, Profiler]], rate: int, seconds: float
) -> list[float]:
    """take_turns() for these interpreters, depths and profilers, each for so long in all."""
    progress(f"{len(cases)} cases side by side at {rate} Hz")
    with contextlib.ExitStack() as stack:
        pairs = [(stack.enter_context(spinning(py, depth)), tool) for py, depth, tool in cases]
        taken = take_turns(pairs, rate, math.ceil(seconds * rate / BEATS_IN_SLICE))
    if any(map(math.isnan, taken)):
        raise Failure("a profiler's timer did not show in its target's gaps")
    return taken


def cell(value: float, form: str, unit: str = "") -> str:
    return "" if math.isnan(value) else f"{value:{form}}{unit}"


def print_table(title: str, rows: Sequence[Sequence[str]], *, text_columns: int = 1) -> None:
    """In Markdown, aligned so that it also reads in a terminal. The first row is the header."""
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    rule = ["-" * (w - 1) + ("-" if at < text_columns else ":") for at, w in enumerate(widths)]
    print(f"\n{title}\n")
    for row in (rows[0], rule, *rows[1:]):
        cells = (
            text.ljust(width) if at < text_columns else text.rjust(width)
            for at, (text, width) in enumerate(zip(row, widths, strict=True))
        )
        print(f"| {' | '.join(cells)} |", flush=True)


def progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)
