"""The benchmark's target: spins on the clock under DEPTH distinct functions, and adds up its gaps.

    spinner.py BOARD DEPTH

BOARD is a file of 64-bit words that measure.Spinner shares: the phase, which it sets, the
nanoseconds lost so far, and a ring with the start and the length of each of the last gaps.
Each phase spins in a function of its own name, so any profiler's output
tells how many samples it took in which. This runs on Python 3.8 and later.
"""

from __future__ import annotations

import mmap
import sys
import time
from types import FunctionType

PHASES = ("spin_before", "spin_measured", "spin_after")
PHASE, LOST, GAPS, RING = range(4)
RING_GAPS = 1 << 14
BOARD_SIZE = 8 * (RING + 2 * RING_GAPS)

# A turn of the loop takes a tenth of this, and an interrupt several times as much.
GAP_NS = 1000


def spin(board: memoryview, phase: int) -> None:
    clock = time.perf_counter_ns
    last = clock()
    while board[PHASE] == phase:
        now = clock()
        if now - last > GAP_NS:
            at = RING + 2 * (board[GAPS] % RING_GAPS)
            board[at], board[at + 1] = last, now - last
            board[GAPS] += 1
            board[LOST] += now - last
        last = now


def spin_for_ever(board: memoryview) -> None:
    spinners = []
    for name in PHASES:
        code = spin.__code__.replace(co_name=name)
        if hasattr(code, "co_qualname"):
            code = code.replace(co_qualname=name)
        spinners.append(FunctionType(code, globals()))
    print("ready", flush=True)
    while True:
        phase = board[PHASE]
        spinners[phase](board, phase)


def descend(board: memoryview, depth: int) -> None:
    source = "".join(f"def f{n}(board):\n    f{n + 1}(board)\n" for n in range(depth))
    sys.setrecursionlimit(depth + 100)
    exec(
        compile(f"{source}f0(board)", "chain.py", "exec"), {f"f{depth}": spin_for_ever, **locals()}
    )


if __name__ == "__main__":
    with open(sys.argv[1], "r+b") as file:
        descend(memoryview(mmap.mmap(file.fileno(), 0)).cast("Q"), int(sys.argv[2]))
