"""The faults that need no I/O, which every application shares. Each lasts `ms` milliseconds."""

import gc
import re
import threading
import time

INVENTORY_LOCK = threading.Lock()
COUPON = re.compile(r"(a+)+$")
SESSIONS = []


def until(ms):
    """Yields once, and then again until `ms` have passed."""
    deadline = time.monotonic() + ms / 1000
    yield
    while time.monotonic() < deadline:
        yield


def shares(ms, count):
    """Yields `count` pauses, in seconds, which fill `ms` with what is done between them."""
    deadline = time.monotonic() + ms / 1000
    for left in range(count, 0, -1):
        yield max(deadline - time.monotonic(), 0) / left


def burn_cpu(ms):
    total = 0
    for _ in until(ms):
        for number in range(5000):
            total += number * number


def slow_regex(ms):
    for _ in until(ms):
        COUPON.match("a" * 16 + "!")


def full_collection(ms):
    for _ in until(ms):
        gc.collect()


def hold_lock(held, ms):
    with INVENTORY_LOCK:
        held.set()
        time.sleep(ms / 1000)


def held_lock(ms):
    held = threading.Event()
    threading.Thread(target=hold_lock, args=(held, ms), name="holder").start()
    held.wait()
    with INVENTORY_LOCK:
        pass


def leak():
    SESSIONS.append(bytes(1000))


def churn():
    return len([bytes(1000) for _ in range(100)])
