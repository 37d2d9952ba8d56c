"""For each number on stdin, runs that many interpreters, one after another, and prints "done".

One in ten is executed, as a service of its own, and the rest are forked. Each spends a millisecond
in a function that no other has: job_0, job_1 and so on. One in ten does so on a second thread.
"""

import itertools
import os
import sys

JOB = """
import _thread, time
def job_{0}():
    end = time.thread_time() + 0.001
    while time.thread_time() < end:
        sum(range(200))
    finished.release()
finished = _thread.allocate_lock()
finished.acquire()
_thread.start_new_thread(job_{0}, ()) if {0} % 10 == 5 else job_{0}()
finished.acquire()
"""


def start(number):
    source = JOB.format(number)
    if number % 10 == 0:
        command = [sys.executable, "-I", "-S", "-c", source]
        return os.posix_spawn(sys.executable, command, {"OTEL_SERVICE_NAME": f"cron-{number}"})
    pid = os.fork()
    if not pid:
        exec(source, {})
        os._exit(0)
    return pid


numbers = itertools.count()
for line in sys.stdin:
    for number in itertools.islice(numbers, int(line)):
        assert os.waitpid(start(number), 0)[1] == 0
    print("done", flush=True)
