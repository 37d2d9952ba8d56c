"""The shop as threads, greenlets and jobs run it. `query` runs SQL and returns its first row."""

import contextlib
import functools
import http.client
import threading
import time

import faults
import psycopg
import psycopg_pool
import worker

local = threading.local()


def plain_query(sql, *parameters):
    if not hasattr(local, "connection"):
        local.connection = psycopg.connect(worker.DATABASE_URL, autocommit=True)
    return local.connection.execute(sql, parameters).fetchone()


@functools.cache
def report_pool():
    pool = psycopg_pool.ConnectionPool(worker.DATABASE_URL, min_size=1, num_workers=1, open=True)
    pool.wait()
    return pool


def start():
    """Runs in each worker, after the fork."""
    report_pool()
    worker.announce()


def list_products():
    return [{"id": number, "title": f"volume {number}"} for number in range(20)]


def find_order(query, id):
    customer, cents = query("select customer, cents from orders where id = %s", id)
    return {"id": id, "customer": customer, "cents": cents}


def slow_query(query, ms):
    query("select pg_sleep(%s)", ms / 1000)


def row_lock(query, ms):
    query("select reserve_stock(%s)", ms)


def n_plus_one(query, ms):
    for id, seconds in enumerate(faults.shares(ms, 60), 1):
        query("select cents, pg_sleep(%s) from orders where id = %s", seconds, id)


def slow_http(ms):
    upstream = http.client.HTTPConnection("127.0.0.1", worker.UPSTREAM_PORT)
    with contextlib.closing(upstream):
        upstream.request("GET", f"/{ms}")
        upstream.getresponse().read()


def hold_connection(held, ms):
    with report_pool().connection():
        held.set()
        time.sleep(ms / 1000)


def exhausted_pool(ms):
    held = threading.Event()
    threading.Thread(target=hold_connection, args=(held, ms), name="holder").start()
    held.wait()
    with report_pool().connection():
        pass


def plain_sleep(ms):
    time.sleep(ms / 1000)


def planted(query):
    """Each fault by its name, as a function of its duration."""
    plain = (faults.burn_cpu, faults.slow_regex, faults.full_collection, faults.held_lock)
    plain += (slow_http, exhausted_pool, plain_sleep)
    in_database = (slow_query, row_lock, n_plus_one)
    return {
        **{fault.__name__: fault for fault in plain},
        **{fault.__name__: functools.partial(fault, query) for fault in in_database},
    }
