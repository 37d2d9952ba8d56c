"""Three functions split the CPU 60/30/10. Prints what each took, by the thread's clock."""

import json
import random
import sys
import time


def large(n, value=1):
    for _ in range(6 * n):
        value = (value * value + 1) % 1000003


def medium(n, value=1):
    for _ in range(3 * n):
        value = (value * value + 1) % 1000003


def small(n, value=1):
    for _ in range(n):
        value = (value * value + 1) % 1000003


spent = {"large": 0.0, "medium": 0.0, "small": 0.0}
while sum(spent.values()) < float(sys.argv[1]):
    n = random.randrange(20000, 60000)
    for function in (large, medium, small):
        before = time.thread_time()
        function(n)
        spent[function.__name__] += time.thread_time() - before
print(json.dumps(spent))
