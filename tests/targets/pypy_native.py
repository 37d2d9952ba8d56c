"""Takes turns in zlib, and in a callback from qsort(3), for so many seconds of CPU time."""

import ctypes
import os
import sys
import time
import zlib

DATA = os.urandom(100_000)


def squeeze():
    zlib.compress(DATA)


def spin(value=1):
    for _ in range(20_000):
        value = (value * value + 1) % 1000003


@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
def compare(a, b):
    spin()
    return 1


def sort():
    ctypes.CDLL(None).qsort((ctypes.c_int * 16)(), 16, 4, compare)


def main():
    end = time.process_time() + float(sys.argv[1])
    while time.process_time() < end:
        squeeze()
        sort()


main()
