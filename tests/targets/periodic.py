"""In each period: a fifth in first(), about a fifth in second(), and asleep for the rest.

It prints the CPU time and the wall time of each of the three, as it measured them. The period is
exact, but the CPU time in it varies: were that constant, it would on some hosts divide the period
of a thread's own clock.
"""

import json
import random
import sys
import time

period, periods = 1 / int(sys.argv[1]), int(sys.argv[2])
spent = {name: {"cpu": 0, "wall": 0} for name in ("first", "second", "rest")}


def first(end):
    while time.monotonic() < end:
        pass


def second(end):
    while time.monotonic() < end:
        pass


def rest(end):
    time.sleep(max(0, end - time.monotonic()))


random.seed(0)
start = wall = time.monotonic()
cpu = time.thread_time()
for tick in range(periods):
    for part, end in ((first, 0.2), (second, random.uniform(0.25, 0.55)), (rest, 1)):
        part(start + (tick + end) * period)
        cpu, wall, cpu_before, wall_before = time.thread_time(), time.monotonic(), cpu, wall
        spent[part.__name__]["cpu"] += cpu - cpu_before
        spent[part.__name__]["wall"] += wall - wall_before
print(json.dumps(spent))
