"""Spins in busy() until it is killed, at the given depth."""

import sys


def busy(depth):
    if depth:
        return busy(depth - 1)
    print("ready", flush=True)
    while True:
        pass


sys.setrecursionlimit(20000)
busy(int(sys.argv[1]) if sys.argv[1:] else 0)
