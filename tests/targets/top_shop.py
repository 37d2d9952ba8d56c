"""A busy call graph with a known shape. Each line on stdin is a function name to move on to."""

import select
import sys
import time


def hot():
    end = time.thread_time() + 0.006
    while time.thread_time() < end: sum(range(200))  # noqa: E701  # fmt: skip


def warm():
    end = time.thread_time() + 0.002
    while time.thread_time() < end:
        sum(range(200))


def recurse(depth):
    return recurse(depth - 1) if depth else warm()


def checkout():
    hot()


def serve():
    checkout()
    recurse(1)


def renamed(name):
    names = {"co_name": name, "co_qualname": name, "co_filename": f"{name}.py"}
    code = hot.__code__.replace(**{k: v for k, v in names.items() if hasattr(hot.__code__, k)})
    return type(hot)(code, globals())


print("ready", flush=True)
work = serve
while True:
    work()
    if select.select([sys.stdin], [], [], 0)[0]:
        work = renamed(sys.stdin.buffer.readline().rstrip(b"\n").decode() or sys.exit())
