"""The shop on FastAPI, for uvicorn."""

import contextlib

import async_shop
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
