"""Three functions split the CPU 60/30/10. Prints what each took, by the thread's clock."""

import json
import random
import sys
import time


def large(n):
    for _ in range(6 * n):
        pass


def medium(n):
    for _ in range(3 * n):
        pass


def small(n):
    for _ in range(n):
        pass


spent = {"large": 0.0, "medium": 0.0, "small": 0.0}
while sum(spent.values()) < float(sys.argv[1]):
    n = random.randrange(10000, 30000)
    for function in (large, medium, small):
        before = time.thread_time()
        function(n)
        spent[function.__name__] += time.thread_time() - before
print(json.dumps(spent))
