"""Calls COUNT functions, 30 deep in any order, for SECONDS. All are made before "ready"."""

import random
import sys
import time
import types

COUNT, SECONDS = int(sys.argv[1]), float(sys.argv[2])
SOURCE = "def step(rest):\n{}    return rest.pop()(rest) if rest else sum(range(20000))\n"
BRANCH = "    if rest is None:\n        log(rest.first, rest.last[{0}], code={0})\n"

space = {}
exec(SOURCE.format("".join(map(BRANCH.format, range(10)))), space)


def make(number):
    names = {"co_name": f"step_{number}", "co_filename": f"/srv/shop/part_{number // 20}.py"}
    if sys.version_info >= (3, 11):
        names["co_qualname"] = names["co_name"]
    return types.FunctionType(space["step"].__code__.replace(**names), space)


steps = [make(number) for number in range(COUNT)]
print("ready", flush=True)
sys.stdin.readline()
end = time.thread_time() + SECONDS
while time.thread_time() < end:
    path = random.choices(steps, k=30)
    path.pop()(path)
print("done", flush=True)
sys.stdin.readline()
