"""A real web application under gunicorn on loopback, and a load to put on it."""

import contextlib
import http.client
import itertools
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support.paths import TARGETS
from support.targets import wait_until

REQUIREMENTS = ("flask==3.0.3", "gunicorn==23.0.0")
PATHS = ("/", "/api/books", "/search?q=volume+12+of+teh+atlas")


class WebServer:
    """tests/targets/web_app.py, answering. `processes` ends it; `options` are gunicorn's."""

    def __init__(self, processes, python, *options, workers=2):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port = listener.getsockname()[1]
            self.pid = processes.start(
                *(python, "-B", "-m", "gunicorn", "--log-level", "warning", "--preload"),
                *("--workers", workers, "--bind", f"fd://{listener.fileno()}", *options),
                *("--pythonpath", TARGETS, "web_app:app"),
                env=python.environment_with(*REQUIREMENTS),
                pass_fds=[listener.fileno()],
            ).pid
        self.get("/")
        wait_until(lambda: len(self.workers) == workers, "gunicorn's workers")

    @property
    def workers(self):
        children = Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text()
        return [int(pid) for pid in children.split()]

    def get(self, path):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)
        with contextlib.closing(connection):
            connection.request("GET", path)
            response = connection.getresponse()
            assert response.status == 200, path
            return response.read()

    @contextlib.contextmanager
    def under_load(self, clients=4, paths=PATHS):
        """Keeps `clients` requests in flight for the length of the block. None may fail."""
        stop = threading.Event()

        def browse():
            for path in itertools.takewhile(lambda _: not stop.is_set(), itertools.cycle(paths)):
                self.get(path)

        with ThreadPoolExecutor(clients) as pool:
            browsers = [pool.submit(browse) for _ in range(clients)]
            try:
                yield
            finally:
                stop.set()
        for browser in browsers:
            browser.result()
