"""An asyncio web service with three rare faults. It prints its port.

One request in a while calls time.sleep(), another runs a full collection of a large cache, and a
background thread now and then holds the GIL inside C.
"""

import asyncio
import gc
import itertools
import json
import threading
import time

CATALOGUE = [{"id": n, "tags": [str(n)]} for n in range(300_000)]
REQUESTS = itertools.count()


def fetch_exchange_rate():
    time.sleep(0.08)


def expire_sessions():
    gc.collect()


def rebuild_index():
    return sum(range(6_000_000))


def housekeeping():
    while True:
        time.sleep(0.7)
        rebuild_index()


def render(number):
    if number % 900 == 300:
        fetch_exchange_rate()
    if number % 900 == 700:
        expire_sessions()
    return json.dumps(CATALOGUE[:200]).encode()


async def serve(reader, writer):
    await reader.readuntil(b"\r\n\r\n")
    body = render(next(REQUESTS))
    writer.write(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
    await writer.drain()
    writer.close()


async def main():
    threading.Thread(target=housekeeping, name="housekeeping", daemon=True).start()
    server = await asyncio.start_server(serve, "127.0.0.1", 0)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


asyncio.run(main())
