"""Forked siblings each compile a function of their own, at the same address and version."""

import os

from burn import spin

for name in ("left", "right", "middle"):
    if not os.fork():
        space = {"spin": spin}
        exec(f"def {name}(): spin(0.15)", space)
        space[name]()
        print(name, os.getpid(), flush=True)
        os._exit(0)
    os.wait()
