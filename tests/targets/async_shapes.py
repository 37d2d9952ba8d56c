"""Burns CPU in a task under each way of waiting for one, in turn.

async_shapes.py ROUNDS [--uvloop] [--threads] SHAPE...
"""

import asyncio
import contextlib
import sys
import threading
import time


def burn(seconds=0.002):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        for _ in range(200):
            pass


async def work():
    for _ in range(3):
        await asyncio.sleep(0)
        burn()


def child(name, coroutine=work):
    return asyncio.create_task(coroutine(), name=name)


async def by_await():
    await child("awaited")


async def by_gather():
    await asyncio.gather(child("gathered"), asyncio.sleep(0))


async def by_nested_gather():
    await asyncio.gather(asyncio.shield(asyncio.gather(child("nested"))))


async def by_group():
    async with asyncio.TaskGroup() as group:
        group.create_task(work(), name="member")


async def by_inspected_group():
    async with asyncio.TaskGroup() as group:
        vars(group)
        group.create_task(work(), name="inspected")


async def by_wait():
    await asyncio.wait([child("waited")], timeout=60)


async def by_wait_for():
    await asyncio.wait_for(child("timed"), 60)


async def by_shield():
    await asyncio.shield(child("shielded"))


async def by_default_name():
    await asyncio.gather(work())


async def by_odd_name():
    await child("naïve;\n名前 🐍")


async def by_long_name():
    await child("x" * 1000)


async def by_own_asyncio():
    """A library's package may have the same name as the standard one."""
    scope = {"child": child}
    source = "async def execute():\n    await child('query')"
    exec(compile(source, "/lib/python3/site-packages/db/asyncio/client.py", "exec"), scope)
    await scope["execute"]()


async def by_subclass():
    class Job(asyncio.Task):
        pass

    await Job(work(), name="subclassed")


async def by_logged():
    task = child("logged")
    task.add_done_callback(lambda _: task)
    await task


async def produce():
    yield await child("produced")


async def by_generator():
    async for _ in produce():
        pass


async def stream():
    await asyncio.sleep(0)
    burn(0.006)
    yield


async def consume():
    async for _ in stream():
        pass


async def by_streaming():
    await child("consumer", consume)


async def by_anext():
    async with contextlib.aclosing(stream()) as items:
        await asyncio.create_task(anext(items), name="next")  # noqa: F821


class Wrapped:
    def __await__(self):
        yield from by_await().__await__()


async def by_awaitable():
    await Wrapped()


async def second_waiter(task):
    await task


async def by_two_waiters():
    task = child("shared")
    other = asyncio.create_task(second_waiter(task))
    await task
    await other


async def at_once():
    burn(0.006)


async def by_eager():
    loop = asyncio.get_running_loop()
    loop.set_task_factory(asyncio.eager_task_factory)
    started = asyncio.gather(at_once())
    loop.set_task_factory(None)
    await started


async def eager_parent():
    await asyncio.Task(at_once(), loop=asyncio.get_running_loop(), name="inner", eager_start=True)


async def by_eager_twice():
    loop = asyncio.get_running_loop()
    await asyncio.Task(eager_parent(), loop=loop, name="outer", eager_start=True)


def descend(depth):
    return list(map(descend, [depth - 1])) if depth else burn(0.02)


async def by_calls_from_c():
    descend(6)


def callback(done):
    burn(0.006)
    done.set_result(None)


async def by_callback():
    done = asyncio.get_running_loop().create_future()
    asyncio.get_running_loop().call_soon(callback, done)
    await done


async def serve(shapes):
    for _ in range(int(sys.argv[1])):
        for shape in shapes:
            await globals()[shape]()


async def main(shapes):
    await asyncio.create_task(serve(shapes), name=threading.current_thread().name)


def run(shapes):
    if "--uvloop" in sys.argv:
        import uvloop

        with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
            runner.run(main(shapes))
    else:
        asyncio.run(main(shapes))


if __name__ == "__main__":
    chosen = [argument for argument in sys.argv[2:] if not argument.startswith("--")]
    print("ready", flush=True)
    if "--threads" in sys.argv:
        for name in chosen:
            threading.Thread(target=run, args=([name],), name=f"loop-{name}").start()
    else:
        run(chosen)
