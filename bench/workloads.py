"""Programs that do little but switch threads or enter the kernel, and count their rounds.

Usage: workloads.py NAME BOARD. The count is kept in the first 8 bytes of the file BOARD.
"""

import mmap
import os
import queue
import sys
import threading


def ping_pong(board: memoryview) -> None:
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


if __name__ == "__main__":
    with open(sys.argv[2], "r+b") as file:
        shared = memoryview(mmap.mmap(file.fileno(), 0)).cast("Q")
    print("ready", flush=True)
    {"ping_pong": ping_pong, "system_calls": system_calls}[sys.argv[1]](shared)
