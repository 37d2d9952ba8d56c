"""Blocks N threads in several ways and depths. Prints their stacks for each line on stdin."""

import json
import os
import queue
import select
import sys
import threading
import time

NEVER_READ = os.pipe()[0]
HELD = threading.Lock()
HELD.acquire()


def in_generator():
    yield time.sleep(1000)


async def in_coroutine():
    os.read(NEVER_READ, 1)


class InConstructor:
    def __init__(self):
        queue.Queue().get()


WAYS = [
    lambda: time.sleep(1000),
    lambda: HELD.acquire(),
    lambda: threading.Event().wait(),
    lambda: select.select([NEVER_READ], [], []),
    lambda: next(in_generator()),
    lambda: in_coroutine().send(None),
    lambda: sorted([1], key=lambda _: InConstructor()),
]


def descend(depth, way):
    if depth:
        return descend(depth - 1, way)
    return way()


def stack_of(frame):
    while frame:
        yield [frame.f_code.co_name, frame.f_code.co_filename, frame.f_lineno]
        frame = frame.f_back


def truth():
    frames = sys._current_frames()
    return [
        {"name": t.name, "id": t.ident, "tid": t.native_id, "stack": [*stack_of(frames[t.ident])]}
        for t in threads
    ]


def asleep(thread):
    with open(f"/proc/self/task/{thread.native_id}/stat") as stat:
        return stat.read().rsplit(") ")[-1][0] == "S"


threading.stack_size(256 * 1024)
threads = [
    threading.Thread(target=descend, args=(n % 60, WAYS[n % len(WAYS)]), name=f"wörker-{n}")
    for n in range(int(sys.argv[1]))
]
for thread in threads:
    thread.start()

before = None
while before != (before := truth()) or not all(map(asleep, threads)):
    time.sleep(0.05)
print("ready", flush=True)
for _ in sys.stdin:
    print(json.dumps(truth()), flush=True)
