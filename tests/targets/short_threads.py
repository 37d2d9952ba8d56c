"""Threads that each live far less than a sampling period. Prints their CPU time."""

import threading
import time


def work():
    before = time.thread_time()
    for _ in range(30000):
        pass
    spent.append(time.thread_time() - before)


spent = []
while sum(spent) < 2:
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
print(sum(spent))
