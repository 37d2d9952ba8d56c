"""Breaks its own debug offsets, frame list or thread list, and spins. For CPython 3.14."""

import ctypes
import sys
import threading

# Positions in _Py_DebugOffsets.
THREAD_NEXT, THREAD_FRAME, FRAME_PREVIOUS = 192, 208, 256

runtime = ctypes.addressof(ctypes.c_char.in_dll(ctypes.pythonapi, "_PyRuntime"))
ctypes.pythonapi.PyThreadState_Get.restype = ctypes.c_void_p


def word(address):
    return ctypes.c_uint64.from_address(address)


def member(address, position):
    return word(address + word(runtime + position).value)


def offsets():
    ctypes.memset(runtime + 24, 0x55, 400)
    forever()


def frames(depth=5):
    if depth:
        return frames(depth - 1)
    current = member(ctypes.pythonapi.PyThreadState_Get(), THREAD_FRAME)
    leaf = frame = current.value
    for _ in range(4):
        frame = member(frame, FRAME_PREVIOUS).value
    member(frame, FRAME_PREVIOUS).value = leaf
    forever()


def threads():
    def loop_on_itself():
        state = ctypes.pythonapi.PyThreadState_Get()
        member(state, THREAD_NEXT).value = state
        looped.set()
        threading.Event().wait()

    looped = threading.Event()
    threading.Thread(target=loop_on_itself).start()
    looped.wait()
    forever()


def forever():
    print("ready", flush=True)
    while True:
        pass


globals()[sys.argv[1]]()
