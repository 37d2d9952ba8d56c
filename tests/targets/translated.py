"""For Nuitka to compile. Each call to wait() is on a line whose number it is given."""

import json
import time


def wait(line):
    end = time.thread_time() + 0.15
    while time.thread_time() < end:
        sum(range(20000))
    print(line)


def twice():
    wait(15)
    wait(16)


def produce():
    yield
    wait(21)


twice()
list(produce())
json.loads("{}", object_hook=lambda _: wait(26))
