"""Runs machine code of its own making, and names it in a perf map that is as argv[1] says."""

import ctypes
import mmap
import os
import platform
import sys

# A frame pointer is set up, and a register counts down from 2**20.
CODE = {
    "x86_64": "55 4889e5 b900001000 ffc9 75fc 5d 90 c3",
    "aarch64": "fd7bbfa9 fd030091 0002a052 00040071 e1ffff54 fd7bc1a8 c0035fd6",
}

# To the kernel, shared memory is a file, and one that is not ELF.
access = mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC
if sys.argv[1] == "device":
    memory = mmap.mmap(os.open("/dev/zero", os.O_RDWR), 4096, mmap.MAP_PRIVATE, access)
else:
    sharing = mmap.MAP_SHARED if sys.argv[1] == "shared" else mmap.MAP_PRIVATE
    memory = mmap.mmap(-1, 4096, sharing, access)
memory.write(bytes.fromhex(CODE[platform.machine()]))
address = ctypes.addressof(ctypes.c_char.from_buffer(memory))

path = f"/tmp/perf-{os.getpid()}.map"
with open(path, "wb") as file:
    if sys.argv[1] == "malformed":
        file.write(b"\xff\0 nonsense\n%x -5 negative\n%x" % (address, address))
    else:
        file.write(b"%x 40 overwritten\n%x 40 made;up\x1b[0m\n" % (address, address))
if sys.argv[1] == "stale":
    os.utime(path, (0, 1e9))


def drive():
    function = ctypes.CFUNCTYPE(None)(address)
    while True:
        function()


print("ready", flush=True)
drive()
