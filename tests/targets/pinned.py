"""For each line "CPU NAME" of stdin, works and collects on that CPU, in a function of that name."""

import gc
import os
import sys
import time


def work():
    end = time.thread_time() + 1
    while time.thread_time() < end:
        sum(range(10000))
    gc.collect()


gc.disable()
print("ready", flush=True)
for line in sys.stdin:
    cpu, name = line.split()
    os.sched_setaffinity(0, {int(cpu)})
    exec(f"def {name}(): work()\n{name}()")
    os.sched_setaffinity(0, {0})
    print("done", flush=True)
