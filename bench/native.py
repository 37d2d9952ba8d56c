"""What --native costs: beside pybpf without it and py-spy with it, and for many workers.

Costs are as in the sampler suite: time taken from a busy target plus the profiler's own CPU.
"""

import argparse
import contextlib
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import measure
from measure import Cost, cell

RATE = 997
PLAIN, NATIVE, PEER = measure.pybpf(), measure.pybpf("--native"), measure.py_spy("--native")

# Each worker is a program of its own, so each has its libraries at other addresses.
WORKER = """
import numpy, time
matrix = numpy.ones((300, 300))
print(flush=True)
while True:
    numpy.sort(matrix @ matrix)
    time.sleep(0.5)
"""


def compare(arguments: argparse.Namespace) -> None:
    rounds: dict[tuple[str, measure.Profiler], list[Cost]] = defaultdict(list)
    for number in range(arguments.rounds):
        for python in arguments.python:
            for profiler in (PLAIN, NATIVE, PEER):
                measure.progress(f"round {number + 1}: {profiler.name} on {python}")
                with measure.spinning(python, arguments.depth) as target:
                    cost = measure.observe(profiler, target, RATE, arguments.seconds)
                rounds[python, profiler].append(cost)
    measure.progress("")

    costs = {case: measure.median_cost(found) for case, found in rounds.items()}
    header = ["target", "profiler", "taken", "own CPU", "sum", "/ Python only", "/ py-spy"]
    rows = [[*header, "delivered", "resident", "first stack"]]
    for (python, profiler), cost in costs.items():
        ratios = [cost.whole / costs[python, other].whole for other in (PLAIN, PEER)]
        rows.append(
            [
                python,
                profiler.name,
                *(cell(share, ".2%") for share in (cost.taken, cost.own, cost.whole)),
                *(cell(ratio, ".3g") if profiler == NATIVE else "" for ratio in ratios),
                cell(cost.delivered, ".0%"),
                cell(cost.resident / 1e6, ".1f", " MB"),
                cell(cost.startup_s * 1e3, ".0f", " ms"),
            ]
        )
    measure.print_table(f"{RATE} Hz, under {arguments.depth} functions", rows, text_columns=2)


def numpy_environment(python: Path) -> dict[str, str]:
    site = measure.CACHE / "site/bench-numpy"
    if not (site / "numpy").exists():
        pip: list[str | Path] = [python, "-m", "pip", "install", "--quiet", "--target", site]
        subprocess.run([*pip, "numpy"], check=True, stderr=subprocess.DEVNULL)
    return {**os.environ, "PYTHONPATH": str(site), "OPENBLAS_NUM_THREADS": "1"}


def kernel_bytes(pid: int) -> int:
    """What the BPF maps and programs of a process take, each once."""
    sizes = {}
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        if found := re.search(r"memlock:\s*(\d+)\n(\w+_id:\s*\d+)", path.read_text()):
            sizes[found[2]] = int(found[1])
    return sum(sizes.values())


def wait_for_start(process: subprocess.Popen[bytes]) -> None:
    """It listens for signals once it is sampling."""
    while process.poll() is None:
        with contextlib.suppress(FileNotFoundError):
            if any(
                "signalfd" in str(fd.readlink()) for fd in Path(f"/proc/{process.pid}/fd").iterdir()
            ):
                return
        time.sleep(0.05)
    raise measure.Failure("pybpf did not start")


def observe_workers(pids: list[int]) -> list[str]:
    targets = [word for pid in pids for word in ("-p", str(pid))]
    with tempfile.TemporaryDirectory() as directory, tempfile.TemporaryFile() as log:
        output = Path(directory, "profile.folded")
        record: measure.Command = [measure.PYBPF, "record", "--native", "--verbose", "-r", RATE]
        with measure.running([*record, "-o", output, *targets], log.fileno()) as process:
            wait_for_start(process)
            time.sleep(1.5)
            resident, kernel = measure.peak_resident(process.pid), kernel_bytes(process.pid)
            process.send_signal(signal.SIGINT)
            process.wait(60)
        log.seek(0)
        said = log.read().decode()
        if process.returncode or "dgemm" not in output.read_text():
            raise measure.Failure(f"pybpf gave no native stacks of the workers\n{said}")
    tables = [int(rows) for rows in re.findall(r"(\d+) unwind rows", said)]
    megabytes = (cell(size / 1e6, ".1f", " MB") for size in (resident, kernel, resident + kernel))
    return [str(len(pids)), str(len(tables)), str(sum(tables)), *megabytes]


def share_tables(count: int) -> None:
    python = measure.python_path("3.13")
    environment = numpy_environment(python)
    workers: list[subprocess.Popen[bytes]] = []
    try:
        for _ in range(count):
            command: list[str | Path] = [python, "-c", WORKER]
            workers.append(subprocess.Popen(command, env=environment, stdout=subprocess.PIPE))
        if not all(worker.stdout and worker.stdout.readline() for worker in workers):
            raise measure.Failure("a worker did not start")
        rows = [observe_workers([worker.pid for worker in workers[:n]]) for n in (1, count)]
    finally:
        for worker in workers:
            worker.kill()
            worker.communicate()
    header = ["workers", "tables", "rows", "resident", "in the kernel", "in all"]
    measure.print_table("Workers with numpy loaded", [header, *rows], text_columns=0)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one interpreter")
    parser.add_argument("--python", nargs="+", help="interpreters, such as 3.13 or debian")
    parser.add_argument("--depth", type=int, default=50, help="distinct functions on the stack")
    parser.add_argument("--workers", type=int, default=50, help="0 leaves them out")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.8, help="of steady state in a round")
    arguments = parser.parse_args()
    arguments.python = arguments.python or ["3.13", "debian", "3.9"][: 1 if arguments.quick else 3]

    measure.claim_machine()
    print(f"{measure.describe_machine()}; {arguments.rounds} rounds of {arguments.seconds} s")
    try:
        if arguments.rounds:
            compare(arguments)
        if arguments.workers:
            share_tables(arguments.workers)
    except measure.Failure as failure:
        print(failure, file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
