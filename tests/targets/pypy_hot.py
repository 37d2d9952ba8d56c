"""A hot loop with a small callee, which a JIT inlines. It runs for so many seconds of CPU time."""

import sys
import time


def step(value):
    return (value * value + 12345) % 1000003


def loop(rounds):
    value = 1
    for _ in range(rounds):
        value = step(value)
    return value


def caller(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        loop(1_000_000)  # the call


if __name__ == "__main__":
    print("ready", flush=True)
    caller(float(sys.argv[1]))
