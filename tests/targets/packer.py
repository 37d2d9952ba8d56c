"""Works in zlib and the kernel for a twentieth of the time, until it is killed."""

import os
import time
import zlib


def pack():
    zlib.compress(os.urandom(1 << 16))


print("ready", flush=True)
while True:
    start = time.thread_time()
    pack()
    time.sleep(19 * (time.thread_time() - start))
