"""The dense collectives, and the memory traffic that each one cannot avoid."""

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


def reduces(collective: str) -> bool:
    return "reduce" in collective or "scan" in collective


def fits(collective: str, count: int, ranks: int) -> bool:
    """Whether each rank gets an element, and every displacement fits MPI's int."""
    if collective.startswith(("alltoall", "reduce_scatter")):
        return count >= ranks
    return not collective.endswith("v") or count * ranks < 1 << 31
