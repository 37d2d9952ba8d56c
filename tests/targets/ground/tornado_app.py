"""The shop on Tornado. Its argument is the descriptor of a listening socket."""

import asyncio
import socket
import sys

import async_shop
from tornado.httpserver import HTTPServer
from tornado.web import Application, RequestHandler


class Home(RequestHandler):
    def get(self):
        self.write("Welcome")


class Products(RequestHandler):
    def get(self):
        self.write({"products": async_shop.list_products()})


class Order(RequestHandler):
    async def get(self, id):
        self.write(await async_shop.find_order(int(id)))


class Faulty(RequestHandler):
    def initialize(self, fault):
        self.fault = fault

    async def get(self):
        await self.fault(int(self.get_argument("ms")))


async def main():
    routes = [("/", Home), ("/products", Products), (r"/orders/(\d+)", Order)]
    routes += [(f"/{name}", Faulty, {"fault": fault}) for name, fault in async_shop.PLANTED.items()]
    listener = socket.socket(fileno=int(sys.argv[1]))
    listener.setblocking(False)
    await async_shop.start()
    HTTPServer(Application(routes)).add_socket(listener)
    await asyncio.Event().wait()


asyncio.run(main())
