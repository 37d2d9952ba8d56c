"""spinner.py inside a task, as in a server: under a gather, a request and the root task.

    async_spinner.py BOARD DEPTH

The waiters have 10 coroutine frames between them, and 100 other tasks are asleep.
"""

import asyncio
import mmap
import sys

import spinner

MIDDLEWARE = 8
SLEEPERS = 100


async def worker(board: memoryview, depth: int) -> None:
    await asyncio.sleep(0)
    spinner.descend(board, depth)


def application() -> dict[str, object]:
    """Distinct functions, as in a real one: the walker takes a short cut through recursion."""
    scope: dict[str, object] = {"asyncio": asyncio, "worker": worker}
    source = "".join(f"async def m{n}(*a):\n    await m{n + 1}(*a)\n" for n in range(MIDDLEWARE))
    source += f"async def m{MIDDLEWARE}(*a):\n    await asyncio.gather(worker(*a))\n"
    exec(compile(source, "middleware.py", "exec"), scope)
    return scope


async def serve(board: memoryview, depth: int) -> None:
    sleepers = [asyncio.create_task(asyncio.sleep(3600)) for _ in range(SLEEPERS)]
    request = application()["m0"]
    assert sleepers and callable(request)
    await asyncio.create_task(request(board, depth), name="request")


if __name__ == "__main__":
    with open(sys.argv[1], "r+b") as file:
        asyncio.run(serve(memoryview(mmap.mmap(file.fileno(), 0)).cast("Q"), int(sys.argv[2])))
