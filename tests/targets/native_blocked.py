"""Blocks under hot functions that recurse through C, after it has said so."""

import operator
import os
import sys
import time

TURNS = 6000


def nothing(depth):
    pass


def block(depth):
    os.write(1, b"ready\n")
    time.sleep(1000)


def recurse(depth):
    """The call is the same one on every turn, so the last turn is still compiled code."""
    last = recurse if depth else bottom
    for action in [nothing] * TURNS + [last]:
        operator.call(action, depth - 1)


for bottom in (nothing, nothing, block):  # noqa: B007
    recurse(int(sys.argv[1]))
