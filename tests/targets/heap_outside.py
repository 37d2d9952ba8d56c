"""Memory that no live object holds, and heaps that are hard to read: heap_outside.py SCENARIO"""

import ctypes
import gc
import os
import sys
import threading
import time

MEGABYTE = 10**6
KEPT = []


def ready():
    print("ready", flush=True)


def malloc():
    allocate = ctypes.CDLL(None).malloc
    allocate.restype = ctypes.c_void_p
    ready()
    for _ in range(4000):
        ctypes.memset(allocate(50_000), 1, 50_000)
        time.sleep(0.002)


def small_holes():
    KEPT[:] = [bytes(200) for _ in range(300_000)][::50]
    ready()


def large_holes():
    KEPT[:] = [b"x" * (20_000 + number % 2) for number in range(3000)][9::10]
    ready()


def thread_holes():
    threading.Thread(target=large_holes).start()


def cycles():
    gc.disable()
    for _ in range(200_000):
        cycle = [bytes(200)]
        cycle.append(cycle)
    ready()


def forked():
    KEPT[:] = [bytes(200) for _ in range(200_000)]
    if not os.fork():
        ready()


def untouched():
    KEPT.append(bytes(200 * MEGABYTE))
    ready()


def backlog():
    """More is put in than is taken out, but taking out is the commoner write."""
    ready()
    while True:
        KEPT.extend([bytes(1000) for _ in range(4)])
        for _ in range(3):
            KEPT.pop()
        time.sleep(0.002)


def churn():
    """Makes and frees lists of every length, and keeps nothing."""
    ready()
    while True:
        for length in range(1000, 20_000, 1000):
            build(length)


def build(length):
    rows = []
    for number in range(length):
        rows.append({"number": str(number)})


globals()[sys.argv[1]]()
sys.stdin.read()
