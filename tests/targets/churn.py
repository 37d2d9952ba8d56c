"""Compiles, runs and frees 100 functions in turn. Prints their CPU times and their addresses.

With "files" they all have the same name, and differ only in their file's.
"""

import gc
import json
import sys
import time

SOURCE = """
def {name}(end, clock):
    while clock() < end:
        for _ in range(500):
            pass
"""


def run(name, file):
    space = {}
    exec(compile(SOURCE.format(name=name), file, "exec"), space)
    function = space.pop(name)
    before = time.thread_time()
    function(before + float(sys.argv[2]), time.thread_time)
    return time.thread_time() - before, id(function.__code__)


results = {}
for number in range(100, 200):
    name, file = ("same", f"f{number}") if sys.argv[1] == "files" else (f"f{number}", "same")
    results[f"{name} ({file}"] = run(name, file)
    gc.collect()  # A free-threaded build frees code no sooner.
print(json.dumps(results))
