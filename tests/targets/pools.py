"""Python that has native threads work for it. It prints the CPU time of the process."""

import ctypes
import os
import sys
import threading
import time


def repeat(call, seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        call()


def together(*functions):
    threads = [threading.Thread(target=function) for function in functions]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def library(name):
    return ctypes.CDLL(os.path.join(sys.argv[2], f"lib{name}.so"))


def in_turn():
    """Calls that are over long before the ring is drained."""
    left = library("left")

    def short():
        left.work_and_join(5)

    def long():
        left.work_and_join(15)

    for _ in range(25):
        short()
        long()


def two_libraries():
    left, right = library("left"), library("right")

    def for_left():
        left.work_and_join(300)

    def for_right():
        right.work_and_join(300)

    together(for_left, for_right)


def one_library():
    left, both = library("left"), threading.Barrier(2)

    def first():
        both.wait()
        left.work_and_join(300)

    def second():
        both.wait()
        left.work_and_join(300)

    together(first, second)


def for_nobody():
    library("left").work_alone(400)
    while len(os.listdir("/proc/self/task")) > 1:
        time.sleep(0.02)


def numpy_product():
    import numpy

    matrix = numpy.random.rand(900, 900)

    def product():
        return matrix @ matrix

    return product


def polars_sort():
    import numpy
    import polars

    frame = polars.DataFrame({"key": numpy.random.rand(1_000_000)})

    def sort():
        return frame.sort("key")

    return sort


def sklearn_kmeans():
    import numpy
    from sklearn.cluster import KMeans

    points = numpy.random.rand(100_000, 16)

    def fit():
        return KMeans(32, init=points[:32], n_init=1, max_iter=40, tol=0).fit(points)

    return fit


def on_request(*makers):
    """Prepares, and then works once a line has come on stdin."""
    calls = [globals()[maker]() for maker in makers]
    for call in calls:
        call()
    print("ready", flush=True)
    sys.stdin.readline()
    start = time.process_time()
    together(*(lambda call=call: repeat(call, 3) for call in calls))
    print(time.process_time() - start, flush=True)
    sys.stdin.readline()


if sys.argv[1] == "on_request":
    on_request(*sys.argv[2:])
else:
    globals()[sys.argv[1]]()
    print(time.process_time())
