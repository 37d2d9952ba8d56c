"""The shop as an event loop runs it, with SQLAlchemy and httpx."""

import asyncio
import time

import faults
import httpx
import worker
from sqlalchemy import text
from sqlalchemy.ext.asyncio import create_async_engine

URL = worker.DATABASE_URL.replace("postgresql:", "postgresql+psycopg:")

engine = create_async_engine(URL, isolation_level="AUTOCOMMIT", pool_size=16, max_overflow=0)
report_pool = create_async_engine(URL, pool_size=1, max_overflow=0)
upstream = httpx.AsyncClient(
    base_url=f"http://127.0.0.1:{worker.UPSTREAM_PORT}", timeout=None, trust_env=False
)


async def start():
    """Runs in each worker, and makes the first use of each library, which is slow."""
    await find_order(1)
    await exhausted_pool(0)
    await slow_http(0)
    await in_executor(0)
    worker.announce()


async def query(sql, **parameters):
    async with engine.connect() as connection:
        return (await connection.execute(text(sql), parameters)).one()


def list_products():
    return [{"id": number, "title": f"volume {number}"} for number in range(20)]


async def find_order(id):
    customer, cents = await query("select customer, cents from orders where id = :id", id=id)
    return {"id": id, "customer": customer, "cents": cents}


async def slow_query(ms):
    await query("select pg_sleep(:seconds)", seconds=ms / 1000)


async def row_lock(ms):
    await query("select reserve_stock(:ms)", ms=ms)


async def n_plus_one(ms):
    statement = text("select cents, pg_sleep(:seconds) from orders where id = :id")
    async with engine.connect() as connection:
        for id, seconds in enumerate(faults.shares(ms, 60), 1):
            await connection.execute(statement, {"seconds": seconds, "id": id})


async def slow_http(ms):
    await upstream.get(f"/{ms}")


async def hold_connection(held, ms):
    async with report_pool.connect():
        held.set()
        await asyncio.sleep(ms / 1000)


async def exhausted_pool(ms):
    held = asyncio.Event()
    holder = asyncio.create_task(hold_connection(held, ms))
    await held.wait()
    async with report_pool.connect():
        await holder


async def plain_sleep(ms):
    await asyncio.sleep(ms / 1000)


async def child_tasks(ms):
    """The query is the longer of the two."""
    await asyncio.gather(slow_query(ms), slow_http(ms // 4))


def sleep_in_thread(ms):
    time.sleep(ms / 1000)


async def to_thread(ms):
    await asyncio.to_thread(sleep_in_thread, ms)


async def in_executor(ms):
    await asyncio.get_running_loop().run_in_executor(None, sleep_in_thread, ms)


def blocking_sleep(ms):
    time.sleep(ms / 1000)


def on_the_loop(fault):
    async def block(ms):
        fault(ms)

    return block


AWAITED = (slow_query, row_lock, n_plus_one, slow_http, exhausted_pool, plain_sleep)
AWAITED += (child_tasks, to_thread, in_executor)
BLOCKING = (faults.burn_cpu, faults.slow_regex, faults.full_collection, faults.held_lock)
BLOCKING += (blocking_sleep,)

# Each fault by its name, as a coroutine function of its duration.
PLANTED = {
    **{fault.__name__: fault for fault in AWAITED},
    **{fault.__name__: on_the_loop(fault) for fault in BLOCKING},
}
