"""Threads that contend for locks, in the scenario that the argument names."""

import json
import logging
import sys
import tempfile
import threading
import time

HOLD = 0.03


def start(function, *arguments):
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread.native_id


def wait_until_blocked(tids):
    """A thread that waits for the GIL has a timeout, and wakes every few milliseconds."""

    def calls():
        return [open(f"/proc/self/task/{tid}/schedstat").read() for tid in tids]

    def asleep():
        return all("futex" in open(f"/proc/self/task/{tid}/wchan").read() for tid in tids)

    before = None
    while before != (before := calls()) or not asleep():
        time.sleep(0.05)


def by_with(lock):
    with lock:
        time.sleep(HOLD)


def by_hand(lock):
    lock.acquire()
    time.sleep(HOLD)
    lock.release()


class SlowHandler(logging.Handler):
    def emit(self, record):
        time.sleep(HOLD)


def by_logging(logger):
    logger.error("slow")


def convoy():
    def repeat(function, lock):
        while True:
            function(lock)
            time.sleep(HOLD / 6)

    logger = logging.Logger("convoy")
    logger.addHandler(SlowHandler())
    work = [(by_with, threading.Lock()), (by_hand, threading.RLock()), (by_logging, logger)]
    return {each[0].__name__: [start(repeat, *each) for _ in range(3)] for each in work}


def take_both(first, second, barrier):
    with first:
        barrier.wait()
        with second:
            pass


def take(lock):
    with lock:
        pass


def ring(locks):
    barrier = threading.Barrier(len(locks) + 1)
    tids = [start(take_both, locks[at - 1], lock, barrier) for at, lock in enumerate(locks)]
    barrier.wait()
    return tids


def take_with_timeout(first, second, barrier):
    with first:
        barrier.wait()
        second.acquire(timeout=3600)


def await_condition(condition, entered):
    with condition:
        entered.set()
        condition.wait()


def await_handover(lock):
    lock.acquire()
    lock.acquire()


def import_stuck(directory):
    """One thread never finishes a module's body, and another imports the same module."""
    with open(f"{directory}/stuck.py", "w") as module:
        module.write("import threading\nthreading.Event().wait()\n")
    sys.path.insert(0, directory)
    first = start(lambda: __import__("stuck"))
    wait_until_blocked([first])
    return [first, start(lambda: __import__("stuck"))]


def deadlocks():
    lock, reentrant = threading.Lock, threading.RLock
    pair = [lock(), lock()]
    tids = {
        "two": ring(pair),
        "five": ring([lock(), reentrant(), threading.Condition(lock()), lock(), reentrant()]),
        "behind": [start(take, pair[0]) for _ in range(6)],
        "handover": [start(await_handover, lock())],
    }
    one, other, barrier = lock(), lock(), threading.Barrier(2)
    tids["timed"] = [
        start(take_with_timeout, one, other, barrier),
        start(take_both, other, one, barrier),
    ]

    # The thread in `with condition` has let go of the lock, which this one then takes by hand.
    lent, entered = lock(), threading.Event()
    tids["lent"] = [start(await_condition, threading.Condition(lent), entered)]
    entered.wait()
    lent.acquire()
    tids["lent"].append(start(take, lent))
    with tempfile.TemporaryDirectory() as directory:
        tids["import"] = import_stuck(directory)
        wait_until_blocked([tid for part in tids.values() for tid in part])
    return tids


def healthy():
    def work(locks, offset):
        while True:
            for at in range(offset, len(locks) - 1):
                with locks[at], locks[at + 1]:
                    time.sleep(1e-5)  # so that the others queue up

    locks = [kind() for kind in (threading.Lock, threading.RLock) * 3]
    return [start(work, locks, number % 3) for number in range(8)]


answer = globals()[sys.argv[1]]()
print("ready", flush=True)
print(json.dumps(answer), flush=True)
sys.stdin.read()
