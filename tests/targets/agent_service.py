"""A thread named `worker` burns CPU in bursts. Each line on stdin is answered with its CPU time."""

import sys
import threading
import time


def handle_request():
    end = time.thread_time() + 0.01
    while time.thread_time() < end:
        sum(range(500))


def serve():
    password = "a local that must stay here"  # noqa: F841
    while True:
        handle_request()
        time.sleep(0.01)


threading.Thread(target=serve, name="worker", daemon=True).start()
print("ready", flush=True)
for _ in sys.stdin:
    print(time.process_time(), flush=True)
