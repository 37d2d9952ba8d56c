"""Splits SECONDS of CPU evenly between two functions; `second` takes FACTOR times its half."""

import sys
import time


def first(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(500))


def second(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(500))


def main(seconds, factor=1.0):
    # Turns that are long against a sampling period, and not a multiple of it.
    for _ in range(10):
        first(seconds / 20)
        second(seconds / 20 * factor)


main(*map(float, sys.argv[1:]))
