"""For each code object of some modules, prints its raw line table, then its own reading of it."""

import argparse
import dis
import sys
import tarfile
import typing


def walk(code):
    yield code
    for constant in code.co_consts:
        if hasattr(constant, "co_code"):
            yield from walk(constant)


def lines_of(code):
    if sys.version_info >= (3, 10):
        return [line or 0 for start, end, line in code.co_lines() for _ in range(start, end, 2)]
    starts, lines = dict(dis.findlinestarts(code)), []
    for offset in range(0, len(code.co_code), 2):
        lines.append(starts.get(offset) or lines[-1])
    return lines


sources = ["def f():\n" + "\n" * 70000 + "    return g(\n" + "1,\n" * 300 + ")\n"]
for module in (argparse, tarfile, typing):
    with open(module.__file__, encoding="utf-8") as file:
        sources.append(file.read())
for source in sources:
    for code in walk(compile(source, "source", "exec")):
        table = code.co_linetable if sys.version_info >= (3, 10) else code.co_lnotab
        print(sys.version_info[1], code.co_firstlineno, len(code.co_code), table.hex(" "))
        print(*lines_of(code))
