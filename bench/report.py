"""Times `pybpf report` against Go's pprof on the same files, at two sizes."""

import os
import random
import shutil
import subprocess
import tempfile
from pathlib import Path

PYBPF = os.environ.get("PYBPF", str(Path(__file__).resolve().parents[1] / "build/pybpf"))
STACKS = 5_000  # in a file
FILES = 4  # in a merge
REPEATS = 3


def make_profile(path: Path, stacks: int, seed: int) -> str:
    """Stacks 10 to 50 deep, from one call graph of 2,000 functions."""
    choose = random.Random(seed)
    names = [f"function_{n} (package/module_{n % 97}.py:{n % 400 + 1})" for n in range(2000)]
    lines = []
    for _ in range(stacks):
        at, frames = 0, []
        for step in choose.choices((1, 2, 3), (8, 1, 1), k=choose.randint(10, 50)):
            at = (at * 31 + step) % len(names)
            frames.append(names[at])
        lines.append(f"{';'.join(frames)} {choose.randint(1, 20)}\n")
    command = [PYBPF, "report", "-", "-o", str(path)]
    subprocess.run(command, input="".join(lines).encode(), check=True, capture_output=True)
    return str(path)


def cpu_seconds(command: list[str]) -> float:
    """The least of a few runs. CPU time is what a busy machine disturbs least."""
    times = []
    for _ in range(REPEATS):
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        times.append(usage.ru_utime + usage.ru_stime)
    return min(times)


def go_pprof() -> list[str]:
    """The tool itself, so that the start of `go` is not held against it."""
    go = shutil.which("go") or "go"
    found = subprocess.run([go, "tool", "-n", "pprof"], check=True, capture_output=True, text=True)
    return [found.stdout.strip(), "-symbolize=none"]


def main() -> None:
    pprof = go_pprof()
    print("report, CPU time        stacks    pybpf  go pprof  ratio  growth")
    with tempfile.TemporaryDirectory() as directory:
        files = {
            stacks: [
                make_profile(Path(directory, f"{stacks}-{n}.pb.gz"), stacks, n)
                for n in range(FILES)
            ]
            for stacks in (STACKS, 10 * STACKS)
        }
        for job, count, ours, theirs in [
            ("merge into pprof", FILES, ["-f", "pprof", "-o", "-"], ["-proto"]),
            ("convert to a table", 1, ["-f", "text"], ["-top"]),
            ("convert to stacks", 1, ["-f", "folded"], ["-traces"]),
        ]:
            smaller = 0.0
            for stacks, paths in files.items():
                mine = cpu_seconds([PYBPF, "report", *ours, *paths[:count]])
                peer = cpu_seconds([*pprof, *theirs, *paths[:count]])
                growth = f"{mine / smaller:.1f}x" if smaller else ""
                times = f"{mine * 1000:>7.0f}ms{peer * 1000:>8.0f}ms{mine / peer:>7.2f}"
                print(f"{job:<22}{stacks * count:>8}{times}{growth:>8}")
                smaller = mine


if __name__ == "__main__":
    main()
