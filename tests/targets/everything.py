"""Gives every command something to see, in turns, inside an asyncio task, until it is killed."""

import asyncio
import ctypes
import gc
import os
import signal
import sys
import threading
import time
import zlib

DEPTH = int(sys.argv[1])
DATA = os.urandom(1 << 15)
libc = ctypes.CDLL("libc.so.6")


def spin():
    end = time.thread_time() + 0.04
    while time.thread_time() < end: sum(range(1000))  # noqa: E701  # fmt: skip


class Source:
    def produce(self):
        yield spin()


def descend(depth):
    return descend(depth - 1) if depth > 1 else list(Source().produce())


def nap():
    time.sleep(0.04)


def compress():
    end = time.thread_time() + 0.04
    while time.thread_time() < end:
        zlib.compress(DATA)


@ctypes.CFUNCTYPE(None, ctypes.c_int)
def handler(number):
    compress()


def interrupt():
    getattr(libc, "raise")(signal.SIGUSR1)


def sweep():
    for _ in range(77):
        cycle = []
        cycle.append(cycle)
    del cycle
    gc.collect()


async def child():
    while True:
        descend(DEPTH)
        nap()
        interrupt()
        sweep()
        await asyncio.sleep(0.001)


async def idler():
    await asyncio.sleep(3600)


async def parent():
    idle = asyncio.create_task(idler(), name="idle")
    await asyncio.sleep(0)
    print("ready", flush=True)
    await asyncio.gather(asyncio.create_task(child(), name="busy"), idle)


def contend():
    while True:
        time.sleep(0.01)


def blocked():
    threading.Event().wait()


libc.signal(signal.SIGUSR1, handler)
sys.setswitchinterval(0.03)
for function in (contend, blocked):
    threading.Thread(target=function, name=function.__name__, daemon=True).start()
gc.disable()
gc.collect()
gc.freeze()
BALLAST = [[] for _ in range(20000)]
asyncio.run(parent())
