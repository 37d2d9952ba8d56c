"""Spins in the main interpreter, then in another on the same thread, then in the main again."""

import importlib
import os
import sys

from burn import spin

module = importlib.import_module(
    "_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters"
)
SOURCE = f"""
import sys
sys.path.insert(0, {os.path.dirname(os.path.abspath(__file__))!r})
from burn import spin
def inside():
    spin(0.2)
inside()
"""


def outside():
    spin(0.1)


outside()
other = module.create()
module.run_string(other, SOURCE)
outside()
print(int(other))
module.destroy(other)
