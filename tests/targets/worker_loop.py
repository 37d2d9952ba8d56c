"""A hand-written worker, which waits for its jobs on a socket, a semaphore or a pipe.

Each line of input is a job, and is answered when it is done: "quick", or the name of a fault.
"""

import multiprocessing
import os
import socket
import sys
import threading
import time

PAUSE = 0.15


def quick():
    deadline = time.thread_time() + 0.002
    while time.thread_time() < deadline:
        pass


def nap():
    time.sleep(PAUSE)


def ask_backend():
    near, far = socket.socketpair()
    threading.Timer(PAUSE, far.close).start()
    with near:
        near.recv(1)


def await_lock():
    lock = threading.Lock()
    lock.acquire()
    lock.acquire(timeout=PAUSE)


def handle(job):
    quick()
    globals()[job]()


def work(wait):
    while True:
        wait()
        handle(jobs.pop())
        print("done", flush=True)


def on_socket():
    near, far = socket.socketpair()
    return lambda: near.recv(1), lambda: far.send(b"x")


def on_semaphore():
    semaphore = multiprocessing.Semaphore(0)
    return semaphore.acquire, semaphore.release


def on_pipe():
    reader, writer = os.pipe()
    return lambda: os.read(reader, 1), lambda: os.write(writer, b"x")


jobs = []
wait, wake = globals()[f"on_{sys.argv[1]}"]()
threading.Thread(target=work, args=(wait,), daemon=True).start()
print("ready", flush=True)
for line in sys.stdin:
    jobs.append(line.strip())
    wake()
