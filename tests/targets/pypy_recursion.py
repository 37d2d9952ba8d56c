"""A function that has a loop and calls itself, always to the same depth, and only then `bottom`.

Arguments: seconds of CPU time, and how many calls of `descend` lie above `bottom`.
"""

import sys
import time


def bottom(x):
    for _ in range(200):
        x = (x * x + 7) % 1009
    return x


def descend(x, levels):
    if levels == 1:
        return bottom(x)
    if x % 16 == 0:  # the JIT inlines a call up to here, and goes on in the loop's machine code
        for _ in range(3):
            x += 1
    return descend(x * 5 % 1021, levels - 1) + 1


def drive(seconds, levels):
    end, x = time.process_time() + seconds, 1
    while time.process_time() < end:
        for _ in range(1000):
            x = (x * 1103515245 + 12345) & 0x7FFFFFFF
            descend(x >> 8, levels)


if __name__ == "__main__":
    drive(float(sys.argv[1]), int(sys.argv[2]))
