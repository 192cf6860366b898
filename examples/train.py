"""Data-parallel training of a two-layer network, with mpi4py and CuPy.

It knows nothing of ompi-nccl. Each step sums 16 MiB of gradients over the ranks, on the GPU.
"""

import os
import sys

import cupy
import numpy
from mpi4py import MPI

FEATURES, HIDDEN = 1024, 2048
BATCH = 256
STEPS = 60
LEARNING_RATE = 0.01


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


def main() -> int:
    world = MPI.COMM_WORLD
    local_rank = int(os.getenv("OMPI_COMM_WORLD_LOCAL_RANK", os.getenv("SLURM_LOCALID", "0")))
    gpu = cupy.cuda.Device(local_rank % cupy.cuda.runtime.getDeviceCount())
    gpu.use()

    # Each rank has its own samples of one hidden linear map, and its own first guess.
    inputs = random_matrix(2 * world.rank + 1, BATCH, FEATURES)
    targets = inputs @ random_matrix(0, FEATURES, FEATURES, FEATURES**-0.5)
    weights = random_matrix(2 * world.rank + 2, 2, FEATURES * HIDDEN, HIDDEN**-0.5)
    gradients = cupy.empty_like(weights)
    gpu.synchronize()
    world.Bcast(weights)

    def step() -> cupy.ndarray:
        errors = backpropagate(weights, gradients, inputs, targets)
        gpu.synchronize()
        world.Allreduce(MPI.IN_PLACE, gradients)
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

    if world.rank == 0:
        print(f"ranks={world.size} seconds={seconds:.3f} result={last_loss:.8g}", end=" ")
        print(f"first_loss={first_loss:.8g} steps={STEPS}")
    return 0 if last_loss < first_loss else 1


if __name__ == "__main__":
    sys.exit(main())
