"""A host's worth of Python: `tenants.py COUNT` keeps every CPU busy, and leaves the rest dozing."""

import ast
import difflib
import inspect
import json
import os
import pprint
import random
import subprocess
import sys
import textwrap
import time
import zlib

SERVICES = 20


def work() -> None:
    """Library code of some depth, so that stacks vary as a real service's do."""
    choose = random.Random(os.getpid())
    functions = [f for m in (inspect, difflib, pprint) for _, f in inspect.getmembers(m)]
    functions = [f for f in functions if inspect.isfunction(f)]
    while True:
        source = textwrap.dedent(inspect.getsource(choose.choice(functions)))
        tidy = ast.unparse(ast.parse(source))
        changes = list(difflib.unified_diff(source.splitlines(), tidy.splitlines()))
        zlib.compress(pprint.pformat(json.loads(json.dumps(changes, indent=1))).encode())


def doze() -> None:
    while True:
        time.sleep(1)
        json.dumps(list(range(50)))


def start(count: int) -> None:
    busy = os.cpu_count() or 1
    children = [
        subprocess.Popen(
            [sys.executable, __file__, "work" if at < busy else "doze"],
            env={"OTEL_SERVICE_NAME": f"service-{at % SERVICES}"},
            stdout=subprocess.PIPE,
        )
        for at in range(count - 1)
    ]
    if all(child.stdout and child.stdout.readline() for child in children):
        print("ready", flush=True)
        children[0].wait()


if __name__ == "__main__":
    if sys.argv[1].isdigit():
        start(int(sys.argv[1]))
    else:
        print(flush=True)
        work() if sys.argv[1] == "work" else doze()
