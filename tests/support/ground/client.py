"""The shop's customers, whose own clock is the truth about each request."""

import contextlib
import http.client
import itertools
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Request:
    name: str  # the method and the route's template, or the job's name
    path: str
    start_ns: int  # on CLOCK_MONOTONIC
    duration_ns: int
    body: bytes = field(repr=False)

    @property
    def end_ns(self):
        return self.start_ns + self.duration_ns

    @property
    def fault(self):
        """The name of the fault that it asked for, or None."""
        route, _, ms = self.path.partition("?ms=")
        return route[1:] if ms else None


def fast_paths():
    for number in itertools.count():
        yield from ("/", f"/orders/{number % 1000 + 1}", "/products")


class Client:
    """`order_route` is how the server spells /orders/ID, or None if it runs jobs."""

    def __init__(self, port, order_route):
        self.port = port
        self.order_route = order_route

    def name_of(self, path):
        route = path.partition("?")[0]
        if self.order_route is None:
            return "jobs." + (route.split("/")[1] or "home")
        return "GET " + re.sub(r"/orders/\d+", self.order_route, route)

    def get(self, path):
        """Sends one request on a connection of its own. It must succeed."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        with contextlib.closing(connection):
            connection.connect()
            start_ns = time.monotonic_ns()
            connection.request("GET", path)
            response = connection.getresponse()
            body = response.read()
            duration_ns = time.monotonic_ns() - start_ns
        assert response.status == 200, (path, response.status, body)
        return Request(self.name_of(path), path, start_ns, duration_ns, body)

    def fault(self, name, ms=400):
        return self.get(f"/{name}?ms={ms}")

    def load(self, count, slow=(), ms=400, clients=4, paths=None):
        """Sends `count` fast requests, `clients` at a time, and returns all in order of start.

        The faults named in `slow` are spread evenly among them. They go one at a time, so that
        none waits for another in the server's queue.
        """
        fast = itertools.islice(itertools.cycle(paths) if paths else fast_paths(), count)

        def fault_after(request, name):
            request.result()
            return self.fault(name, ms)

        with ThreadPoolExecutor(clients) as fast_lane, ThreadPoolExecutor(1) as slow_lane:
            sent = [fast_lane.submit(self.get, path) for path in fast]
            sent += [
                slow_lane.submit(fault_after, sent[index * count // len(slow)], name)
                for index, name in enumerate(slow)
            ]
        return sorted((request.result() for request in sent), key=lambda done: done.start_ns)

    @contextlib.contextmanager
    def under_load(self, clients=4, paths=None):
        """Keeps `clients` requests in flight during the block. Yields the list of those done."""
        stop = threading.Event()
        done = []

        def browse():
            for path in itertools.cycle(paths) if paths else fast_paths():
                if stop.is_set():
                    return
                done.append(self.get(path))

        with ThreadPoolExecutor(clients) as pool:
            browsers = [pool.submit(browse) for _ in range(clients)]
            try:
                yield done
            finally:
                stop.set()
        for browser in browsers:
            browser.result()
