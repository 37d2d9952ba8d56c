"""Plants holders of memory, and says of each what tracemalloc charges it with.

heap_holders.py plant NAME...    fills each, prints "ready", and then the truth as JSON
heap_holders.py grow NAME        keeps adding to one
"""

import array
import asyncio
import collections
import ctypes
import functools
import gc
import json
import logging
import sys
import threading
import time
import tracemalloc
import weakref

SECRET = "hunter" + str(2)


class Session:
    def __init__(self, number):
        self.number = number + 1000
        self.token = f"{SECRET}-{number:040}"
        self.history = [float(number), bytes(200)]


class Slotted:
    __slots__ = ("left", "right")

    def __init__(self, number):
        self.left, self.right = f"{number:0300}", (number + 1000, None)


class Materialised(Session):
    def __init__(self, number):
        super().__init__(number)
        vars(self)["extra"] = bytes(100)


class Text(str):
    pass


class Registry:
    instances = []


class Part:
    pass


class Link:
    def __init__(self, rest):
        self.next = rest


def make_recorder():
    seen = []

    def record(item):
        seen.append(item)

    return record


@functools.lru_cache(maxsize=10**7)
def lookup(number):
    return Session(number)


def with_default(item, memo=[]):  # noqa: B006
    memo.append(item)


def collect():
    gathered = []
    while True:
        gathered.append((yield))


def fail(number):
    payload = bytes(2000)
    raise ValueError(len(payload))


async def never_finishes():
    payload = bytes(2000)
    await loop.create_future()
    return payload


SESSIONS, ERRORS, ARRAYS, BUFFERS, TEXTS, SLOTTED, MATERIALISED = {}, [], [], [], [], [], []
UNIQUE, RECENT, ORDERED = set(), collections.deque(), collections.OrderedDict()
BY_SHARD = {shard: [] for shard in range(8)}
WEAK = weakref.WeakSet()
app = Part()
app.service = Part()
app.service.store = Part()
app.service.store.rows = []
recorder = make_recorder()
collector = collect()
next(collector)
local = threading.local()
local.kept = []
chain = None
loop = asyncio.new_event_loop()
logging.getLogger("shop.orders")


def add_dict(number):
    SESSIONS[f"{SECRET}{number}"] = session = Session(number)
    if number < 100:
        WEAK.add(session)


def add_nested(number):
    BY_SHARD[number % 8].append(bytes(1000))


def add_class(number):
    Registry.instances.append(bytes(1000))


def add_lru_cache(number):
    lookup(number)


def add_closure(number):
    recorder(bytes(1000))


def add_attribute(number):
    app.service.store.rows.append({"id": number + 1000, "body": "x" * (900 + number % 2)})


def add_exception(number):
    try:
        fail(number)
    except ValueError as error:
        ERRORS.append(error)


def add_task(number):
    loop.create_task(never_finishes())
    loop.run_until_complete(asyncio.sleep(0))


def add_handler(number):
    handler = logging.NullHandler()
    handler.buffer = bytes(2000)
    logging.getLogger("shop.orders").addHandler(handler)


def add_ndarray(number):
    whole = __import__("numpy").ones((20, 50))
    ARRAYS.extend([whole[1:], whole.T])


def park():
    payload = bytes(10_000)
    sys.modules["greenlet"].getcurrent().parent.switch()
    return payload


def add_greenlet(number):
    """Only a count that nothing owns keeps it, as when an event loop in C does."""
    parked = __import__("greenlet").greenlet(park)
    parked.switch()
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(parked))


def add_buffer(number):
    BUFFERS.append(bytearray(1000) if number % 2 else array.array("d", range(300)))


def add_text(number):
    text = "aé€😀"[number % 4] * 300
    TEXTS.append(Text(text) if number % 3 else text)


def add_slots(number):
    SLOTTED.append(Slotted(number))


def add_materialised(number):
    MATERIALISED.append(Materialised(number))


def add_set(number):
    UNIQUE.add(7 ** (1000 + number % 10) + number)


def add_deque(number):
    RECENT.appendleft(bytes(300))


def add_ordered(number):
    ORDERED[number + 1000] = bytes(100)


def add_default(number):
    with_default(bytes(1000))


def add_generator(number):
    collector.send(bytes(1000))


def add_local(number):
    local.kept.append(bytes(1000))


def add_chain(number):
    global chain
    for _ in range(10):
        chain = Link(chain)


def main(mode, *names):
    gc.disable()  # It would free the tasks, which only their own futures hold.
    on_stack = []
    adders = {name: globals().get(f"add_{name}") for name in names}
    if "frame" in names:
        adders["frame"] = lambda number: on_stack.append(bytes(1000))
    for add in adders.values():
        add(0)
    if mode == "grow":
        print("ready", flush=True)
        for number in range(1, 10**6):
            add(number)
            time.sleep(0.002)

    truth = {}
    tracemalloc.start()
    for name, add in adders.items():
        before = tracemalloc.get_traced_memory()[0]
        for number in range(1, 2000):
            add(number)
        truth[name] = tracemalloc.get_traced_memory()[0] - before
    tracemalloc.stop()
    counts = collections.Counter(type(each).__name__ for each in gc.get_objects())
    print("ready", json.dumps({"bytes": truth, "counts": counts}), sep="\n", flush=True)
    sys.stdin.read()


main(*sys.argv[1:])
