"""Calls MPI through binding.c from all kinds of frame and thread. It needs no package."""

import atexit
import ctypes
import sys
import threading
from typing import Iterator

unlocked = ctypes.CDLL(sys.argv[1], ctypes.RTLD_GLOBAL)  # gives up the GIL in each call
locked = ctypes.PyDLL(sys.argv[1])  # keeps it


class Made:
    def __init__(self, size: int) -> None:
        unlocked.broadcast(size)  # site constructor

    def __del__(self) -> None:
        unlocked.broadcast(4)  # site destructor


def generate() -> Iterator[None]:
    yield unlocked.broadcast(5)  # site generator


def listen(size: int) -> None:
    unlocked.broadcast_when_told(size)  # site thread


def leave() -> None:
    unlocked.broadcast(7)  # site atexit


unlocked.start()
unlocked.broadcast(1)  # site unlocked
locked.broadcast(2)  # site locked
for _ in range(100):  # Python rewrites code that runs often.
    Made(3)
list(generate())
unlocked.broadcast_in_new_thread()

# This thread makes its call while the main one holds the GIL and waits for it.
threading.Thread(target=listen, args=(6,)).start()
unlocked.await_listener()
locked.tell()

# This one makes its call after Python has shut down.
threading.Thread(target=listen, args=(21,), daemon=True).start()
unlocked.await_listener()
atexit.register(leave)
