"""Waits 600 ms for each of several peers in each of several ways, and prints what it measured."""

import json
import select
import socket
import sys
import threading
import time


def by_recv(ours):
    ours.recv(1)


def by_poll(ours):
    ours.settimeout(60)
    ours.recv(1)


def by_select(ours):
    select.select([ours], [], [])


def in_steps(ours):
    """It wakes to look for signals, as psycopg does."""
    while not select.select([ours], [], [], 0.1)[0]:
        pass


def wait(way, family, address):
    with socket.socket(family) as server, socket.socket(family) as ours:
        server.bind(address)
        server.listen()
        address = server.getsockname()
        ours.connect(address)
        theirs, _ = server.accept()
        threading.Timer(0.6, theirs.send, [b"x"]).start()
        start = time.monotonic_ns()
        way(ours)
        length = time.monotonic_ns() - start
    peer = address if family == socket.AF_UNIX else "{}:{}".format(*address)
    return {"function": way.__name__, "peer": peer, "start": start, "length": length}


print("ready", flush=True)
path = input()
loopback = socket.AF_INET, ("127.0.0.1", 0)
waits = [wait(way, *loopback) for way in (by_recv, by_select, in_steps)]
print(json.dumps([*waits, wait(by_poll, socket.AF_UNIX, path)]), flush=True)
sys.stdin.read()
