"""A coroutine that asks a slow peer over connections that are already open.

    stream_client.py asyncio | uvloop

It prints the ports of its two peers. A line of input makes the calls.
"""

import asyncio
import importlib
import socket
import sys
import threading
import time

import anyio


def answer(listener):
    connection, _ = listener.accept()
    while connection.recv(1):
        time.sleep(0.1)
        connection.sendall(b"!")


def start_peer():
    listener = socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=answer, args=(listener,), daemon=True).start()
    return listener.getsockname()


async def ask(reader, writer, stream):
    for _ in range(4):
        writer.write(b"?")
        await reader.read(1)
    for _ in range(2):
        await stream.send(b"?")
        await stream.receive()


async def main():
    first, second = start_peer(), start_peer()
    reader, writer = await asyncio.open_connection(*first)
    stream = await anyio.connect_tcp(*second)
    print("ready", flush=True)
    print(first[1], second[1], flush=True)
    sys.stdin.readline()
    await ask(reader, writer, stream)
    print("done", flush=True)
    sys.stdin.readline()


importlib.import_module(sys.argv[1]).run(main())
