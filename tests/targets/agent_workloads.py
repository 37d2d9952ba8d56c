"""Does what each line on stdin names, and answers with the seconds of it, by its own clocks."""

import asyncio
import gc
import os
import sys
import threading
import time
import zlib

gc.disable()
HEAP = [[] for _ in range(400_000)]


def burn(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(2000))


def compress():
    data, began = os.urandom(1 << 20), time.thread_time()
    while time.thread_time() < began + 0.3:
        zlib.compress(data)
    return time.thread_time() - began


def nap():
    began = time.monotonic()
    time.sleep(0.7)
    return time.monotonic() - began


def collect():
    began = time.thread_time()
    while time.thread_time() < began + 0.5:
        gc.collect()
    return time.thread_time() - began


def contend():
    """The time in which two threads, that each need a second of CPU, were not running."""
    waits = []

    def compete():
        began = time.monotonic()
        burn(1)
        waits.append(time.monotonic() - began - time.thread_time())

    threads = [threading.Thread(target=compete) for _ in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return sum(waits)


def stall():
    async def hog():
        await asyncio.sleep(0.3)
        began = time.monotonic()
        burn(0.3)
        took = time.monotonic() - began
        await asyncio.sleep(0.05)
        return took

    async def request():
        return await asyncio.create_task(hog(), name="hog")

    return asyncio.run(request())


print("ready", flush=True)
for line in sys.stdin:
    print(globals()[line.strip()](), flush=True)
