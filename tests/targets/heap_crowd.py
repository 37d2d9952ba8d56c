"""Holds COUNT objects, and answers commands on stdin: heap_crowd.py COUNT [shuffled]"""

import random
import sys
import time


class Order:
    def __init__(self, number):
        self.customer = f"customer-{number}"
        self.total = number / 2
        self.lines = [number + 1000]


def work(seconds):
    """How many rounds of ordinary work a second allows."""
    rounds, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds:
        sorted({str(number): [number] for number in range(1000)})
        rounds += 1
    return rounds / elapsed


def asizeof():
    from pympler.asizeof import asizeof

    start = time.process_time()
    asizeof(ORDERS)
    return time.process_time() - start


ORDERS = [Order(number) for number in range(int(sys.argv[1]) // 5)]
if "shuffled" in sys.argv:
    random.shuffle(ORDERS)
print("ready", flush=True)
for line in sys.stdin:
    print(eval(line), flush=True)
