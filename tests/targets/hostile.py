"""Ways in which a process can make itself hard to observe. For CPython 3.14."""

import ctypes
import itertools
import mmap
import os
import random
import sys
import threading

sys.setrecursionlimit(20000)


def endless_code():
    """Deep stacks of functions that have long names and are never seen twice."""

    def template(rest):
        return rest[0](rest[1:]) if rest else sum(range(200000))

    for number in itertools.count():
        names = (f"f{number}_{at}" + "x" * 3000 for at in range(300))
        codes = (template.__code__.replace(co_name=n, co_qualname=n, co_filename=n) for n in names)
        template([type(template)(code, globals()) for code in codes])


def endless_stacks():
    def left(depth):
        return random.choice(both)(depth - 1) if depth else sum(range(30000))

    def right(depth):
        return random.choice(both)(depth - 1) if depth else sum(range(30000))

    both = (left, right)
    while True:
        left(4000)


def huge_line_tables():
    def template():
        sum(range(100000))

    table = bytes([0xE8, 2]) * 1_500_000
    for number in itertools.count(1):
        code = template.__code__.replace(co_linetable=table, co_firstlineno=number)
        type(template)(code, globals())()


def huge_lengths():
    def victim():
        while True:
            pass

    code = victim.__code__.replace(co_qualname="q" * 50, co_linetable=bytes(50))
    for part in (code.co_qualname, code.co_linetable):
        ctypes.c_uint64.from_address(id(part) + 16).value = 2**62
    type(victim)(code, globals())()


def shifting_memory():
    """One thread scribbles on the names of the function that another is in, without the GIL."""

    def victim():
        while True:
            pass

    code = victim.__code__.replace(co_qualname="q" * 200)
    threading.Thread(target=type(victim)(code, globals())).start()
    noise, libc = os.open("/dev/urandom", os.O_RDONLY), ctypes.CDLL(None)
    while True:
        libc.read(noise, ctypes.c_void_p(id(code.co_qualname) + 16), 200)
        compile("0", "freed", "eval")


def endless_mappings():
    """Forks without end, and is slow to inspect."""
    libc = ctypes.CDLL(None)
    file = libc.memfd_create(b"code", 0)
    os.ftruncate(file, 4096)
    for _ in range(30000):
        libc.mmap(None, 4096, mmap.PROT_READ | mmap.PROT_EXEC, mmap.MAP_PRIVATE, file, 0)
    while True:
        if not os.fork():
            sum(range(100000))
            os._exit(0)
        os.wait()


print("ready", flush=True)
globals()[sys.argv[1]]()
