"""Threads that compute in spans and outside them, and serve no request.

    traced.py sdk | ddtrace | PATH      PATH is a build of native/thread_record.c

A line of input starts them, and gives the seconds of CPU time for each. Then it prints, for each
span, its trace id, its own id and the function that ran in it.
"""

import contextlib
import ctypes
import json
import os
import sys
import threading
import time

if sys.argv[1] == "sdk":
    from opentelemetry.sdk.trace import TracerProvider

    tracer = TracerProvider().get_tracer(__name__)

    @contextlib.contextmanager
    def span():
        with tracer.start_as_current_span("work") as own:
            yield own.context.trace_id, own.context.span_id

elif sys.argv[1] == "ddtrace":
    from ddtrace.trace import tracer

    @contextlib.contextmanager
    def span():
        with tracer.trace("work") as own:
            yield own.trace_id, own.span_id

else:
    library = ctypes.PyDLL(sys.argv[1])

    @contextlib.contextmanager
    def span():
        ids = os.urandom(16), os.urandom(8)
        library.span_enter(*ids)
        yield [int.from_bytes(each, "big") for each in ids]
        library.span_leave()


SPANS = []


def compute():
    end = time.thread_time() + 0.008
    while time.thread_time() < end:
        sum(range(2000))


def parent():
    compute()


def child():
    compute()


def sibling():
    compute()


def between_spans():
    compute()


def never_traced():
    compute()


def run(function):
    with span() as (trace_id, span_id):
        SPANS.append((f"{trace_id:032x}", f"{span_id:016x}", function.__name__))
        function()
        if function is parent:
            run(child)


def repeat(seconds, *steps):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        for step in steps:
            step()


print("ready", flush=True)
seconds = float(sys.stdin.readline())
threads = [
    threading.Thread(target=repeat, args=(seconds, lambda: run(sibling), between_spans)),
    threading.Thread(target=repeat, args=(seconds, never_traced)),
]
for thread in threads:
    thread.start()
repeat(seconds, lambda: run(parent))
for thread in threads:
    thread.join()
print(json.dumps(SPANS), flush=True)
sys.stdin.readline()
