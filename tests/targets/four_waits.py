"""Four threads: asleep, waiting on a lock, starved of the GIL, and holding it inside C."""

import sys
import threading
import time


def asleep():
    time.sleep(3600)


def locked_out(lock):
    lock.acquire()


def starved():
    while True:
        time.sleep(1e-5)


def holder(size):
    while True:
        sum(range(size))


def size_that_takes(seconds):
    start = time.thread_time()
    sum(range(1_000_000))
    return int(1_000_000 * seconds / (time.thread_time() - start))


def main():
    lock = threading.Lock()
    lock.acquire()
    work = [(asleep,), (locked_out, lock), (starved,), (holder, size_that_takes(0.06))]
    for function, *arguments in work:
        threading.Thread(target=function, args=arguments, name=function.__name__).start()
    print("ready", flush=True)
    sys.stdin.read()


main()
