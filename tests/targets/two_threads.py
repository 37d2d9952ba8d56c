"""Two threads that each spin for the number of seconds given on stdin. Prints their CPU time."""

import threading
import time

from burn import spin


def first():
    go.wait()
    spin(seconds)


def second():
    go.wait()
    spin(seconds)


go = threading.Event()
threads = [threading.Thread(target=work, name=f"the {work.__name__}") for work in (first, second)]
for thread in threads:
    thread.start()
print("ready", flush=True)
seconds = float(input())
before = time.process_time()
go.set()
for thread in threads:
    thread.join()
print(time.process_time() - before, flush=True)
