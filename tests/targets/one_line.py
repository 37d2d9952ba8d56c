"""A function whose time goes on one line. Prints that line's number."""

import sys

from burn import rounds


def hot(n):
    here = sys._getframe().f_lineno
    while n: n -= 1  # fmt: skip  # noqa: E701
    return here + 1


for _ in rounds(0.4):
    line = hot(300000)
print(line)
