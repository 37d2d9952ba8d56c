"""Waits for each kind of thing in a function named after it, each time a line comes on stdin."""

import contextlib
import mmap
import os
import queue
import select
import socket
import subprocess
import sys
import threading
import time

PAUSE = 0.15
SIZE = 16 << 20


def for_sleep():
    time.sleep(PAUSE)


def for_lock():
    lock = threading.Lock()
    lock.acquire()
    lock.acquire(timeout=PAUSE)


def for_network():
    near, far = socket.socketpair()
    near.settimeout(PAUSE)
    with near, far, contextlib.suppress(socket.timeout):
        near.recv(1)


def for_network_by_read():
    near, far = socket.socketpair()
    threading.Timer(PAUSE, far.close).start()
    with near:
        os.read(near.fileno(), 1)


def for_child():
    subprocess.run(["sleep", str(PAUSE)], stdout=subprocess.PIPE)


def for_other():
    reader, _ = os.pipe()
    poll = select.poll()
    poll.register(reader)
    poll.poll(1000 * PAUSE)


def for_disk(file):
    for _ in range(8):
        file.write(bytes(SIZE // 8))
        os.fsync(file.fileno())


def for_page_fault(file):
    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    with mmap.mmap(file.fileno(), 0) as pages:
        pages.madvise(mmap.MADV_RANDOM)
        for at in range(0, SIZE, 16384):
            pages[at]


def for_work():
    with contextlib.suppress(queue.Empty):
        queue.Queue().get(timeout=PAUSE)


def serve():
    for wait in for_sleep, for_lock, for_network, for_network_by_read, for_child, for_other:
        wait()
    for_work()
    if sys.argv[1:]:
        with open(sys.argv[1], "w+b", buffering=0) as file:
            for_disk(file)
            for_page_fault(file)


print("ready", flush=True)
for _ in sys.stdin:
    serve()
    print("done", flush=True)
