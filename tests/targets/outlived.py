"""The main module returns long before the interpreter ends, and a thread reuses its memory."""

import threading
import time

from burn import spin


def outlive():
    threading.main_thread().join()
    filler = [b"x" * size for size in range(1000) for _ in range(20)]
    time.sleep(0.6)
    return filler


threading.Thread(target=outlive).start()
spin(0.9)
