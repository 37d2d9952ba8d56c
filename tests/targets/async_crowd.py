"""Tasks in known states, for `pybpf tasks`. The arguments are a scenario and its size.

When they have started it prints "ready", and then a line of JSON: each task's name by its id().
"""

import asyncio
import ctypes
import json
import sys
import threading
import time

kept = []


def start(coroutine, name=None):
    kept.append(asyncio.create_task(coroutine, name=name))
    return kept[-1]


async def announce():
    for _ in range(10):
        await asyncio.sleep(0)
    print("ready", flush=True)
    tasks = {*asyncio.all_tasks(), *kept}
    print(json.dumps({id(task): task.get_name() for task in tasks}), flush=True)


async def nap():
    await asyncio.sleep(3600)


async def join(awaitable):
    await awaitable


async def connection():
    await asyncio.gather(nap(), nap())


async def member_of_group():
    async with asyncio.TaskGroup() as group:
        group.create_task(nap(), name="member")


async def items():
    yield await asyncio.Queue().get()


async def iterate():
    async for _ in items():
        pass


async def shielding():
    await asyncio.shield(start(nap(), "shielded"))


async def family(_):
    for _ in range(3):
        start(connection())
    shared = start(nap(), "shared")
    start(join(shared), "first")
    start(join(shared), "second")
    start(member_of_group(), "group")
    start(iterate(), "reader")
    start(shielding(), "shield")
    start(asyncio.wait([start(nap(), "waited")]), "wait")
    start(asyncio.wait_for(start(nap(), "timed"), 3600), "wait_for")
    start(asyncio.Event().wait(), "event \x1b[31m\n名前")
    await announce()
    await asyncio.Future()


async def brief():
    await asyncio.sleep(0)


async def busy(count):
    """Sleepers, among tasks that come and go as fast as they can."""
    for _ in range(count):
        start(nap())
    await announce()
    while True:
        for burst in (1, 10, 300):
            await asyncio.gather(*(brief() for _ in range(burst)))


async def follow(names, name):
    await asyncio.sleep(0)
    await names[name]


async def cycles(_):
    names = {}
    for name, awaited in ("ab", "bc", "ca", "xy", "yx"):
        names[name] = start(follow(names, awaited), name)
    start(join(names["x"]), "outsider")
    await announce()
    await asyncio.Future()


def spin():
    while True:
        pass


async def descend(depth):
    if depth:
        await start(descend(depth - 1), "link")
    await announce()
    spin()


async def recurse(depth):
    await (recurse(depth - 1) if depth else start(descend(0), "bottom"))


async def circle(_):
    """A running task is in a cycle if its own waiter belongs to its group."""

    async def inner(outer):
        group = asyncio.TaskGroup()
        await group.__aenter__()
        outer.add_done_callback(group._on_task_done)
        if hasattr(asyncio, "future_add_to_awaited_by"):
            asyncio.future_add_to_awaited_by(outer, asyncio.current_task())
        print("ready", flush=True)
        spin()

    asyncio.current_task().set_name("outer")
    await start(inner(asyncio.current_task()), "inner")


def block():
    time.sleep(3600)


async def blocker():
    await announce()
    start(nap(), "unstarted")
    block()


async def yielder():
    while True:
        await asyncio.sleep(0)


async def stalled(_):
    start(yielder(), "yielder")
    await start(blocker(), "blocker")


async def pure(_):
    await asyncio.tasks._PyTask(descend(0))


async def resized(_):
    """A Task that claims to be larger is what another layout looks like from outside."""
    size = ctypes.c_ssize_t.from_address(id(asyncio.Task) + object.__basicsize__ + 16)
    assert size.value == asyncio.Task.__basicsize__
    size.value += 16
    await start(descend(0))


MAKE_CIRCULAR = """
import asyncio, ctypes
loop = asyncio.new_event_loop()
tasks = [loop.create_task(asyncio.sleep(3600)) for _ in range(2)]
node = id(tasks[1]) + asyncio.Task.__basicsize__ - 16
loop.call_soon(loop.stop)
loop.run_forever()
ctypes.c_size_t.from_address(node + 8).value = node
"""


async def circular_list(others):
    """From 3.14 a task ends with its node in a list. In each interpreter one leads to itself."""
    from concurrent import interpreters

    for _ in range(others):
        kept.append(interpreters.create())
        kept[-1].exec(MAKE_CIRCULAR)
    node = id(start(nap())) + asyncio.Task.__basicsize__ - 16
    await asyncio.sleep(0)
    ctypes.c_size_t.from_address(node + 8).value = node
    print("ready\n{}", flush=True)
    block()


async def endless_callbacks(count):
    """Each task's list of callbacks claims to have no end. It is its fourth word."""
    for _ in range(count):
        task = start(nap())
        task.add_done_callback(print)
        task.add_done_callback(print)
    await asyncio.sleep(0)
    for task in kept:
        callbacks = ctypes.c_size_t.from_address(id(task) + object.__basicsize__ + 24).value
        ctypes.c_ssize_t.from_address(callbacks + object.__basicsize__).value = 1 << 30
    print("ready\n{}", flush=True)
    block()


async def threads(count):
    async def own_loop(name):
        task = start(nap(), name)
        barrier.wait()
        await task

    barrier = threading.Barrier(count + 1)
    for index in range(count):
        threading.Thread(target=asyncio.run, args=(own_loop(f"napper {index}"),)).start()
    barrier.wait()
    await announce()
    await asyncio.Future()


if __name__ == "__main__":
    asyncio.run(globals()[sys.argv[1]](int(sys.argv[2]) if sys.argv[2:] else 0))
