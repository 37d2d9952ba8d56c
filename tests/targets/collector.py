"""Collects garbage in the way that each line of stdin names, and answers with a line of JSON."""

import gc
import json
import os
import queue
import sys
import threading
import time

HEAP = [[n] for n in range(int(sys.argv[1]))]


def tidy_up(results):
    start = time.monotonic_ns()
    collected = gc.collect()
    length, tid = time.monotonic_ns() - start, threading.get_native_id()
    results.append({"start": start, "length": length, "tid": tid, "collected": collected})


def tidy_up_late(results):
    time.sleep(0.05)  # until its parent has no more use for the GIL
    tidy_up(results)


def in_thread(function, *arguments):
    thread = threading.Thread(target=function, args=arguments)
    thread.start()
    return thread


def full():
    results = []
    for _ in range(3):
        tidy_up(results)
    for _ in range(2):
        in_thread(tidy_up_late, results).join()
    return results


def last_words():
    results, garbage = [], []
    garbage.append(garbage)
    del garbage
    tidy_up(results)
    return results


def forked():
    reader, writer = os.pipe()
    if not os.fork():
        results = []
        time.sleep(0.3)
        tidy_up(results)
        os.write(writer, json.dumps(results).encode())
        os._exit(0)
    os.wait()
    return json.loads(os.read(reader, 4096))


def burn(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass


class Reluctant:
    """Its finalizer lets other threads run in the middle of a collection."""

    def __init__(self):
        self.cycle = self

    def __del__(self):
        time.sleep(0.03)
        burn(0.01)


def bystander(done):
    while not done:
        pass


def finalizers():
    done, results = [], []
    thread = in_thread(bystander, done)
    for _ in range(12):
        Reluctant()
        tidy_up(results)
    done.append(True)
    thread.join()
    return results


def beside_a_waiter():
    """Another thread asks for the GIL all through each collection, and gets it only afterwards."""
    done, results = [], []

    def doze():
        while not done:
            time.sleep(0.001)

    thread = in_thread(doze)
    for _ in range(5):
        tidy_up(results)
    done.append(True)
    thread.join()
    return results


def many_collections():
    for _ in range(40_000):
        gc.collect(0)
    return 40_000


def bursts():
    """Nearly every sample is in a collection, and each of those is short."""
    gc.disable()
    end = time.monotonic() + 0.5
    while time.monotonic() < end:
        gc.collect()


def long():
    results, heap = [], [[n] for n in range(3_000_000)]
    tidy_up(results)
    del heap
    return results[0]


def without_pause():
    def collect():
        while True:
            garbage = []
            garbage.append(garbage)
            del garbage
            gc.collect(0)
            sum(range(9000))  # A reading takes some microseconds, and must fit between two writes.

    threading.Thread(target=collect, daemon=True).start()


def subinterpreter():
    import _interpreters

    other = _interpreters.create()
    _interpreters.run_string(other, "heap = [[n] for n in range(200_000)]")
    return other


def collect_in_subinterpreter():
    import _interpreters

    other = _interpreters.list_all()[-1][0]
    _interpreters.run_string(other, "import gc\ndef inside(): gc.collect()\ninside()")


def statistics():
    gc.disable()
    return gc.get_stats()


def take_all_watchpoints():
    """Four write watchpoints on this thread, as a debugger would set them."""
    import ctypes
    import platform
    import struct

    call = {"x86_64": 298, "aarch64": 241}[platform.machine()]
    libc = ctypes.CDLL(None)
    taken = 0
    while taken < 64:
        attributes = bytearray(128)
        struct.pack_into("II", attributes, 0, 5, len(attributes))  # PERF_TYPE_BREAKPOINT
        struct.pack_into("=IQQ", attributes, 52, 2, 0x10000 + 8 * taken, 4)
        if libc.syscall(call, bytes(attributes), 0, -1, -1, 0) < 0:
            return taken
        taken += 1


def chatter():
    """Two threads on one CPU wake each other for a while."""
    there, back, cpus = queue.SimpleQueue(), queue.SimpleQueue(), os.sched_getaffinity(0)

    def relay(source, sink):
        for _ in range(60_000):
            sink.put(source.get())

    there.put(None)
    os.sched_setaffinity(0, {min(cpus)})
    for thread in [in_thread(relay, there, back), in_thread(relay, back, there)]:
        thread.join()
    os.sched_setaffinity(0, cpus)


def nap():
    time.sleep(0.1)


def grow_statistics():
    """Changes the size that is exported for them, as a later release might."""
    import ctypes

    position = 776  # of gc.generation_stats_size in 3.15's _Py_DebugOffsets
    runtime = ctypes.addressof(ctypes.c_char.in_dll(ctypes.pythonapi, "_PyRuntime"))
    size = ctypes.c_uint64.from_address(runtime + position)
    size.value += 64
    return [size.value, size.value - 64]


gc.collect()
print("ready", flush=True)
for line in sys.stdin:
    print(json.dumps(globals()[line.strip()]()), flush=True)
