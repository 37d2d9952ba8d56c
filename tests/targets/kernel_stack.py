"""Spins for SECONDS of CPU under DEPTH frames of recursion, and a generator that C code drives."""

import sys
import time


def spin(seconds):
    print("ready", flush=True)
    end = time.process_time() + seconds
    while time.process_time() < end: sum(range(1000))  # noqa: E701  # fmt: skip


class Source:
    def produce(self):
        yield spin(float(sys.argv[2]))


def descend(depth):
    return descend(depth - 1) if depth > 1 else list(Source().produce())


descend(int(sys.argv[1]))
