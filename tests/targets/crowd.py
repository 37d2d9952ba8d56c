"""Beside N sleeping threads or processes, spins for the seconds given on stdin. Prints how long."""

import os
import sys
import threading
import time

from burn import spin


def member():
    os.read(go, 1)
    spin(0.004)
    os._exit(0)


def busy(seconds):
    before = time.thread_time()
    spin(seconds)
    print(time.thread_time() - before, flush=True)


go, release = os.pipe()
threading.stack_size(256 << 10)
for _ in range(int(sys.argv[2])):
    if sys.argv[1] == "threads":
        threading.Thread(target=threading.Event().wait, daemon=True).start()
    elif not os.fork():
        member()
print("ready", flush=True)
busy(float(input()))
if sys.argv[1] == "processes":
    os.write(release, bytes(int(sys.argv[2])))
    for _ in range(int(sys.argv[2])):
        os.wait()
