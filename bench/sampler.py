"""What sampling costs: pybpf beside py-spy, CPython's own sampler and an empty BPF program.

The cost is the time taken from a busy target plus the profiler's own CPU, as shares of one core.
Every case runs once in each round, so that a noisy minute falls on all alike; medians are shown.
"""

import argparse
import contextlib
import math
import sys
from collections import defaultdict
from dataclasses import dataclass, replace

import measure
from measure import CPU_FLOOR, TASK_FLOOR, Cost, Profiler, cell

PYBPF = measure.pybpf()
PY_SPY, PY_SPY_NONBLOCKING = measure.py_spy(), measure.py_spy("--nonblocking")
CPYTHON = measure.cpython_sampler()
PEERS = (PY_SPY, PY_SPY_NONBLOCKING, CPYTHON)
TOOLS = {
    "pybpf": PYBPF,
    "py-spy": PY_SPY,
    "nonblocking": PY_SPY_NONBLOCKING,
    "cpython": CPYTHON,
    "floor": TASK_FLOOR,
    "cpu-floor": CPU_FLOOR,
}


@dataclass(frozen=True)
class Conditions:
    """What the cases of one table have in common."""

    rate: int
    depth: int
    pythons: tuple[str, ...]
    bystander: bool = False


@dataclass(frozen=True)
class Case:
    conditions: Conditions
    python: str
    profiler: Profiler


CONDITIONS = (
    Conditions(997, 50, ("3.14", "3.15", "3.12", "debian", "3.10", "3.9", "3.8")),
    Conditions(99, 50, ("3.14", "3.12", "debian")),
    Conditions(997, 500, ("3.14", "debian")),
    Conditions(997, 50, ("3.14",), bystander=True),
)


def cases_of(conditions: Conditions, profilers: list[Profiler]) -> list[Case]:
    cases = [
        Case(conditions, python, profiler)
        for python in conditions.pythons
        for profiler in ([PYBPF] if python == "3.15" else [PYBPF, PY_SPY, PY_SPY_NONBLOCKING])
    ]
    cases.append(Case(conditions, "3.15", CPYTHON))
    cases += [Case(conditions, conditions.pythons[0], floor) for floor in (TASK_FLOOR, CPU_FLOOR)]
    return [case for case in cases if case.profiler in profilers]


def run_case(case: Case, seconds: float) -> Cost:
    conditions = case.conditions
    with contextlib.ExitStack() as stack:
        cpus = measure.BUSY_CPUS if conditions.bystander else measure.QUIET_CPUS
        target = stack.enter_context(measure.spinning(case.python, conditions.depth, cpus))
        other = (
            stack.enter_context(measure.spinning(case.python, 1)) if conditions.bystander else None
        )
        return measure.observe(case.profiler, target, conditions.rate, seconds, bystander=other)


def sharpen(costs: dict[Case, Cost], seconds: float) -> None:
    """Measures again, side by side, what the timers on a target take from it."""
    timed = [c for c in costs if c.profiler in (PYBPF, TASK_FLOOR) and not c.conditions.bystander]
    for rate in {case.conditions.rate for case in timed}:
        cases = [case for case in timed if case.conditions.rate == rate]
        entries = [(case.python, case.conditions.depth, case.profiler) for case in cases]
        for case, taken in zip(cases, measure.side_by_side(entries, rate, seconds), strict=True):
            costs[case] = replace(costs[case], taken=taken)


def ratio(cost: Cost, others: list[Cost]) -> float:
    """To the cheapest of the others, unless that is lost in the noise."""
    cheapest = min((other.whole for other in others), default=0)
    return cost.whole / cheapest if cheapest > 0 else math.nan


