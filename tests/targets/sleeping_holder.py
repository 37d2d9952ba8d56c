"""Sleeps in C with the GIL while another thread wants it, and prints that wait as JSON."""

import ctypes
import json
import sys
import threading
import time

HOLDING = ctypes.PyDLL(None)


def holder():
    HOLDING.usleep(400_000)


def waiter():
    due = time.monotonic_ns() + 100_000_000
    time.sleep(0.1)
    print(json.dumps({"start": due, "length": time.monotonic_ns() - due}), flush=True)
    while True:
        pass


print("ready", flush=True)
sys.stdin.readline()
threading.Thread(target=waiter).start()
holder()
time.sleep(3600)
