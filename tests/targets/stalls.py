"""Stalls an event loop, once a line comes on stdin, and prints what it measured as JSON.

Usage: stalls.py asyncio|uvloop SCENARIO
"""

import asyncio
import json
import selectors
import socket
import sys
import time

MEASURED = []


def sleeper():
    time.sleep(0.15)


def cruncher():
    end = time.thread_time() + 0.1
    while time.thread_time() < end:
        pass


def nested_poller():
    """A synchronous client with a selector of its own, as some database drivers have."""
    near, far = socket.socketpair()
    with near, far, selectors.EpollSelector() as selector:
        selector.register(near, selectors.EVENT_READ)
        for _ in range(5):
            selector.select(0.03)


async def stall(function):
    await asyncio.sleep(0.03)
    start = time.monotonic_ns()
    function()
    length = time.monotonic_ns() - start
    task = asyncio.current_task().get_name()
    MEASURED.append({"function": function.__name__, "start": start, "length": length, "task": task})
    await asyncio.sleep(0.03)


async def chatter():
    """Keeps the loop from ever sleeping in its poll."""
    while True:
        await asyncio.sleep(0)


async def stalled():
    await asyncio.create_task(stall(sleeper), name="checkout")
    await asyncio.create_task(stall(cruncher))
    await asyncio.create_task(stall(nested_poller), name="query")
    busy = asyncio.create_task(chatter())
    await asyncio.create_task(stall(sleeper), name="under-load")
    await asyncio.create_task(stall(cruncher), name="report")
    busy.cancel()


async def idle():
    for _ in range(4):
        await asyncio.sleep(0.1)


def slow(end):
    while time.monotonic() < end:
        pass


def brief(end):
    while time.monotonic() < end:
        pass


def slow_then_brief():
    slow(time.monotonic() + 2)
    brief(time.monotonic() + 1)


async def long():
    await stall(slow_then_brief)


async def stuck():
    await asyncio.sleep(0.03)
    print("stuck", flush=True)
    time.sleep(3600)


async def poll_forever():
    await asyncio.sleep(3600)


async def wait_for_lock(lock):
    await lock.acquire()


async def suspended():
    lock = asyncio.Lock()
    await lock.acquire()
    tasks = [asyncio.create_task(poll_forever()) for _ in range(3)]
    tasks.append(asyncio.create_task(wait_for_lock(lock)))
    await asyncio.sleep(0)
    print("suspended", flush=True)
    await asyncio.wait(tasks)


if sys.argv[1] == "uvloop":
    from uvloop import run
else:
    from asyncio import run

print("ready", flush=True)
sys.stdin.readline()
run(globals()[sys.argv[2]]())
if sys.argv[2] == "idle":
    cruncher()  # between two loops, and so no stall of either
    run(idle())
    run(stall(sleeper))
print(json.dumps(MEASURED), flush=True)
sys.stdin.readline()
