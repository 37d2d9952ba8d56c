"""Calls down a tree of functions, by paths that the data decides, so that the JIT needs bridges.

A function is named after its caller and one more letter, so any stack can be checked by its names.
Arguments: seconds of CPU time, and the depth of the tree.
"""

import random
import sys
import time

BODIES = (
    "return {a}(x >> 1) + 1 if x & {bit} else {b}(x >> 1) + 2",
    "return ({a}(x) if x & {bit} else 0) + {b}(x >> 2)",
    "seen[0] += 1\n    return {a}(x >> 1) if x & {bit} else {b}(x >> 1) * 3",
    "total = 0\n    for i in range(x & 3):\n        total += {a}(x + i)\n    return total + {b}(x)",
)
LEAF = "return (x * x + 7) % 1009 if x & {bit} else (x * 5 + 3) % 1013"


def grow(name, depth, choose):
    body = choose.choice(BODIES) if depth else LEAF
    body = body.format(a=name + "a", b=name + "b", bit=1 << choose.randrange(8))
    below = [grow(name + letter, depth - 1, choose) for letter in "ab"] if depth else []
    return "".join([f"def {name}(x):\n    {body}\n", *below])


def drive(node, seconds):
    end, x = time.process_time() + seconds, 1
    while time.process_time() < end:
        for _ in range(10000):
            x = (x * 1103515245 + 12345) & 0x7FFFFFFF
            node(x >> 8)


if __name__ == "__main__":
    names = {"seen": [0]}
    exec(compile(grow("node_", int(sys.argv[2]), random.Random(7)), "tree.py", "exec"), names)
    print("ready", flush=True)
    drive(names["node_"], float(sys.argv[1]))
