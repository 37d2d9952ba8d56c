"""Puts its arguments in its title, as Celery does, and then works in itself and in a child.

It leaves `threading` out, so only the kernel has a name for its threads.
"""

import _thread
import os
import sys
import time

import setproctitle


def work(held):
    while True:
        sum(range(100_000))
        time.sleep(0.005)


setproctitle.setproctitle(" ".join(sys.argv[1:]))
if os.fork():
    _thread.start_new_thread(work, (sys.argv[1],))
    print("ready", flush=True)
work(sys.argv[1])
