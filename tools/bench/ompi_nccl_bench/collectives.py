"""The calls that can be timed, and the memory traffic that a dense collective cannot avoid."""

from __future__ import annotations

from typing import Callable

# Bytes read plus bytes written by n ranks together, in units of the message size.
TRAFFIC: dict[str, Callable[[int], int]] = {
    "allreduce": lambda n: 2 * n,
    "bcast": lambda n: n,
    "reduce": lambda n: n + 1,
    "reduce_scatter": lambda n: n + 1,
    "reduce_scatter_block": lambda n: n + 1,
    "allgather": lambda n: n + n * n,
    "allgatherv": lambda n: n + n * n,
    "alltoall": lambda n: 2 * n,
    "alltoallv": lambda n: 2 * n,
    "alltoallw": lambda n: 2 * n,
    "gather": lambda n: 2 * n,
    "gatherv": lambda n: 2 * n,
    "scatter": lambda n: 2 * n,
    "scatterv": lambda n: 2 * n,
    "scan": lambda n: 2 * n,
    "exscan": lambda n: 2 * (n - 1),
}
COLLECTIVES = tuple(TRAFFIC)
NEIGHBOR_COLLECTIVES = tuple(
    f"neighbor_{name}" for name in ("allgather", "allgatherv", "alltoall", "alltoallv", "alltoallw")
)
EXCHANGES = ("ping-pong", "ring", "halo", "faces", *NEIGHBOR_COLLECTIVES)
CALLS = (*COLLECTIVES, *EXCHANGES)
# Elements in one message. Beyond these, a rank's 26 messages or its cube would take gigabytes,
# and the buffer for a ring's MPI_Bsend would not fit MPI's int.
LARGEST_COUNTS = {"halo": 1 << 24, "faces": 512 * 512, "ring": 1 << 27}


def reduces(collective: str) -> bool:
    return "reduce" in collective or "scan" in collective


def fits(collective: str, count: int, ranks: int) -> bool:
    """Whether each rank gets an element, and every displacement fits MPI's int."""
    if collective in LARGEST_COUNTS:
        return count <= LARGEST_COUNTS[collective]
    if collective.startswith(("alltoall", "reduce_scatter")):
        return count >= ranks
    return not collective.endswith("v") or count * ranks < 1 << 31
