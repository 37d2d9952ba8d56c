"""Hashes with the GIL released, while another thread holds it. Prints the hashing's CPU time."""

import hashlib
import threading
import time

from burn import rounds


def holder():
    while not done:
        pass


def hasher(data):
    for _ in rounds(0.4):
        hashlib.sha256(data).digest()


done = False
threading.Thread(target=holder).start()
before = time.thread_time()
hasher(bytes(20_000_000))
print(time.thread_time() - before)
done = True
