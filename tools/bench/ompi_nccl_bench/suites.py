"""The suites: which work each one times, and by which contenders."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Callable

from .collectives import COLLECTIVES, reduces
from .model import Entry, Setup
from .sizes import KIB, MIB, geometric

SWEEP_SIZES = geometric(16, 256 * MIB, 16)
DUPLICATES = 200
LARGEST_USUALLY_STAGED = 16 * KIB


@dataclass(frozen=True)
class Heat:
    """Entries to time in turns; planning moves each one to the job of its contender."""

    setup: Setup
    entries: list[Entry]
    case: str = ""
    # Only for heats that are not about the suite's collectives and sizes:
    collective: str = ""
    size: int = 0


Heats = Callable[[Setup, str, int], Iterator[Heat]]


@dataclass(frozen=True)
class Suite:
    title: str
    heats: Heats
    sizes: tuple[int, ...]
    collectives: tuple[str, ...] = ("allreduce", "bcast")
    ranks: tuple[int, ...] = (4,)  # empty: one for each GPU, and at least two
    extras: Callable[[Setup], list[Heat]] = field(default=lambda setup: [])
    jobs: int = 1  # more where jobs differ among themselves by as much as the target allows


def entry(column: str, contender: str = "", **fields: str | int) -> Entry:
    return Entry(column, contender or column, fields)


def versus_stock(**fields: str | int) -> list[Entry]:
    return [Entry(name, name, fields) for name in ("plugin", "stock")]


def rank_per_gpu(setup: Setup) -> Setup:
    return replace(setup, ranks_per_gpu=1)


def peers() -> list[Entry]:
    by_hand = entry("by-hand", method="staged-by-hand")
    return [entry("stock"), by_hand, entry("ucc-ucp"), entry("ucc-cuda")]


def sweep(setup: Setup, collective: str, size: int) -> Iterator[Heat]:
    floor = [entry("floor", method="floor")] if collective in ("allreduce", "bcast") else []
    yield Heat(setup, [entry("plugin"), *floor, *peers()])


def dense(setup: Setup, collective: str, size: int) -> Iterator[Heat]:
    yield Heat(setup, [entry("plugin"), *peers()])


def copy_bandwidth(setup: Setup) -> list[Heat]:
    copy = entry("plugin", method="copy")
    return [Heat(setup, [copy], collective="device copy", size=256 * MIB)]


def forms(setup: Setup, collective: str, size: int) -> Iterator[Heat]:
    names = ("blocking", "nonblocking", "persistent")
    yield Heat(setup, [entry(form, "plugin", form=form) for form in names])


def overlap(setup: Setup, collective: str, size: int) -> Iterator[Heat]:
    alone = entry("alone", "plugin", form="nonblocking")
    yield Heat(setup, [alone, entry("exposed", "plugin", method="overlapped")])


def vector(setup: Setup, collective: str, size: int) -> Iterator[Heat]:
    if not reduces(collective):
        typed = entry("plugin", element="float64", stride=2)
        packed = Entry("packed", "plugin", {**typed.fields, "method": "packed-by-hand"})
        yield Heat(setup, [typed, packed])


def types(setup: Setup, collective: str, size: int) -> Iterator[Heat]:
    names = ("float32", "float16", "int8", "float64")
    aligned = [entry(name, "plugin", element=name) for name in names]
    yield Heat(setup, [*aligned, entry("misaligned", "plugin", misalignment=4)])


def kinds(setup: Setup, collective: str, size: int) -> Iterator[Heat]:
    for memory in ("pool", "virtual", "managed", "pinned"):
        # Much managed memory, fought over by several processes, can hang a GPU.
        if memory != "managed" or size <= 16 * MIB:
            yield Heat(setup, versus_stock(memory=memory), memory)


def step(setup: Setup, collective: str, size: int) -> Iterator[Heat]:
    barrier = entry("barrier", "plugin", method="barrier-step")
    yield Heat(setup, [*versus_stock(method="step"), barrier])


def nccl(setup: Setup, collective: str, size: int) -> Iterator[Heat]:
    direct = entry("nccl", method="nccl")
    yield Heat(rank_per_gpu(setup), [entry("plugin"), direct, entry("ucc-nccl")])
    if size <= LARGEST_USUALLY_STAGED:
        yield Heat(replace(rank_per_gpu(setup), route="nccl"), [entry("forced", "plugin"), direct])


def two_level(setup: Setup, collective: str, size: int) -> Iterator[Heat]:
    if setup.ranks % 2 == 0:
        halves = replace(setup, ranks_per_gpu=setup.ranks // 2)
        yield Heat(halves, [entry("plugin"), entry("nccl", method="nccl")])


def host(setup: Setup, collective: str, size: int) -> Iterator[Heat]:
    entries = [*versus_stock(memory="host"), entry("no-accelerator", memory="host")]
    for cuda in ("before", "after"):
        yield Heat(replace(setup, cuda=cuda), entries, f"CUDA {cuda} MPI_Init")


def host_only(setup: Setup, collective: str, size: int) -> Iterator[Heat]:
    yield Heat(replace(setup, cuda="never"), versus_stock(memory="host"))


def host_only_set_up(setup: Setup) -> list[Heat]:
    job = replace(setup, cuda="never")
    return [
        Heat(job, versus_stock(memory="host", method=method), collective=name)
        for name, method in (("MPI_Init", "init"), ("MPI_Comm_dup", "comm-dup"))
    ]


def memory(setup: Setup, collective: str, size: int) -> Iterator[Heat]:
    # Pool memory cannot be mapped by peers, so it takes the most scratch.
    yield Heat(setup, versus_stock(method="footprint", memory="pool"), "first call, pool memory")


def duplicates(setup: Setup) -> list[Heat]:
    many = entry("plugin", method="footprint", duplicates=DUPLICATES)
    return [
        Heat(job, [many], f"{DUPLICATES} duplicates", "allreduce", MIB)
        for job in (setup, rank_per_gpu(replace(setup, ranks=2)))
    ]


def crossover(setup: Setup, collective: str, size: int) -> Iterator[Heat]:
    for route, column in (("staged", "staged"), ("shared", "scratch")):
        pool = entry(column, "plugin", memory="pool")
        yield Heat(replace(setup, route=route), [pool], "pool memory")


def nccl_crossover(setup: Setup, collective: str, size: int) -> Iterator[Heat]:
    for route in ("staged", "nccl"):
        yield Heat(replace(rank_per_gpu(setup), route=route), [entry(route, "plugin")])


ALLREDUCE = ("allreduce",)
CROSSOVER_SIZES = geometric(16, 4 * MIB, 4)

# `memory` is first: within a job it must see the plug-in before anything else has used it.
SUITES = {
    "memory": Suite("Device memory per rank", memory, (256 * MIB,), ALLREDUCE, extras=duplicates),
    "sweep": Suite("Ranks sharing a GPU", sweep, SWEEP_SIZES, ranks=(2, 4, 8, 16)),
    "dense": Suite(
        "Every dense collective", dense, (4 * KIB, 64 * MIB), COLLECTIVES, extras=copy_bandwidth
    ),
    "forms": Suite("Blocking, nonblocking and persistent", forms, (16, 4 * KIB, MIB)),
    "overlap": Suite("Overlap with host work", overlap, (256 * MIB,), ALLREDUCE),
    "vector": Suite("Vector type of 8-byte blocks", vector, (16 * MIB,), ("bcast", "alltoall")),
    "types": Suite("Element types and misalignment", types, (256 * MIB,), ALLREDUCE),
    "kinds": Suite("Kinds of memory", kinds, (16, 64 * KIB, MIB, 16 * MIB), ALLREDUCE),
    "step": Suite("A small kernel on each rank, then the call", step, (16,), ALLREDUCE),
    "nccl": Suite("Through NCCL", nccl, SWEEP_SIZES, ranks=(), jobs=5),
    "two-level": Suite("Two-level plan", two_level, (16 * MIB, 256 * MIB), ranks=(8,), jobs=3),
    "host": Suite("Host buffers with CUDA in use", host, (16, MIB), jobs=5),
    "host-only": Suite(
        "A program without CUDA", host_only, (16,), extras=host_only_set_up, jobs=15
    ),
    "crossover-scratch": Suite("Staging or device scratch", crossover, CROSSOVER_SIZES, ALLREDUCE),
    "crossover-nccl": Suite("Staging or NCCL", nccl_crossover, CROSSOVER_SIZES, ALLREDUCE, ()),
}

CROSSOVERS = ("crossover-scratch", "crossover-nccl")
SUITE_GROUPS = {
    "crossover": CROSSOVERS,
    "targets": tuple(name for name in SUITES if name not in CROSSOVERS),
    "all": tuple(SUITES),
}
