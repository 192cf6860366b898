"""The suites that run between nodes: real ones, or ones that this machine poses as."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from .heats import Heat, Suite, entry, rank_per_gpu, stepped, versus_stock
from .model import Setup
from .sizes import KIB, MIB

LARGEST_SMALL = 4 * KIB
LARGEST_GATHERED = 256 * MIB
POSED_RANKS = (4, 8)
SHARED_NODE_RANKS = 4
PUTS = (1000, 4000, 16_000)


def layouts(setup: Setup) -> Iterator[Setup]:
    """Posed nodes have one rank each and, if there are enough, also several on one GPU."""
    setup = rank_per_gpu(setup)
    if setup.nodes > 1:
        yield setup
        return
    yield replace(setup, nodes=setup.ranks, posed=True)
    nodes, left_over = divmod(setup.ranks, SHARED_NODE_RANKS)
    if nodes > 1 and not left_over:
        yield replace(setup, nodes=nodes, ranks_per_gpu=SHARED_NODE_RANKS, posed=True)


def first_layout(setup: Setup) -> Setup:
    return next(layouts(setup))


def collectives(setup: Setup, collective: str, size: int) -> Iterator[Heat]:
    if collective == "allgather" and size * setup.ranks > LARGEST_GATHERED:
        size = LARGEST_GATHERED // setup.ranks
    entries = [*versus_stock(), entry("nccl", method="nccl")]
    if collective in ("allreduce", "bcast") and size <= LARGEST_SMALL:
        entries.append(entry("host", "plugin", memory="host"))
    for job in layouts(setup):
        yield Heat(job, entries, size=size)


def messages(setup: Setup, collective: str, size: int) -> Iterator[Heat]:
    entries = [*versus_stock(), entry("pinned", "plugin", memory="pinned")]
    if collective == "ping-pong":
        pair = replace(first_layout(setup), ranks=2, nodes=2)
        yield stepped(Heat(pair, entries))
    elif size <= MIB:
        for job in layouts(setup):
            yield stepped(Heat(job, entries))


def host(setup: Setup, collective: str, size: int) -> Iterator[Heat]:
    for job in layouts(setup):
        yield Heat(replace(job, cuda="never"), versus_stock(memory="host"))


def requests(setup: Setup, collective: str, size: int) -> Iterator[Heat]:
    entries = [
        entry("alone", "plugin", form="nonblocking"),
        entry("exposed", "plugin", method="unattended"),
    ]
    # This keeps them out of jobs that call NCCL directly, where requests do not go by NCCL.
    job = replace(first_layout(setup), cuda="after")
    yield Heat(job, entries, "one thread")
    yield Heat(replace(job, threads=True), entries, "MPI_THREAD_MULTIPLE")


def puts(setup: Setup, collective: str, size: int) -> Iterator[Heat]:
    for count in PUTS:
        work = entry("plugin", method="many-puts", parts=count)
        yield Heat(first_layout(setup), [work], f"{count:,} Puts", on_simulator=count == PUTS[0])


between_nodes = partial(Suite, ranks=POSED_RANKS, jobs=5, between_nodes=True)

CLUSTER_SUITES = {
    "cluster-calls": between_nodes(
        "Collectives between nodes",
        collectives,
        (16, 256, 4 * KIB, 64 * KIB, 256 * KIB, MIB, 4 * MIB, 64 * MIB),
        ("allreduce", "bcast", "allgather", "alltoall"),
    ),
    "cluster-messages": between_nodes(
        "Messages between nodes",
        messages,
        (16, 512, 64 * KIB, MIB, 64 * MIB),
        ("ping-pong", "halo"),
    ),
    "cluster-host": between_nodes("Host buffers between nodes", host, (16, 64 * KIB, MIB, 4 * MIB)),
    "cluster-requests": between_nodes(
        "A request between nodes, with no MPI call",
        requests,
        (16 * MIB,),
        ("allreduce",),
        ranks=(4,),
    ),
    "cluster-puts": between_nodes(
        "An epoch of Puts between nodes", puts, (8,), ("ring",), ranks=(4,)
    ),
}
