"""Programs that switch threads, enter the kernel, fault or load a server, and count their rounds.

Usage: workloads.py NAME BOARD [PORT]. The count is kept in the first 8 bytes of the file BOARD.
"""

import collections
import contextlib
import mmap
import os
import queue
import socket
import sys
import threading

CONNECTIONS = 32


def ping_pong(board: memoryview) -> None:
    """Two switches for each round. Wake-ups that preempt would add up to five, as timing has it."""
    os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    there: queue.SimpleQueue[int] = queue.SimpleQueue()
    back: queue.SimpleQueue[int] = queue.SimpleQueue()

    def answer() -> None:
        while True:
            back.put(there.get())

    threading.Thread(target=answer).start()
    while True:
        there.put(1)
        board[0] += back.get()


def system_calls(board: memoryview) -> None:
    while True:
        for _ in range(100):
            os.getppid()
        board[0] += 100


def page_faults(board: memoryview) -> None:
    pages = mmap.mmap(-1, 256 * mmap.PAGESIZE, flags=mmap.MAP_PRIVATE)
    while True:
        pages[:: mmap.PAGESIZE] = bytes(256)
        pages.madvise(mmap.MADV_DONTNEED)
        board[0] += 256


def receive(connection: socket.socket) -> bytes:
    """It spins, since waking it would be much of the server's work, and of no steady price."""
    while True:
        with contextlib.suppress(BlockingIOError):
            return connection.recv(1 << 16, socket.MSG_DONTWAIT)


def browse(board: memoryview) -> None:
    """Keeps several requests under way, so that the server is never short of work."""
    waiting: collections.deque[socket.socket] = collections.deque()
    while True:
        while len(waiting) < CONNECTIONS:
            waiting.append(socket.socket())
            waiting[-1].connect(("127.0.0.1", int(sys.argv[3])))
            waiting[-1].sendall(b"GET / HTTP/1.0\r\n\r\n")
        with waiting.popleft() as connection:
            while receive(connection):
                pass
        board[0] += 1


if __name__ == "__main__":
    with open(sys.argv[2], "r+b") as file:
        shared = memoryview(mmap.mmap(file.fileno(), 0)).cast("Q")
    print("ready", flush=True)
    globals()[sys.argv[1]](shared)
