"""Forks a child for each line of input, which ends in the way that the line names.

Each child has two more threads. The answer gives its pid, its status, and the line that it was on.
"""

import ctypes
import faulthandler
import json
import os
import resource
import signal
import sys
import threading
import time

BALLAST_BYTES = 30_000_000

# The numbers of select, pselect6 and clock_nanosleep.
SLEEPS = {"x86_64": ("23", "270", "230"), "aarch64": ("72", "115")}


def tell():
    """Tells the parent of the caller's next line."""
    os.write(writer, b"%d" % (sys._getframe(1).f_lineno + 1))


def segfault():
    memset = ctypes.memset
    tell()
    memset(0, 0, 1)


def segfault_with_faulthandler():
    faulthandler.enable(os.open(os.devnull, os.O_WRONLY))
    segfault()


def segfault_in_thread():
    threading.Thread(target=segfault).start()
    time.sleep(600)


def abort():
    tell()
    os.abort()


def hang():
    tell()
    time.sleep(600)


def hang_and_fail_on_abort():
    signal.signal(signal.SIGABRT, lambda *_: os._exit(1))
    hang()


def hang_and_finish_on_abort():
    signal.signal(signal.SIGABRT, lambda *_: os._exit(0))
    hang()


def fail():
    tell()
    os._exit(1)


def hoard(cgroup):
    with open(f"{cgroup}/cgroup.procs", "w") as members:
        members.write("0")
    kept = []
    tell()
    kept.extend(b"x" * size for size in range(1_000_000, 2_000_000))


def bystander():
    time.sleep(600)


def is_asleep(tid):
    with open(f"/proc/{tid}/syscall") as call:
        return call.read().split()[0] in SLEEPS[os.uname().machine]


def wait_until_asleep(tid):
    while not is_asleep(tid):
        time.sleep(0.001)


def live(way, *arguments):
    for _ in range(2):
        thread = threading.Thread(target=bystander, daemon=True)
        thread.start()
        wait_until_asleep(thread.native_id)
    globals()[way](*arguments)


signal.signal(signal.SIGHUP, signal.SIG_DFL)  # The tests may run under nohup.
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
ballast = b"x" * BALLAST_BYTES
reader, writer = os.pipe()
print("ready", flush=True)
for order in sys.stdin:
    way, *arguments = order.split()
    sent = arguments.pop() if way.startswith("hang") else None
    pid = os.fork()
    if not pid:
        live(way, *arguments)
    line = int(os.read(reader, 16))
    if sent:
        wait_until_asleep(pid)
        os.kill(pid, getattr(signal, sent))
    print(json.dumps({"pid": pid, "status": os.waitpid(pid, 0)[1], "line": line}), flush=True)
