"""The suites on memory from frameworks' allocators, each beside the same work on plain memory."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from .heats import Heat, Suite, entry, stepped, versus_stock
from .model import Entry, Setup
from .sizes import GIB, KIB, MIB

PLAIN = "cudaMalloc"
PIECES = {"2 MiB pieces": "small-pieces", "20 MiB pieces": "large-pieces"}
WINDOW_ACCESSES = (("Get", 100, 16 * KIB), ("Put", 5000, 8), ("Put", 50_000, 8))
MOST_SIMULATED_ACCESSES = 100


def heat(setup: Setup, entries: list[Entry], case: str = "") -> Heat:
    """Frameworks start CUDA after MPI_Init."""
    return Heat(replace(setup, cuda="after"), entries, case, peers_start_cuda_first=True)


def pooled(**fields: str | int) -> list[Entry]:
    return [
        Entry("plugin", "plugin", {**fields, "memory": "pool"}),
        Entry(PLAIN, "plugin", fields),
    ]


def expandable(setup: Setup, collective: str, size: int) -> Iterator[Heat]:
    pieces = [entry(column, "plugin", memory=memory) for column, memory in PIECES.items()]
    yield heat(setup, [*pieces, entry(PLAIN, "plugin")])


def pool_calls(setup: Setup, collective: str, size: int) -> Iterator[Heat]:
    yield heat(setup, pooled(), "back to back")
    if size <= MIB:
        yield stepped(heat(setup, pooled(), "after a kernel"))


def pool_messages(setup: Setup, collective: str, size: int) -> Iterator[Heat]:
    if collective == "ping-pong" or size <= MIB:
        yield stepped(heat(setup, pooled()))


def pool_burst(setup: Setup) -> list[Heat]:
    burst = stepped(heat(setup, pooled(parts=64), "64 messages"))
    return [replace(burst, collective="ring", size=8)]


def pool_window(setup: Setup, collective: str, size: int) -> Iterator[Heat]:
    for call, count, usual_size in WINDOW_ACCESSES:
        if (size > KIB) == (usual_size > KIB):
            entries = pooled(method=f"many-{call.lower()}s", parts=count)
            simulated = count <= MOST_SIMULATED_ACCESSES
            yield replace(heat(setup, entries, f"{count:,} {call}s"), on_simulator=simulated)


def beside_hand(setup: Setup, method: str, memory: str, case: str = "") -> Heat:
    by_hand = entry("by-hand", "plugin", method=f"{method}-by-hand", memory=memory)
    return heat(setup, [*versus_stock(method=method, memory=memory), by_hand], case)


def managed(setup: Setup, collective: str, size: int) -> Iterator[Heat]:
    # Much managed memory, fought over by several processes, can hang a GPU.
    if collective == "allreduce" and size <= MIB:
        yield beside_hand(setup, "cpu-wrote", "managed", "the CPU wrote")
        yield beside_hand(setup, "kernel-wrote", "managed", "a kernel wrote")


def short_lived(setup: Setup, collective: str, size: int) -> Iterator[Heat]:
    if collective == "allreduce":
        yield beside_hand(setup, "short-lived", "device")


suite = partial(Suite, collectives=("allreduce",), both_mps_modes=True)

# `short-lived` is last, since the plug-ins are slower to map new buffers after it.
ALLOCATOR_SUITES = {
    "expandable": suite("Virtual memory in pieces", expandable, (16, 64 * MIB, 2 * GIB)),
    "pool-calls": suite(
        "Collectives on the default pool", pool_calls, (16, 4 * KIB, 64 * KIB, MIB, 64 * MIB)
    ),
    "pool-messages": suite(
        "Messages from the default pool",
        pool_messages,
        (512, 64 * KIB, 64 * MIB),
        collectives=("ping-pong", "halo"),
        extras=pool_burst,
    ),
    "pool-window": suite(
        "A window in the default pool", pool_window, (8, 16 * KIB), collectives=("ring",)
    ),
    "managed": suite("Managed memory", managed, (16,)),
    "short-lived": suite("Buffers that are used four times and freed", short_lived, (8, 64 * KIB)),
}
