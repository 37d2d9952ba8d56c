"""Compares two throughputs on a machine whose speed keeps changing.

A virtual machine's neighbours slow it by a third and more, for moments or for minutes. So between
short slices of the workload we time a little work of our own, on the same CPU, and compare only
slices in which the machine was equally fast.
"""

import itertools
import json
import math
import os
import random
import statistics
import time
from collections import defaultdict
from collections.abc import Callable

import measure

SLICE_S = 0.01
SLICES_MIN = 6  # at one speed, for it to count
GEAR_RATIO = 1.06
YARDSTICK = [{"id": number, "tags": [str(number)]} for number in range(12)]

Round = list[tuple[int, float]]  # the machine's gear and the workload's rate, in each slice


def machine_gear() -> float:
    """The work makes no system call, and the median sheds interrupts: no hook slows it."""
    times = []
    for _ in range(9):
        start = time.perf_counter_ns()
        json.dumps(YARDSTICK)
        times.append(time.perf_counter_ns() - start)
    return math.log(statistics.median(times), GEAR_RATIO)


def take_round(count: Callable[[], int], seconds: float) -> Round:
    """Slices in which the workload stood still, or the machine changed gear, are left out."""
    slices: Round = []
    os.sched_setaffinity(0, measure.QUIET_CPUS)
    os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
    after = machine_gear()
    for _ in range(math.ceil(seconds / SLICE_S)):
        start, first = time.perf_counter(), count()
        time.sleep(SLICE_S)
        rate = (count() - first) / (time.perf_counter() - start)
        before, after = after, machine_gear()
        if rate and abs(before - after) < 2:
            slices.append((round((before + after) / 2), rate))
    os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
    os.sched_setaffinity(0, measure.BUSY_CPUS)
    return slices


def by_gear(rounds: list[Round]) -> dict[int, list[float]]:
    rates = defaultdict(list)
    for gear, rate in itertools.chain(*rounds):
        rates[gear].append(rate)
    return {gear: found for gear, found in rates.items() if len(found) >= SLICES_MIN}


def typical(rates: list[float]) -> float:
    """The slower ones have had part of a pause in them."""
    return statistics.fmean(sorted(rates)[len(rates) * 4 // 10 : len(rates) * 9 // 10 + 1])


def share_lost(alone: list[Round], observed: list[Round]) -> float:
    """NaN if they have no gear in common."""
    ours, theirs = by_gear(observed), by_gear(alone)
    gears = ours.keys() & theirs.keys()
    losses = [1 - typical(ours[gear]) / typical(theirs[gear]) for gear in gears]
    weights = [min(len(ours[gear]), len(theirs[gear])) for gear in gears]
    return statistics.fmean(losses, weights) if gears else math.nan


def standard_error(alone: list[Round], observed: list[Round]) -> float:
    """Of share_lost(), from drawing the rounds anew."""
    draws = [
        share_lost(random.choices(alone, k=len(alone)), random.choices(observed, k=len(observed)))
        for _ in range(200)
    ]
    known = [draw for draw in draws if not math.isnan(draw)]
    return statistics.stdev(known) if len(known) > 1 else math.nan
