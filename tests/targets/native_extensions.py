"""Works in numpy, a Cython module and a C++ extension; or, given "block", sleeps under them."""

import sys
import time

import fast
import numpy
import shapes

MATRIX = numpy.random.default_rng(1).random((300, 300))


def nothing():
    pass


def sleep(_):
    print("ready", flush=True)
    time.sleep(1000)


def in_numpy():
    MATRIX @ MATRIX
    numpy.sort(numpy.exp(MATRIX), axis=0)


def in_cpp():
    shapes.relax(bottom)


def in_cython():
    fast.run_series(in_cpp)


def under_numpy():
    numpy.frompyfunc(sleep, 1, 1)(MATRIX)


bottom = under_numpy if sys.argv[1:] == ["block"] else nothing
in_cython()
print("ready", flush=True)
while True:
    in_numpy()
    in_cython()
