"""Stacks that are true although they look torn, and names that are soon gone.

The argument names a function here. Each spends its time in burn.spin().
"""

import _thread
import asyncio
import os
import sys
import threading

from burn import spin


def short_threads():
    """Each thread gets the id of the one before, and ends long before the ring is drained."""

    def resize():
        spin(0.06)

    def upload():
        spin(0.06)

    idents = set()
    for job in (resize, upload) * 6:
        thread = threading.Thread(target=job, name=job.__name__)
        thread.start()
        thread.join()
        idents.add(thread.ident)
    print(len(idents))


def successive_sources():
    """Each <module> has the name, file, first line and bytecode of the one before."""
    for blanks in range(4):
        exec("\n" * blanks + f"def made{blanks}(): spin(0.1)\nmade{blanks}()", {"spin": spin})


def replaced_after_a_while():
    """A function that has run for long is freed, and short-lived ones take its address."""

    def template(seconds):
        spin(seconds)

    def early(function):
        function(1.2)

    def late(function):
        function(0.02)

    addresses = []
    for name, caller in [("old", early), *[(f"new{n}", late) for n in range(40)]]:
        names = dict.fromkeys({"co_name", "co_qualname"} & {*dir(template.__code__)}, name)
        function = type(template)(template.__code__.replace(**names), globals())
        addresses.append(id(function.__code__))
        caller(function)
        del function
    print(addresses.count(addresses[0]))


def after_a_spree():
    """Uses up its budget for new code, and then runs one more function until that has refilled."""

    def call(rest):
        return rest.pop()(rest) if rest else spin(0.004)

    def latecomer():
        spin(2.5)

    def copy(number):
        name = f"{number}{'x' * 4000}"
        code = call.__code__.replace(co_name=name, co_qualname=name, co_filename=name)
        return type(call)(code, globals())

    for turn in range(800):
        call([copy(10 * turn + at) for at in range(10)])
    latecomer()


def unreadable_at_first():
    """For CPython 3.14. The header of its name is nonsense until pybpf has tried to read it."""
    import ctypes

    def latecomer(state, sound):
        spin(0.6)
        state.value = sound
        spin(1.8)

    name = f"latecomer_{len(sys.argv) - 1}"
    code = latecomer.__code__.replace(co_name=name, co_qualname=name)
    state = ctypes.c_uint32.from_address(id(code.co_name) + 32)
    function = type(latecomer)(code, globals())
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])  # Each CPU has a cache of its own.
    sound = state.value
    state.value &= ~0b11100  # the width of a character
    function(state, sound)


class Connection:
    def __init__(self, closed):
        self.closed = closed

    def __del__(self):
        spin(0.3)
        self.closed.set()


def handler(closed):
    connection = Connection(closed)  # noqa: F841


def thread_finalizer():
    closed = threading.Event()
    _thread.start_new_thread(handler, (closed,))
    closed.wait()


def greenlet_finalizer():
    import greenlet

    greenlet.greenlet(handler).switch(threading.Event())


def in_greenlet():
    import greenlet

    def work():
        spin(0.5)

    def starter():
        child = greenlet.greenlet(lambda: (main.switch(child), work()), parent=main)
        sorted([0], key=lambda _: child.switch())

    main = greenlet.getcurrent()
    greenlet.greenlet(starter).switch().switch()


def in_subinterpreter():
    """Stays inside another interpreter: blocked, or with a second argument, running."""
    name = "_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters"
    module = __import__(name)
    wait = "while True: pass" if sys.argv[2:] else "os.read(0, 1)"
    source = f"import os\ndef inside():\n os.write(1, b'ready\\n')\n {wait}\ninside()"
    module.run_string(module.create(), source)


def titled_worker():
    """Forks when told to. The child takes a title of its own."""
    from setproctitle import setproctitle

    print("ready", flush=True)
    sys.stdin.readline()
    if not os.fork():
        setproctitle("worker: idle")
    sys.stdin.readline()


def cancelled():
    async def fetch():
        try:
            await asyncio.sleep(60)
        except asyncio.CancelledError:
            spin(0.5)

    async def view():
        await fetch()

    async def serve():
        await view()

    async def main():
        task = asyncio.ensure_future(serve())
        await asyncio.sleep(0)
        task.cancel()
        await task

    asyncio.run(main())


globals()[sys.argv[1]]()
