"""The shop on FastAPI, for uvicorn."""

import asyncio
import contextlib

import async_shop
import faults
import worker
from fastapi import FastAPI


@contextlib.asynccontextmanager
async def lifespan(app):
    await async_shop.start()
    yield


app = FastAPI(lifespan=lifespan)


@app.get("/")
async def home():
    return "Welcome"


@app.get("/products")
async def products():
    return {"products": async_shop.list_products()}


@app.get("/orders/{id}")
async def order(id: int):
    return await async_shop.find_order(id)


@app.get("/sync_endpoint")
def sync_endpoint(ms: int):
    async_shop.sleep_in_thread(ms)


def compute(ms):
    for _ in faults.until(ms):
        sum(range(2000))


@app.get("/cpu_in_endpoint")
def cpu_in_endpoint(ms: int):
    compute(ms)


def cpu_in_thread(ms):
    compute(ms)


@app.get("/cpu_in_thread")
async def start_thread(ms: int):
    await asyncio.to_thread(cpu_in_thread, ms)


async def cpu_in_child(ms):
    compute(ms)


@app.get("/cpu_in_child")
async def start_child(ms: int):
    await asyncio.gather(cpu_in_child(ms))


def plant(name, fault):
    @app.get(f"/{name}")
    async def faulty_view(ms: int):
        await fault(ms)


for name, fault in async_shop.PLANTED.items():
    plant(name, fault)

if worker.TRACED:
    import tracing
    from opentelemetry.instrumentation.fastapi import FastAPIInstrumentor

    tracing.start()
    FastAPIInstrumentor.instrument_app(app)
