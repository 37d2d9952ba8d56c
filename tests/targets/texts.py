"""Spins in functions with awkward names, files and line numbers."""

import os

from burn import spin


def run(name, file, padding=0):
    space = {"spin": spin}
    source = "def f():\n" + "    x = 1\n" * padding + "    spin(0.1)\n"
    exec(compile(source, file, "exec"), space)
    names = {key: name for key in ("co_name", "co_qualname") if hasattr(run.__code__, key)}
    space["f"].__code__ = space["f"].__code__.replace(**names)
    space["f"]()


run("größe", "café.py")
run("функция", "модуль.py")
run("\U00020bb7\U0001d523", "\U0001f40d.py")
run("raw_path", os.fsdecode(b"bad\xff\xfe.py"))
run("evil\x1b[2J\nname", "x.py")
run("n" * 3000 + "\u0100", "long.py")
run("far_down", "tall.py", padding=49998)
