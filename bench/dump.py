"""Times `pybpf dump` against `py-spy dump` on blocked threads, by the wall clock."""

import statistics
import subprocess
import time

import measure

PYTHONS = ("debian", "3.8", "3.9", "3.10", "3.11", "3.12", "3.13", "3.13t", "3.14", "3.14t", "3.15")
CASES = [*((python, 50) for python in PYTHONS), ("3.13", 300), ("3.13", 3000)]
REPEATS = 5

# Hooking a tracepoint that has just been let go of waits for a grace period of RCU.
PAUSE_S = 0.1


def milliseconds(tool: object, pid: int) -> float:
    """The median of a few runs, or NaN if the tool cannot read the process."""
    times = []
    for _ in range(REPEATS):
        time.sleep(PAUSE_S)
        start = time.perf_counter()
        if subprocess.run([str(tool), "dump", "-p", str(pid)], capture_output=True).returncode:
            return float("nan")
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times)


def run_case(python: str, threads: int) -> list[str]:
    command = [measure.python_path(python), measure.ROOT / "tests/targets/blocked.py"]
    pipe = subprocess.PIPE
    with subprocess.Popen([*command, str(threads)], stdin=pipe, stdout=pipe) as target:
        try:
            assert target.stdout
            target.stdout.readline()
            ours, theirs = (milliseconds(t, target.pid) for t in (measure.PYBPF, measure.PY_SPY))
        finally:
            target.kill()
    times = [measure.cell(value, ".0f", " ms") or "fails" for value in (ours, theirs)]
    return [python, str(threads), *times, measure.cell(ours / theirs, ".2f")]


def main() -> None:
    measure.claim_machine()
    print(measure.describe_machine())
    rows = [run_case(*case) for case in CASES]
    measure.print_table("dump", [["python", "threads", "pybpf", "py-spy", "ratio"], *rows])


if __name__ == "__main__":
    main()
