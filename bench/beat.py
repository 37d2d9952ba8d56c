"""Tells a timer's interrupts from all else that takes time from a target, by their rhythm."""

import bisect
import itertools
import math
import os
import statistics
from collections.abc import Sequence

Gap = tuple[int, int]  # its start and its length, in nanoseconds

BEATS_IN_SLICE = 40
JITTER_NS = 20_000

# One interrupt can show as several gaps: the hypervisor's, the kernel's, and cold caches after it.
JOIN_NS = 2_000


def joined(gaps: Sequence[Gap]) -> list[Gap]:
    result: list[Gap] = []
    for start, length in gaps:
        if result and start - sum(result[-1]) < JOIN_NS:
            result[-1] = (result[-1][0], result[-1][1] + length)
        else:
            result.append((start, length))
    return result


def on_the_beat(gaps: Sequence[Gap], period_ns: int) -> list[int]:
    """The lengths of the most gaps that start at one phase of the period, added up by period."""
    by_phase = sorted(gaps, key=lambda gap: gap[0] % period_ns)
    phases = [start % period_ns for start, _ in by_phase]
    ends = [bisect.bisect(phases, phase + JITTER_NS) for phase in phases]
    first = max(range(len(ends)), key=lambda at: ends[at] - at)
    periods = itertools.groupby(sorted(by_phase[first : ends[first]]), lambda g: g[0] // period_ns)
    return [sum(length for _, length in group) for _, group in periods]


def periods_of(rate: int) -> set[int]:
    """The floor's, and that of each of pybpf's clocks: see drifting_period() in bpf/abi/ticks.h."""
    nominal = 10**9 // rate
    clocks = range(os.cpu_count() or 1)
    drifts = (1000 * (24 + clock * 5 % 13) + (618 if clock % 2 else 382) for clock in clocks)
    return {nominal, *(nominal + nominal * 1000 // drift for drift in drifts)}


def slice_means(gaps: Sequence[Gap], period_ns: int) -> list[float]:
    """The phase moves whenever the target is switched out, so it is found anew in each slice."""
    slices = itertools.groupby(gaps, lambda gap: gap[0] // (BEATS_IN_SLICE * period_ns))
    beats = (on_the_beat(list(group), period_ns) for _, group in slices)
    return [statistics.mean(lengths) for lengths in beats if len(lengths) >= BEATS_IN_SLICE / 3]


def loss_to_timer(gaps: Sequence[Gap], rate: int) -> float:
    """The share of time that the timer takes, or NaN if there is no such rhythm."""
    whole = joined(gaps)
    found = {period_ns: slice_means(whole, period_ns) for period_ns in periods_of(rate)}
    period_ns = max(found, key=lambda each: len(found[each]))
    return statistics.median(found[period_ns]) / period_ns if found[period_ns] else math.nan
