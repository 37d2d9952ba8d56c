"""Keeps compiling, running and freeing pairs of functions, and collecting.

outer_N calls inner_N, and is called through mark_0 to mark_6, by N modulo 7, which live on. So a
stack shows by itself whether a name has gone to the wrong code. Prints the number of pairs, and how
many loops the JIT has freed. The argument is in seconds of CPU time.
"""

import gc
import itertools
import json
import sys
import time

import pypyjit

MARKS = 7
SOURCE = """
def inner_{n}(value):
    return (value * value + {n}) % 1000003

def outer_{n}():
    value = 1
    for _ in range(400000):
        value = inner_{n}(value)
"""

pypyjit.set_param(loop_longevity=5)
for m in range(MARKS):
    exec(f"def mark_{m}(function): function()")
    pypyjit.dont_trace_here(0, False, globals()[f"mark_{m}"].__code__)

for n in itertools.count():
    names = {}
    exec(compile(SOURCE.format(n=n), f"made_{n}.py", "exec"), names)
    globals()[f"mark_{n % MARKS}"](names[f"outer_{n}"])
    del names
    if n % 10 == 0:
        gc.collect()
    if time.process_time() > float(sys.argv[1]):
        break
print(
    json.dumps(
        {"pairs": n + 1, "freed": pypyjit.get_stats_snapshot().counters["TOTAL_FREED_LOOPS"]}
    )
)
