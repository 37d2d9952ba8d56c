"""An inlined function that raises out of its loop. They are named as in pypy_tree.py.

Arguments: seconds of CPU time, and `loop`, `function` or `bridge`: what the JIT inlines it into.
"""

import sys
import time

import pypyjit


def node_aa(x):
    for i in range(5):
        x += i
    raise KeyError


def node_ab(x):
    for _ in range(100):
        x = (x * x + 7) % 1009
    return x


def node_a(x):
    try:
        return node_aa(x)
    except KeyError:
        return node_ab(x)


def node_(x):
    return node_a(x) + 1 if x >= 0 else 0


def drive(seconds, first):
    end = time.process_time() + seconds
    while time.process_time() < end:
        for x in range(first, 1000):
            node_(x)
        first = 0


if __name__ == "__main__":
    if sys.argv[2] == "function":
        pypyjit.dont_trace_here(0, False, node_.__code__)
    drive(float(sys.argv[1]), -10000 if sys.argv[2] == "bridge" else 0)
