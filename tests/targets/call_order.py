"""Spins under a generator, a coroutine, a callback from C and an __init__.

Prints its own idea of the stack above the spinning.
"""

import json
import sys

from burn import spin


class Job:
    def __init__(self, seconds):
        stack = own_stack() if seconds else None; spin(seconds)  # fmt: skip  # noqa: E702
        if stack:
            print(json.dumps(stack))


def own_stack():
    frame, stack = sys._getframe(1), []
    while frame:
        name = getattr(frame.f_code, "co_qualname", frame.f_code.co_name)
        stack.insert(0, f"{name} (call_order.py:{frame.f_lineno})")
        frame = frame.f_back
    return stack


def callback(_):
    # Warm, so that the call is specialised and has its shim frame.
    for seconds in [0] * 200 + [0.3]:
        Job(seconds)


def inner():
    yield sorted([1], key=callback)


def outer():
    yield from inner()


async def awaited():
    for _ in outer():
        pass


async def coroutine():
    await awaited()


try:  # noqa: SIM105
    coroutine().send(None)
except StopIteration:
    pass
