"""Spins at the bottom of a recursion of the given depth."""

import sys

from burn import spin


def descend(left):
    return descend(left - 1) if left > 1 else spin(0.5)


sys.setrecursionlimit(20000)
descend(int(sys.argv[1]))
