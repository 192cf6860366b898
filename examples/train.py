"""Data-parallel training of a two-layer network, with mpi4py and CuPy.

Each step sums 16 MiB of float32 gradients over the ranks, on the GPU, or 8 MiB of bfloat16. Only
`--gradients bfloat16` needs ompi-nccl.
"""

from __future__ import annotations

import argparse
import os
import sys
from typing import Any

import cupy
import numpy
from mpi4py import MPI

FEATURES, HIDDEN = 1024, 2048
BATCH = 256
STEPS = 60
LEARNING_RATE = 0.01

# A bfloat16 is the upper half of a float32, so these keep it in a uint16. Ties round to even.
to_bfloat16 = cupy.ElementwiseKernel(
    "float32 x",
    "uint16 y",
    "unsigned b = __float_as_uint(x); y = x == x ? (b + 0x7fff + (b >> 16 & 1)) >> 16 : 0x7fc0",
    "to_bfloat16",
)
from_bfloat16 = cupy.ElementwiseKernel(
    "uint16 x", "float32 y", "y = __uint_as_float((unsigned)x << 16)", "from_bfloat16"
)


def random_matrix(seed: int, rows: int, columns: int, scale: float = 1.0) -> cupy.ndarray:
    values = numpy.random.default_rng(seed).standard_normal((rows, columns), dtype=numpy.float32)
    return cupy.asarray(values * scale)


def layers(flat: cupy.ndarray) -> tuple[cupy.ndarray, cupy.ndarray]:
    """Views of both layers in one buffer, so that one call moves them all."""
    return flat[0].reshape(FEATURES, HIDDEN), flat[1].reshape(HIDDEN, FEATURES)


def backpropagate(
    weights: cupy.ndarray, gradients: cupy.ndarray, inputs: cupy.ndarray, targets: cupy.ndarray
) -> cupy.ndarray:
    """Writes the gradients of half the summed squared error, and returns the errors."""
    first, second = layers(weights)
    first_gradient, second_gradient = layers(gradients)
    hidden = cupy.tanh(inputs @ first)
    errors = hidden @ second - targets
    cupy.dot(hidden.T, errors, out=second_gradient)
    cupy.dot(inputs.T, (errors @ second.T) * (1 - hidden * hidden), out=first_gradient)
    return errors


def sum_on_host(addend: Any, total: Any, _: MPI.Datatype) -> None:
    """The user op with which programs sum bfloat16 where MPI has no such type."""
    halves = [numpy.frombuffer(buffer, numpy.uint16) for buffer in (addend, total)]
    first, second = ((half.astype(numpy.uint32) << 16).view(numpy.float32) for half in halves)
    bits = (first + second).view(numpy.uint32)
    halves[1][:] = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16


def type_and_op(mode: str) -> tuple[MPI.Datatype, MPI.Op]:
    if mode == "bfloat16":
        from mpix_bfloat16 import BFLOAT16, SUM

        return BFLOAT16, SUM
    if mode == "user-op":
        return MPI.UINT16_T, MPI.Op.Create(sum_on_host, commute=True)
    return MPI.FLOAT, MPI.SUM


def train(world: MPI.Intracomm, gpu: cupy.cuda.Device, mode: str) -> bool:
    """Prints one line, and returns whether the loss has fallen."""
    # Each rank has its own samples of one hidden linear map, and its own first guess.
    inputs = random_matrix(2 * world.rank + 1, BATCH, FEATURES)
    targets = inputs @ random_matrix(0, FEATURES, FEATURES, FEATURES**-0.5)
    weights = random_matrix(2 * world.rank + 2, 2, FEATURES * HIDDEN, HIDDEN**-0.5)
    gradients = cupy.empty_like(weights)
    summed = gradients if mode == "float32" else cupy.empty(weights.shape, cupy.uint16)
    datatype, op = type_and_op(mode)
    allreduce_seconds = []
    gpu.synchronize()
    world.Bcast(weights)

    def step() -> cupy.ndarray:
        errors = backpropagate(weights, gradients, inputs, targets)
        if summed is not gradients:
            to_bfloat16(gradients, summed)
        gpu.synchronize()
        began = MPI.Wtime()
        world.Allreduce(MPI.IN_PLACE, [summed, datatype], op)
        allreduce_seconds.append(MPI.Wtime() - began)
        if summed is not gradients:
            from_bfloat16(summed, gradients)
        cupy.subtract(weights, gradients * (LEARNING_RATE / (BATCH * world.size)), out=weights)
        return errors

    def loss(errors: cupy.ndarray) -> float:
        mine = numpy.square(cupy.asnumpy(errors), dtype=numpy.float64).mean()
        return float(world.allreduce(mine) / world.size)

    first_loss = loss(step())  # untimed, because CuPy compiles its kernels in it
    start = MPI.Wtime()
    for _ in range(STEPS):
        errors = step()
    last_loss = loss(errors)
    seconds = MPI.Wtime() - start
    # The rank that comes last to a call waits for no other, so its time is that of the call.
    allreduce_ms = 1e3 * numpy.median(numpy.min(world.allgather(allreduce_seconds[1:]), axis=0))

    if world.rank == 0:
        print(f"ranks={world.size} seconds={seconds:.3f} result={last_loss:.8g}", end=" ")
        print(f"first_loss={first_loss:.8g} steps={STEPS}", end=" ")
        print(f"gradients={mode} allreduce_ms={allreduce_ms:.3f}", flush=True)
    return last_loss < first_loss


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--gradients",
        nargs="+",
        choices=("float32", "bfloat16", "user-op"),
        default=["float32"],
        help="how gradients are summed; it trains once for each (user-op: bfloat16 on the host)",
    )
    modes = parser.parse_args().gradients
    local_rank = int(os.getenv("OMPI_COMM_WORLD_LOCAL_RANK", os.getenv("SLURM_LOCALID", "0")))
    gpu = cupy.cuda.Device(local_rank % cupy.cuda.runtime.getDeviceCount())
    gpu.use()
    have_fallen = [train(MPI.COMM_WORLD, gpu, mode) for mode in modes]
    return 0 if all(have_fallen) else 1


if __name__ == "__main__":
    sys.exit(main())
