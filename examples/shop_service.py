"""A shop's web service, with two slow routes for `pybpf requests` to explain.

    python3 examples/shop_service.py [--port PORT]    serves on loopback until it is interrupted
    python3 examples/shop_service.py --browse ROUNDS  sends itself requests, and ends

/products is fast, /orders/ID asks its backend once for each of 60 items, and /quote waits for one
slow answer. The backend stands for a database or another service.
"""

from __future__ import annotations

import argparse
import contextlib
import http.client
import json
import socket
import socketserver
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer, make_server

DELAYS = {"price": 0.001, "shipping": 0.4}


class Backend(socketserver.StreamRequestHandler):
    def handle(self) -> None:
        for line in self.rfile:
            question, number = line.decode().split()
            time.sleep(DELAYS[question])
            self.wfile.write(b"%d\n" % (500 + int(number) * 37 % 1000))


class Shop:
    def __init__(self, backend_port: int) -> None:
        self.backend_address = ("127.0.0.1", backend_port)

    def order_total(self, order: int) -> int:
        total = 0
        with socket.create_connection(self.backend_address) as backend:
            for item in range(order, order + 60):
                total += ask(backend, "price", item)
        return total

    def shipping_quote(self) -> int:
        with socket.create_connection(self.backend_address) as backend:
            return ask(backend, "shipping", 1)

    def route(self, path: str) -> object:
        section, _, number = path.strip("/").partition("/")
        if section == "products":
            return [{"id": id, "title": f"Volume {id}"} for id in range(100)]
        if section == "orders" and number.isdecimal():
            return {"cents": self.order_total(int(number))}
        if section == "quote":
            return {"cents": self.shipping_quote()}
        return None

    def __call__(
        self, environ: dict[str, Any], start_response: Callable[..., object]
    ) -> Iterable[bytes]:
        answer = self.route(environ["PATH_INFO"])
        status = "404 Not Found" if answer is None else "200 OK"
        start_response(status, [("Content-Type", "application/json")])
        return [json.dumps(answer).encode()]


def ask(backend: socket.socket, question: str, number: int) -> int:
    backend.sendall(f"{question} {number}\n".encode())
    return int(backend.recv(64))


class QuietHandler(WSGIRequestHandler):
    def log_message(self, format: str, *arguments: object) -> None:
        pass


def serve_in_background(server: socketserver.BaseServer, name: str) -> None:
    threading.Thread(target=server.serve_forever, name=name, daemon=True).start()


def browse(server: WSGIServer, rounds: int) -> None:
    """Prints how long each request took, as its client saw it."""
    serve_in_background(server, "server")
    for number in range(1, rounds + 1):
        for path in [*["/products"] * 5, f"/orders/{number}", "/quote"]:
            start = time.monotonic()
            connection = http.client.HTTPConnection("127.0.0.1", server.server_port)
            with contextlib.closing(connection):
                connection.request("GET", path)
                connection.getresponse().read()
            print(f"{(time.monotonic() - start) * 1000:4.0f} ms  GET {path}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="A shop's web service, with two slow routes.")
    parser.add_argument("--port", type=int, default=0, help="by default, any free one")
    parser.add_argument("--browse", type=int, metavar="ROUNDS", help="send itself requests")
    options = parser.parse_args()

    backend = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Backend)
    backend.daemon_threads = True
    serve_in_background(backend, "backend")
    shop = Shop(backend.server_address[1])
    server = make_server("127.0.0.1", options.port, shop, handler_class=QuietHandler)
    if options.browse is not None:
        browse(server, options.browse)
        return
    print(f"Serving http://127.0.0.1:{server.server_port}/products", flush=True)
    with contextlib.suppress(KeyboardInterrupt):
        server.serve_forever()


if __name__ == "__main__":
    main()
