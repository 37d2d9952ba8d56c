"""Holds still in PyPy's machine code, as specimen.py does in the interpreter.

pypy_specimen.py compiled      in a loop's code, which an inlined function has gone over to
pypy_specimen.py bridged       in a bridge that starts in inlined functions
pypy_specimen.py fallen_back   in the interpreter, called by machine code

It imports no Python module, to keep the list of all code short.
"""

import posix
import sys

import pypyjit


def warm_up(function):
    """Only the last call blocks, and the JIT cannot tell it from the others."""
    null, plenty = posix.open("/dev/null", posix.O_WRONLY), bytes(1 << 20)
    for n, fd in enumerate([null] * 20000 + [1, 1]):
        function(n, lambda fd=fd: posix.write(fd, plenty))


def compiled():
    def looping(_, write):
        for turn in range(4):
            if turn > 1:
                write()

    warm_up(lambda n, write: looping(n, write))


def bridged():
    def inner(n, write):
        return write() if n > 5000 and n % 2 else write() + 1 if n > 10000 else 0

    def outer(n, write):
        return inner(n, write) + 1

    warm_up(lambda n, write: outer(n, write))


def fallen_back():
    def callee(n, write):
        return write() if n >= 20000 else 0

    pypyjit.dont_trace_here(0, False, callee.__code__)
    warm_up(callee)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
