"""Threads that block under interpreted, compiled and inlined functions.

On SIGUSR1, PyPy's own faulthandler writes their stacks to stdout.
"""

import faulthandler
import signal
import sys
import threading
import time


def rest(seconds):
    time.sleep(seconds)


def inlined(seconds):
    rest(seconds)


def compiled(pauses):
    for seconds in pauses:
        inlined(seconds)


def warmed():
    compiled([0.0] * 5000 + [1000.0])


def produce():
    yield threading.Event().wait()


def descend(depth):
    return descend(depth - 1) if depth else list(produce())


faulthandler.register(signal.SIGUSR1, sys.stdout, all_threads=True)
threading.Thread(target=warmed, name="warm", daemon=True).start()
threading.Thread(target=descend, args=(20,), name="deep", daemon=True).start()
print("ready", flush=True)
sys.stdin.readline()
