"""Top over every server of the proving ground at once."""

import contextlib
import re

import pytest

from support.ground import Server
from support.paths import PYBPF
from support.pythons import Python
from support.terminal import Terminal

pytestmark = [
    pytest.mark.full,
    pytest.mark.parametrize("size", [(80, 24), (160, 50)], ids=["80x24", "160x50"]),
]

# What each of a server's processes must show of its command line.
WORDS = {
    "gunicorn-sync": {"gunicorn", "sync", "django_app"},
    "gunicorn-gthread": {"gunicorn", "gthread", "django_app"},
    "gunicorn-gevent": {"gunicorn", "gevent", "django_app"},
    "uwsgi": {"uwsgi", "flask_app"},
    "uvicorn": {"uvicorn", "fastapi_app"},
    "aiohttp": {"aiohttp_app"},
    "tornado": {"tornado_app"},
    "celery": {"celery", "celery_app"},
    "rq": {"rq_app"},
}


@pytest.fixture(scope="module")
def servers(backends):
    with contextlib.ExitStack() as stack:
        yield {
            kind: stack.enter_context(
                Server(backends, kind, Python("debian"), workers=2 if kind == "uvicorn" else None)
            )
            for kind in WORDS
        }


@pytest.fixture
def terminal(servers, size, tmp_path):
    with Terminal(tmp_path, *size) as opened:
        targets = [word for server in servers.values() for word in ("-p", server.pid)]
        opened.run(PYBPF, "top", "--interval", 0.3, *targets)
        opened.wait("Quit")
        yield opened


def test_each_process_is_told_from_the_others(servers, terminal):
    terminal.press("p", "Tab")
    count = int(re.search(r"(\d+) processes", terminal.wait("PAUSED"))[1])
    commands, chosen = {}, None

    def newly_chosen(text):
        found = re.search(r"of process (\d+)", text)
        return found and found[1] != chosen and found[1]

    for _ in range(count):
        terminal.press("Down")
        text = terminal.wait(newly_chosen)
        chosen = newly_chosen(text)
        commands[int(chosen)] = re.search(rf"(?m)^ *{chosen} .* 3\.\d+\.\d+ +(.*)", text)[1]

    for kind, server in servers.items():
        for pid in {server.pid, *server.workers}:
            assert WORDS[kind] <= set(re.findall(r"\w+", commands[pid])), commands[pid]
            assert bool(re.match(r"\[(fork|spawn)\] ", commands[pid])) == (pid != server.pid)
    assert not [line for line in commands.values() if re.search(r"… (\d+|fd:\S+|warning)\b", line)]


def test_the_hot_line_is_two_keys_away(servers, terminal):
    terminal.press("m", "l")
    for server in servers.values():
        with server.under_load(clients=1, paths=["/burn_cpu?ms=500"]):
            terminal.press("r")
            terminal.wait(lambda text: re.search(r"FUNCTION *\n.* burn_cpu \(faults.py:\d+", text))
        terminal.press("r")
        terminal.wait(lambda text: "burn_cpu" not in text)


def test_a_blocked_threads_reason_is_two_keys_away(servers, terminal):
    terminal.press("H", "m")
    with servers["uwsgi"].under_load(clients=4):
        # Under gevent the request is a parked greenlet, which `tasks` shows.
        for kind in WORDS.keys() - {"gunicorn-gevent"}:
            with servers[kind].under_load(clients=1, paths=["/held_lock?ms=1500"]):
                terminal.wait(lambda text: re.search(r" lock +held_lock \(faults.py:\d+", text))
            terminal.wait(lambda text: "held_lock" not in text)
