"""Threads that never hold still. Each is only ever in one of two chains of calls."""

import sys
import threading
import time


def red(depth, pause):
    return red(depth - 1, pause) if depth else pause()


def blue(depth, pause):
    return blue(depth - 1, pause) if depth else pause()


def alternate(pause):
    while True:
        red(40, pause)
        blue(25, pause)


def nap():
    time.sleep(0.0001)


def spin():
    for _ in range(300):
        pass


def count(label, limit):
    total = 0
    while True:
        total += 1


for name in sys.argv[1:]:
    target, arguments = (count, ("busy", 7)) if name == "count" else (alternate, (globals()[name],))
    threading.Thread(target=target, args=arguments, name=name).start()
print("ready", flush=True)
sys.stdin.read()
