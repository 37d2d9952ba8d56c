"""One small service, under FastAPI and uvicorn or under gevent, on a socket that it inherits.

async_apps.py asyncio|uvloop|gevent FD
"""

import socket
import sys


def crunch():
    return sum([number * number for number in range(40_000)])


def serve_fastapi(loop, listener):
    import asyncio

    import uvicorn
    from fastapi import FastAPI

    app = FastAPI()

    async def price():
        await asyncio.sleep(0)
        return crunch()

    @app.get("/quote")
    async def quote():
        return await asyncio.gather(price(), price())

    @app.get("/order")
    async def order():
        async with asyncio.TaskGroup() as group:
            task = group.create_task(price(), name="pricing")
        return task.result()

    uvicorn.Server(uvicorn.Config(app, loop=loop, log_level="warning")).run([listener])


def serve_gevent(listener):
    import gevent
    import gevent.pywsgi
    import gevent.socket

    def quote():
        gevent.sleep(0)
        return crunch()

    def order():
        gevent.sleep(0.001)
        return crunch()

    def janitor():
        gevent.sleep(3600)

    def app(environ, start_response):
        start_response("200 OK", [])
        return [b"%d" % {"/quote": quote, "/order": order}[environ["PATH_INFO"]]()]

    gevent.spawn(janitor).name = "janitor"
    listener = gevent.socket.socket(fileno=listener.detach())
    gevent.pywsgi.WSGIServer(listener, app, log=None).serve_forever()


if __name__ == "__main__":
    inherited = socket.socket(fileno=int(sys.argv[2]))
    if sys.argv[1] == "gevent":
        serve_gevent(inherited)
    else:
        serve_fastapi(sys.argv[1], inherited)