def cost_row(case: Case, costs: dict[Case, Cost]) -> list[str]:
    cost = costs[case]
    floors = [c for other, c in costs.items() if other.profiler == TASK_FLOOR]
    peers = [
        c
        for other, c in costs.items()
        if other.profiler in PEERS and (other.python == case.python or other.profiler == CPYTHON)
    ]
    return [
        case.python,
        case.profiler.name,
        *(cell(share, ".2%") for share in (cost.taken, cost.own, cost.whole)),
        cell(ratio(cost, floors), ".2f"),
        cell(ratio(cost, peers if case.profiler == PYBPF else []), ".2f"),
        cell(cost.gaps, ".2%"),
        cell(cost.delivered, ".0%"),
        cell(cost.resident / 1e6, ".1f", " MB"),
        cell(cost.startup_s * 1e3, ".0f", " ms"),
        cell(cost.startup_cpu_s * 1e3, ".0f", " ms"),
    ]


def print_costs(conditions: Conditions, costs: dict[Case, Cost]) -> None:
    title = f"{conditions.rate} Hz, under {conditions.depth} functions"
    if conditions.bystander:
        title += ": taken from a Python process that is not the target, on another CPU"
        header = ["profiler", "taken"]
        rows = [[case.profiler.name, cell(cost.taken, ".2%")] for case, cost in costs.items()]
    else:
        header = ["target", "profiler", "taken", "own CPU", "sum", "/ floor", "/ best peer"]
        header += ["all gaps", "delivered", "resident", "start-up", "its CPU"]
        rows = [cost_row(case, costs) for case in costs]
    measure.print_table(title, [header, *rows], text_columns=1 if conditions.bystander else 2)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="the main case, in about 20 seconds")
    parser.add_argument("--python", nargs="+", help="interpreters, such as 3.14 or debian")
    parser.add_argument("--rate", nargs="+", type=int, help="in Hz")
    parser.add_argument("--depth", nargs="+", type=int, help="distinct functions on the stack")
    parser.add_argument("--bystander", action="store_true", help="the cost to another process")
    parser.add_argument("--tools", nargs="+", choices=TOOLS)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.8, help="of steady state in a round")
    arguments = parser.parse_args()
    if arguments.rounds < 1 or arguments.seconds < measure.SLICE_S:
        parser.error(f"give at least one round, of at least {measure.SLICE_S} seconds")
    return arguments


def choose_cases(arguments: argparse.Namespace) -> list[Case]:
    tables: tuple[Conditions, ...] = CONDITIONS
    if any(vars(arguments)[name] for name in ("quick", "python", "rate", "depth", "bystander")):
        tables = tuple(
            Conditions(rate, depth, tuple(arguments.python or ["3.14"]), arguments.bystander)
            for rate in arguments.rate or [997]
            for depth in arguments.depth or [50]
        )
    usual = ["pybpf", "nonblocking", "cpython", "floor"] if arguments.quick else TOOLS
    profilers = [TOOLS[name] for name in arguments.tools or usual]
    return [case for conditions in tables for case in cases_of(conditions, profilers)]


def main() -> int:
    arguments = parse_arguments()
    cases = choose_cases(arguments)
    measure.claim_machine()
    print(f"{measure.describe_machine()}; {arguments.rounds} rounds of {arguments.seconds} s")

    rounds: dict[Case, list[Cost]] = defaultdict(list)
    failures: dict[Case, str] = {}
    for number in range(arguments.rounds):
        for at, case in enumerate(cases):
            measure.progress(f"round {number + 1}, case {at + 1} of {len(cases)}")
            try:
                if case not in failures:
                    rounds[case].append(run_case(case, arguments.seconds))
            except measure.Failure as failure:
                failures[case] = str(failure)
    costs = {case: measure.median_cost(rounds[case]) for case in cases if case not in failures}
    sharpen(costs, arguments.rounds * arguments.seconds)
    measure.progress("")

    for conditions in dict.fromkeys(case.conditions for case in cases):
        table = {case: cost for case, cost in costs.items() if case.conditions == conditions}
        print_costs(conditions, table)
    for case, reason in failures.items():
        print(f"{case.profiler.name} failed on {case.python}: {reason}", file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
