"""The proving ground: one shop with planted faults, on real servers, databases and queues.

    @on_servers("gunicorn-gthread", "uvicorn")      # every server, if none is named
    def test_a_slow_query(server):
        ...                                         # observe server.pid, or server.workers
        slow = server.fault("slow_query", ms=400)   # a Request: name, start_ns, duration_ns
        requests = server.load(2000, slow=["row_lock", "slow_http"], ms=400)

    def test_a_leak(serve):
        server = serve("gunicorn-sync", Python("3.13"), workers=1, traced=True)
        with server.under_load(paths=["/leak", "/churn"]):
            ...

Outside pytest: `with Backends() as backends, Server(backends, "uvicorn", python) as server`.

Each fault is the route `/NAME?ms=N`, and spends that time in a function called NAME, in
tests/targets/ground. `server.faults` lists those that a server has: FAULTS, and these.

    blocking_sleep                  Django and event loops: a sleep that stops a loop or a hub
    child_tasks                     event loops: gather() of slow_query and a shorter slow_http
    to_thread, in_executor          event loops: sleep_in_thread, in another thread
    sync_endpoint                   FastAPI: likewise

held_lock and exhausted_pool wait for hold_lock and hold_connection, which the request starts in a
thread or task. On an event loop held_lock and the faults that compute block the loop. n_plus_one
makes 60 queries that share its time. Django also has /leak and /churn, which take no duration.
FastAPI also has /cpu_in_endpoint, /cpu_in_thread and /cpu_in_child, which compute off their task.
"""

import pytest

from support.ground.backends import Backends
from support.ground.client import Request
from support.ground.servers import FAULTS, KINDS, SERVERS, Server
from support.pythons import Python

__all__ = ["FAULTS", "SERVERS", "Backends", "Request", "Server", "on_servers"]


def on_servers(*kinds, core=None, pythons=None, **options):
    """Runs a test that takes `server` on each of `kinds`, with each Python that it runs on.

    The core tier runs those in `core`, or else the first, on Debian's Python. `pythons` narrows
    the interpreters, and `options` go to Server.
    """
    kinds = kinds or SERVERS
    core = kinds[:1] if core is None else core
    cases = [
        pytest.param(
            {"kind": kind, "python": Python(name), **options},
            id=f"{kind}-{name}",
            marks=[] if kind in core and name == "debian" else [pytest.mark.full],
        )
        for kind in kinds
        for name in KINDS[kind].pythons
        if pythons is None or name in pythons
    ]
    return pytest.mark.parametrize("server", cases, indirect=True)
