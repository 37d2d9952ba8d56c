"""A parent with a blocked thread and two children. Each line on stdin makes it keep 50 MB more."""

import multiprocessing
import os
import sys
import threading
import time

STOCK = threading.Lock()


def reserve():
    with STOCK:
        pass


def spin():
    while True:
        pass


def nap():
    time.sleep(600)


if __name__ == "__main__":
    multiprocessing.get_context("spawn").Process(target=nap).start()
    if not os.fork():
        nap()
    STOCK.acquire()
    threading.Thread(target=reserve, name="buyer").start()
    threading.Thread(target=spin, name="spinner").start()
    print("ready", flush=True)
    kept = [b"x" * 50_000_000 for _ in sys.stdin]
