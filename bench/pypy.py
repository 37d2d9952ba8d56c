"""What sampling costs on PyPy, beside CPython in the same run, and how long attaching takes.

The cost is the time taken from a busy target plus pybpf's own CPU, as shares of one core. On
PyPy the target spins in machine code, under interpreted functions.
"""

import argparse
import sys
from dataclasses import replace

import measure
from measure import Cost, cell

CPYTHON = "debian"
PYTHONS = (CPYTHON, "debian-pypy", "pypy3.9")


def run_case(python: str, arguments: argparse.Namespace) -> Cost:
    with measure.spinning(python, arguments.depth) as target:
        return measure.observe(measure.pybpf(), target, arguments.rate, arguments.seconds)


def cost_row(python: str, cost: Cost, reference: Cost) -> list[str]:
    return [
        python,
        *(cell(share, ".2%") for share in (cost.taken, cost.own, cost.whole)),
        cell(cost.whole / reference.whole, ".2f"),
        cell(cost.delivered, ".0%"),
        cell(cost.resident / 1e6, ".1f", " MB"),
        cell(cost.startup_s * 1e3, ".0f", " ms"),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one round")
    parser.add_argument("--rate", type=int, default=997, help="in Hz")
    parser.add_argument("--depth", type=int, default=50, help="distinct functions on the stack")
    parser.add_argument("--seconds", type=float, default=0.8, help="of steady state in a round")
    arguments = parser.parse_args()
    measure.claim_machine()
    print(measure.describe_machine())

    try:
        rounds = [
            {python: run_case(python, arguments) for python in PYTHONS}
            for _ in range(1 if arguments.quick else 5)
        ]
        cases = [(python, arguments.depth, measure.pybpf()) for python in PYTHONS]
        taken = measure.side_by_side(cases, arguments.rate, len(rounds) * arguments.seconds)
    except measure.Failure as failure:
        print(failure, file=sys.stderr)
        return 1
    costs = {
        python: replace(measure.median_cost([each[python] for each in rounds]), taken=share)
        for python, share in zip(PYTHONS, taken, strict=True)
    }
    header = ["target", "taken", "own CPU", "sum", "/ CPython", "delivered", "resident", "start-up"]
    rows = [cost_row(python, cost, costs[CPYTHON]) for python, cost in costs.items()]
    measure.print_table(f"{arguments.rate} Hz, under {arguments.depth} functions", [header, *rows])
    return 0


if __name__ == "__main__":
    sys.exit(main())
