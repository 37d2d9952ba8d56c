"""Spends its time in native code, in the way that argv[1] names, for argv[2] seconds of CPU."""

import ctypes
import os
import sys
import time
import zlib

libc = ctypes.CDLL("libc.so.6")
NUMBERS = (ctypes.c_int * 8)()
DATA = bytes(b % 4 for b in os.urandom(1 << 16))  # slow to deflate, and too small to fault in anew


@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
def compare(left, right):
    total = 0
    for number in range(1000000):  # so long that the way to it hardly counts
        total += number
    return 0


def sort():
    libc.qsort(NUMBERS, 8, ctypes.sizeof(ctypes.c_int), compare)


def compress():
    zlib.compress(DATA)


def loop():
    total = 0
    for number in range(1000000):
        total += number & 7


def inner(count):
    return sum(map(abs, range(count)))


def outer():
    for _ in range(1000):
        list(map(inner, (100, 200)))


def rare():
    """A compiler that has seen a profile moves such opcodes out of the eval loop."""
    number = Number()
    for _ in range(100000):
        number @= number
        number **= number


class Number:
    def __imatmul__(self, other):
        return self

    __ipow__ = __imatmul__


def zeroes():
    with open("/dev/zero", "rb", buffering=0) as source:
        for _ in range(100):
            source.read(1 << 20)


def main():
    work = globals()[sys.argv[1]]
    work()
    print("ready", flush=True)
    end = time.process_time() + float(sys.argv[2])
    while time.process_time() < end:
        work()


main()
