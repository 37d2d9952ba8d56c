"""Holds still with one of everything that pybpf reads, for the fuzzers' seeds to be taken from.

specimen.py values        threads, a deep stack, odd names, and locals of every type
specimen.py deep          frames and a line table that take more than one read
specimen.py greenlets     parked greenlets
specimen.py WAY,...       a running task, which others wait for in these ways
"""

import os
import sys
import threading


def hold(news=b""):
    # One call both says so and blocks: the pipe fills, and its reader takes only the start.
    os.write(1, news + bytes(1 << 20))


class Name(str):
    pass


class Slotted:
    __slots__ = ("member",)


def with_values(number, *rest, keyword=2.5, **others):
    scalars = (None, True, -7, 1 << 100, 1e300, float("nan"), 1j, Slotted(), Name("sub"))
    texts = ["é\n'", "日本\udc80", "🐍" * 300, b"\xff\"'\0", b"x" * 300]
    nested = {"set": {1, 2}, (1,): frozenset("a"), 3: [[[[[]]]], (), {}, set()]}
    nested["self"] = nested
    many = list(range(40))

    def closure():
        return number

    hold()
    return scalars, texts, nested, many, closure


def renamed(function, **changes):
    function.__code__ = function.__code__.replace(**changes)
    return function


def descend(depth, then):
    return descend(depth - 1, then) if depth else then()


def values():
    def generator():
        yield with_values(1, 2, other=3)

    def wide():
        return sorted([0], key=lambda _: next(generator()))

    renamed(wide, co_name="函数", co_filename=Name("/srv/🐍/\udcff.py"))
    sys.path[:] = ["/srv", "", "/opt/é"]
    thread = threading.Thread(target=descend, args=(3, wide), name="wörker")
    thread.start()
    thread.join()


def deep():
    """Fills more than a chunk of the data stack, with a line table too long to copy at once."""
    scope = {"hold": hold}
    names = ", ".join(f"v{n}" for n in range(700))
    body = f"def big(n):\n if n: return big(n - 1)\n hold()\n {names} = n\n" + " n += 1\n" * 600
    exec(body, scope)
    scope["big"](3)


def greenlets():
    """Tells where their C++ objects are, so that the rest of the heap can be left out."""
    import ctypes

    import greenlet

    main = greenlet.getcurrent()
    parked = [greenlet.greenlet(lambda: descend(2, main.switch)) for _ in range(2)]
    parked[0].name = "élan"
    for one in parked:
        one.switch()
    members = [id(one) + object.__basicsize__ + 16 for one in (main, *parked)]
    greenlet.greenlet(hold).switch(b"".join(ctypes.string_at(at, 8) for at in members))


def tasks(way):
    import asyncio
    import types

    @types.coroutine
    def delegate(awaitable):
        return (yield from awaitable)

    async def leaf():
        await asyncio.sleep(0.001)
        hold()

    async def group(task):
        async with asyncio.TaskGroup() as members:
            members.create_task(task)

    async def stream(task):
        yield await asyncio.ensure_future(task)

    async def iterate(task):
        async for _ in stream(task):
            pass

    async def shared(task):
        task = asyncio.ensure_future(task)
        await asyncio.gather(*(asyncio.wait_for(asyncio.shield(task), 600) for _ in range(2)))

    ways = {
        "await": lambda task: delegate(asyncio.create_task(task, name="naïve").__await__()),
        "gather": lambda task: asyncio.gather(task, asyncio.sleep(600)),
        "wait": lambda task: asyncio.wait([asyncio.ensure_future(task)]),
        "group": group if sys.version_info >= (3, 11) else shared,
        "shared": shared,
        "iterate": iterate,
    }

    async def wait(names):
        await ways[names[0]](wait(names[1:]) if names[1:] else leaf())

    asyncio.run(wait(way.split(",")))


if __name__ == "__main__":
    scenarios = {"values": values, "deep": deep, "greenlets": greenlets}
    scenarios.get(sys.argv[1], lambda: tasks(sys.argv[1]))()
