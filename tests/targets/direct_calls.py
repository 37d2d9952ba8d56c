"""Threads that call an application with no server, each for a path of its own.

direct_calls.py wsgi | asgi SECONDS
"""

import asyncio
import sys
import threading
import time


def compute():
    for _ in range(50):
        sum(range(2000))


def first():
    compute()


def second():
    compute()


def third():
    compute()


VIEWS = {f"/{view.__name__}": view for view in (first, second, third)}

if sys.argv[1] == "wsgi":

    def application(environ, start_response):
        VIEWS[environ["PATH_INFO"]]()

    def call(path):
        application({"REQUEST_METHOD": "GET", "PATH_INFO": path}, None)

else:

    async def application(scope, receive, send):
        if scope["path"] == "/third":
            # With no GIL the thread could be done before the task had begun to await it.
            awaiting = threading.Event()
            asyncio.get_running_loop().call_soon(awaiting.set)
            await asyncio.to_thread(lambda: awaiting.wait() and third())
        else:
            VIEWS[scope["path"]]()

    def call(path):
        asyncio.run(application({"method": "GET", "path": path}, None, None))


def repeat(path):
    end = time.monotonic() + float(sys.argv[2])
    while time.monotonic() < end:
        call(path)


call("/third")
print("ready", flush=True)
sys.stdin.readline()
threads = [threading.Thread(target=repeat, args=(path,)) for path in VIEWS]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
