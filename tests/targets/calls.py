"""Calls for --function. Each line of input names a function of this module to run."""

import asyncio
import socket
import sys
import threading
import time

KEPT = []


class Worker:
    def handle(self, seconds, fails=False, depth=0):
        if depth:
            return self.handle(seconds, depth=depth - 1)
        time.sleep(seconds)
        if fails:
            raise ValueError(seconds)
        return None


async def fetch(seconds):
    await asyncio.sleep(seconds)


def ask(connection, times):
    for _ in range(times):
        connection.sendall(b"?")
        connection.sendall(b"?")
        connection.recv(1)


def tiny():
    pass


def mixed():
    """Forty calls, of which one is slow. A traceback keeps the frames of those that fail."""
    for number in range(40):
        try:
            Worker().handle(0.5 if number == 20 else 0.001, number % 5 == 1, number % 5 // 4)
        except ValueError as error:
            KEPT.append(error)
            time.sleep(0.03)


def coroutines():
    """Five that are tasks of their own, and five that are awaited."""

    async def main():
        await asyncio.gather(*(fetch(0.02) for _ in range(5)))
        for number in range(5):
            await fetch(0.5 if number == 3 else 0.02)

    asyncio.run(main())


def round_trips():
    """One call that writes twice and reads once, seven times."""

    def answer(connection):
        while connection.recv(2, socket.MSG_WAITALL):
            time.sleep(0.1)
            connection.sendall(b"!")

    with socket.socket(socket.AF_UNIX) as server, socket.socket(socket.AF_UNIX) as client:
        server.bind("")
        server.listen()
        client.connect(server.getsockname())
        threading.Thread(target=answer, args=server.accept()[:1]).start()
        ask(client, 7)


def stuck():
    threading.Thread(target=Worker().handle, args=(1000,), daemon=True).start()
    time.sleep(0.5)


def often():
    for _ in range(200_000):
        tiny()


print("ready", flush=True)
for line in sys.stdin:
    globals()[line.strip()]()
    print("done", flush=True)
