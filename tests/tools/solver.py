"""An mpi4py program. Its arguments name the steps that it takes, in order."""

import ctypes
import os
import signal
import sys
from typing import Any

from mpi4py import MPI

BYTES = 1 << 20
world = MPI.COMM_WORLD
state: dict[str, Any] = {"buffer": bytearray(BYTES)}


def cuda(name: str, *arguments: object) -> None:
    if result := getattr(ctypes.CDLL("libcuda.so.1"), name)(*arguments):
        sys.exit(f"{name} gave {result}")


def count_gpus() -> None:
    cuda("cuInit", 0)
    cuda("cuDeviceGetCount", ctypes.byref(ctypes.c_int()))


def make_context() -> None:
    state["context"] = ctypes.c_void_p()
    cuda("cuInit", 0)
    cuda("cuDevicePrimaryCtxRetain", ctypes.byref(state["context"]), 0)


def allocate() -> None:
    make_context()
    state["address"] = ctypes.c_uint64()
    cuda("cuCtxSetCurrent", state["context"])
    cuda("cuMemAlloc_v2", ctypes.byref(state["address"]), ctypes.c_size_t(BYTES))


def release() -> None:
    cuda("cuMemFree_v2", state["address"])
    cuda("cuCtxSetCurrent", None)
    cuda("cuDevicePrimaryCtxRelease_v2", 0)


def switch_on() -> None:
    state["buffer"] = MPI.buffer.fromaddress(state["address"].value, BYTES)


def switch_on_rank_0() -> None:
    if world.rank == 0:
        switch_on()


def reduce() -> None:
    world.Allreduce(MPI.IN_PLACE, [state["buffer"], MPI.INT])  # site reduce


def send() -> None:
    if world.rank == 0:
        world.Send([state["buffer"], MPI.BYTE], 1)  # site send
    else:
        world.Recv([state["buffer"], MPI.BYTE], 0)


def use_framework() -> None:
    import framework

    framework.share(state["buffer"])  # site first
    framework.share(state["buffer"])  # site second


def die() -> None:
    world.Barrier()
    os.kill(os.getpid(), signal.SIGKILL)


def say_if_cuda_is_started() -> None:
    not_initialized = 3
    MPI.Finalize()
    result = ctypes.CDLL("libcuda.so.1").cuCtxGetCurrent(ctypes.byref(ctypes.c_void_p()))
    if result != not_initialized:
        print("CUDA is started")


for step in sys.argv[1:]:
    globals()[step]()
