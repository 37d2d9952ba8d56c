"""Calls FUNCTION of LIBRARY for ever. A line on stdin names another pair to go on with."""

import _ctypes
import ctypes
import select
import sys


def drive(function):
    while not select.select([sys.stdin], [], [], 0)[0]:
        for _ in range(10):
            function(8)


words = sys.argv[1:]
while words:
    library = ctypes.CDLL(words[0])
    function = library[words[1]]
    function(8)
    print("ready", flush=True)
    drive(function)
    words = sys.stdin.readline().split()
    _ctypes.dlclose(library._handle)
