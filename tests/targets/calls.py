"""Calls for --function. Each line of input names a function of this module to run."""

import asyncio
import sys
import threading
import time

KEPT = []


class Worker:
    def handle(self, seconds, fails=False, depth=0):
        if depth:
            return self.handle(seconds, depth=depth - 1)
        time.sleep(seconds)
        if fails:
            raise ValueError(seconds)
        return None


async def fetch(seconds):
    await asyncio.sleep(seconds)


def tiny():
    pass


def mixed():
    """Forty calls, of which one is slow. A traceback keeps the frames of those that fail."""
    for number in range(40):
        try:
            Worker().handle(0.5 if number == 20 else 0.001, number % 5 == 1, number % 5 // 4)
        except ValueError as error:
            KEPT.append(error)
            time.sleep(0.03)


def coroutines():
    """Five that are tasks of their own, and five that are awaited."""

    async def main():
        await asyncio.gather(*(fetch(0.02) for _ in range(5)))
        for number in range(5):
            await fetch(0.5 if number == 3 else 0.02)

    asyncio.run(main())


def stuck():
    threading.Thread(target=Worker().handle, args=(1000,), daemon=True).start()
    time.sleep(0.5)


def often():
    for _ in range(200_000):
        tiny()


print("ready", flush=True)
for line in sys.stdin:
    globals()[line.strip()]()
    print("done", flush=True)
