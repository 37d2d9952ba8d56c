"""Lives 40 ms. Prints its pid and the CPU time that work() took."""

import os
import time


def work():
    end = time.thread_time() + 0.04
    while time.thread_time() < end:
        for _ in range(500):
            pass


before = time.thread_time()
work()
print(os.getpid(), time.thread_time() - before)
