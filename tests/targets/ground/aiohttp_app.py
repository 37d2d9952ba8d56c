"""The shop on aiohttp. Its argument is the descriptor of a listening socket."""

import functools
import socket
import sys

import async_shop
from aiohttp import web


async def home(request):
    return web.Response(text="Welcome")


async def products(request):
    return web.json_response({"products": async_shop.list_products()})


async def order(request):
    return web.json_response(await async_shop.find_order(int(request.match_info["id"])))


async def faulty_view(fault, request):
    await fault(int(request.query["ms"]))
    return web.Response(text="done")


async def make_app():
    app = web.Application()
    app.router.add_get("/", home)
    app.router.add_get("/products", products)
    app.router.add_get("/orders/{id}", order)
    for name, fault in async_shop.PLANTED.items():
        app.router.add_get(f"/{name}", functools.partial(faulty_view, fault))
    await async_shop.start()
    return app


web.run_app(make_app(), sock=socket.socket(fileno=int(sys.argv[1])), print=None)
