"""Two kinds of request, three of one to one of the other, that spawn the same brief worker.

The worker burns in a function that tells which kind it works for, so that every sample shows what
its parent should be. Prints the CPU time that each kind got.
"""

import asyncio
import json
import random
import sys
import time

spent = {"search": 0.0, "checkout": 0.0}


def burn(kind):
    start = time.thread_time()
    end = start + 0.0002 + 0.0008 * random.random()
    while (now := time.thread_time()) < end:
        for _ in range(100):
            pass
    spent[kind] += now - start


def for_search():
    burn("search")


def for_checkout():
    burn("checkout")


async def worker(job):
    job()


async def gathering(job):
    await asyncio.gather(worker(job))


async def awaiting(job):
    await asyncio.create_task(worker(job))


async def grouping(job):
    async with asyncio.TaskGroup() as group:
        group.create_task(worker(job))


async def search(spawn):
    await spawn(for_search)


async def checkout(spawn):
    await spawn(for_checkout)


async def serve(seconds):
    while sum(spent.values()) < seconds:
        requests = [
            kind(spawn)
            for kind in (search, search, search, checkout)
            for spawn in (gathering, awaiting, grouping)
        ]
        random.shuffle(requests)
        await asyncio.gather(*requests)


random.seed(1)
asyncio.run(serve(float(sys.argv[1])))
print(json.dumps(spent))
