"""The suites: which work each one times, and by which contenders."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

from ompi_nccl.text import counted

from .allocators import ALLOCATOR_SUITES
from .cluster import CLUSTER_SUITES
from .collectives import COLLECTIVES, NEIGHBOR_COLLECTIVES, reduces
from .heats import Heat, Suite, entry, rank_per_gpu, stepped, versus_stock
from .model import Entry, Setup
from .sizes import GIB, KIB, MIB, geometric

SWEEP_SIZES = geometric(16, 256 * MIB, 16)
PEER_SIZES = (*SWEEP_SIZES, 4 * MIB)  # where slices begin, and cost most
DUPLICATES = 200
MOST_SIMULATED_PARTS = 100
LARGEST_USUALLY_STAGED = 16 * KIB
HOST_ROUND_TRIPS = 50  # one is too short to show a tenth of a microsecond
CUDA_UNUSED, CUDA_IN_USE = "CUDA unused", "CUDA in use"
BURST_MESSAGES = 64
LONGEST_PEER_QUEUE = 1000  # without MPS, each message may cost a peer a switch of processes
FORMS = ("blocking", "nonblocking", "persistent")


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
    yield Heat(setup, [entry(form, "plugin", form=form) for form in FORMS])


def overlap(setup: Setup, collective: str, size: int) -> Iterator[Heat]:
    alone = entry("alone", "plugin", form="nonblocking")
    yield Heat(setup, [alone, entry("exposed", "plugin", method="overlapped")])


def vector(setup: Setup, collective: str, size: int) -> Iterator[Heat]:
    if not reduces(collective):
        typed = entry("plugin", element="float64", stride=2)
        packed = Entry("packed", "plugin", {**typed.fields, "method": "packed-by-hand"})
        yield Heat(setup, [typed, packed])


def user_op(setup: Setup, collective: str, size: int) -> Iterator[Heat]:
    if collective == "allreduce":
        for case, stride in (("contiguous", 1), ("vector type", 2)):
            own = entry("plugin", user_op=1, element="float64", stride=stride)
            by_hand = Entry("by-hand", "plugin", {**own.fields, "method": "span-by-hand"})
            yield Heat(setup, [own, by_hand], case)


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
        for name, method in (
            ("MPI_Init", "init"),
            ("MPI_Comm_dup", "comm-dup"),
            ("MPI_Win_create", "new-window"),
        )
    ]


def beside(setup: Setup, case: str, baselines: list[Entry], **fields: str | int) -> Heat:
    """The plug-in and its peers do what `fields` say."""
    plugin, *others = (Entry(name, name, fields) for name in ("plugin", "stock", "ucx"))
    entries = [plugin, *baselines, *others]
    return Heat(replace(setup, cuda="after"), entries, case, peers_start_cuda_first=True)


def exchange(setup: Setup, case: str = "", element: str = "float32", **fields: str) -> Heat:
    """The floor always has memory that it can map, whatever `fields` give the others."""
    floor = entry("floor", method="floor", element=element)
    return beside(setup, case, [floor], element=element, **fields)


def messages(setup: Setup, collective: str, size: int) -> Iterator[Heat]:
    yield stepped(exchange(setup))


def faces(setup: Setup, collective: str, size: int) -> Iterator[Heat]:
    yield stepped(exchange(setup, f"{math.isqrt(size // 8)}-cube", "float64"))


def burst(setup: Setup, collective: str, size: int) -> Iterator[Heat]:
    if BURST_MESSAGES * size <= GIB:
        by_hand = entry("by-hand", "plugin", method="staged-by-hand", parts=BURST_MESSAGES)
        yield stepped(beside(setup, "", [by_hand], parts=BURST_MESSAGES))


def computing(setup: Setup, collective: str, size: int) -> Iterator[Heat]:
    for ms in (1, 5):
        case, alone = f"{ms} ms of work", entry("alone", "plugin")
        yield stepped(beside(setup, case, [alone], method="computing", work_us=1000 * ms))


def kernel_after(setup: Setup, collective: str, size: int) -> Iterator[Heat]:
    alone = entry("alone", "plugin")
    yield stepped(beside(setup, "", [alone], method="kernel-after", work_us=5000))


def buffered(setup: Setup, collective: str, size: int) -> Iterator[Heat]:
    by_hand = entry("by-hand", "plugin", method="copied-by-hand")
    for call, method in (("Sendrecv_replace", "replace"), ("Bsend", "bsend")):
        yield stepped(beside(setup, call, [by_hand], method=method))


def queues(setup: Setup, collective: str, size: int) -> Iterator[Heat]:
    for kind, method in (("outstanding", "receives-first"), ("unexpected", "sends-first")):
        for parts in geometric(100, min(100_000, GIB // size), 10):
            heat = stepped(beside(setup, f"{parts:,} {kind}", [], method=method, parts=parts))
            entries = heat.entries if parts <= LONGEST_PEER_QUEUE else heat.entries[:1]
            yield replace(heat, entries=entries, on_simulator=parts <= MOST_SIMULATED_PARTS)


def neighbor(setup: Setup, collective: str, size: int) -> Iterator[Heat]:
    for form in FORMS:
        yield exchange(setup, form, form=form)


def pool(setup: Setup, collective: str, size: int) -> Iterator[Heat]:
    yield exchange(setup, memory="pool")


def one_sided(setup: Setup, case: str, *entries: Entry) -> Heat:
    """Stock Open MPI refuses device memory in a window."""
    floor = entry("floor", method="floor")
    return Heat(replace(setup, cuda="after"), [*entries, floor], case)


def put_get(setup: Setup, collective: str, size: int) -> Iterator[Heat]:
    for call in ("Put", "Get"):
        yield one_sided(setup, call, entry("plugin", method=call.lower()))


def allocated(setup: Setup, collective: str, size: int) -> Iterator[Heat]:
    for call, copy in (("Put", "copy-down"), ("Get", "copy-up")):
        entries = [
            entry("plugin", method=f"{call.lower()}-allocated"),
            entry("cuMemcpy", "floor", method=copy),
        ]
        yield Heat(replace(setup, cuda="after"), entries, call)


def fence(setup: Setup, collective: str, size: int) -> Iterator[Heat]:
    yield one_sided(setup, "", entry("plugin", method="fence"), entry("messages", "plugin"))


def host_windows(setup: Setup, collective: str, size: int) -> Iterator[Heat]:
    entries = versus_stock(method="fence", memory="host")
    for cuda, case in (("never", CUDA_UNUSED), ("after", CUDA_IN_USE)):
        yield Heat(replace(setup, cuda=cuda), entries, case)


def host_ping_pong(**fields: str) -> list[Entry]:
    work: dict[str, str | int] = {"memory": "host", "round_trips": HOST_ROUND_TRIPS, **fields}
    return [Entry(name, name, work) for name in ("plugin", "no-accelerator", "stock")]


def host_messages(setup: Setup, collective: str, size: int) -> Iterator[Heat]:
    for form, suffix in (("blocking", ""), ("nonblocking", ", nonblocking")):
        entries, in_use = host_ping_pong(form=form), replace(setup, cuda="after")
        yield Heat(replace(setup, cuda="never"), entries, CUDA_UNUSED + suffix)
        yield Heat(in_use, entries, CUDA_IN_USE + suffix, peers_start_cuda_first=True)


def idle_windows(setup: Setup) -> list[Heat]:
    entries = host_ping_pong(method="idle-windows")
    return [Heat(replace(setup, cuda="never"), entries, "300 idle windows", "ping-pong", 16)]


def memory(setup: Setup, collective: str, size: int) -> Iterator[Heat]:
    # Pool memory cannot be mapped by peers, so it takes the most scratch.
    yield Heat(setup, versus_stock(method="footprint", memory="pool"), "first call, pool memory")


def duplicates(setup: Setup) -> list[Heat]:
    many = entry("plugin", method="footprint", duplicates=DUPLICATES)
    return [
        Heat(job, [many], f"{DUPLICATES} duplicates", "allreduce", MIB)
        for job in (setup, rank_per_gpu(replace(setup, ranks=2)))
    ]


def mixed(setup: Setup, collective: str, size: int) -> Iterator[Heat]:
    yield Heat(setup, [*versus_stock(method="mixed"), entry("apart", "plugin", method="apart")])


def busy(setup: Setup, collective: str, size: int) -> Iterator[Heat]:
    yield Heat(setup, versus_stock(method="busy"))


def whole_gpu(setup: Setup, collective: str, size: int) -> Iterator[Heat]:
    yield Heat(setup, versus_stock(method="whole-gpu"))


def fresh(setup: Setup, collective: str, size: int) -> Iterator[Heat]:
    yield Heat(setup, versus_stock(method="fresh"))


def arena(setup: Setup, collective: str, size: int) -> Iterator[Heat]:
    if collective == "allreduce":
        small = entry("small allocation", "plugin", method="rotation")
        yield Heat(setup, [entry("plugin", method="arena"), small])


def in_parts(setup: Setup, method: str, parts: int, noun: str) -> Heat:
    work = entry("plugin", method=method, parts=parts)
    return Heat(setup, [work], counted(parts, noun), on_simulator=parts <= MOST_SIMULATED_PARTS)


def outstanding(setup: Setup, collective: str, size: int) -> Iterator[Heat]:
    for calls in geometric(100, 100_000, 10):
        if collective == "allreduce" and calls * size <= GIB:
            yield in_parts(setup, "outstanding", calls, "call")


def rotation(setup: Setup, collective: str, size: int) -> Iterator[Heat]:
    for buffers in (1, 100, 2000):
        if collective == "allreduce" and buffers * size <= GIB:
            yield in_parts(setup, "rotation", buffers, "buffer")


def crossover(setup: Setup, collective: str, size: int) -> Iterator[Heat]:
    for route, column in (("staged", "staged"), ("shared", "scratch")):
        work = entry(column, "plugin", memory="pool")
        yield Heat(replace(setup, route=route), [work], "pool memory")


def nccl_crossover(setup: Setup, collective: str, size: int) -> Iterator[Heat]:
    for route in ("staged", "nccl"):
        yield Heat(replace(rank_per_gpu(setup), route=route), [entry(route, "plugin")])


def peer_crossover(setup: Setup, collective: str, size: int) -> Iterator[Heat]:
    for route in ("peer", "nccl"):
        work = entry(route, "plugin")
        yield Heat(replace(rank_per_gpu(setup), route=route), [work])


def peer(setup: Setup, collective: str, size: int) -> Iterator[Heat]:
    floor = [entry("floor", method="floor")] if collective in ("allreduce", "bcast") else []
    yield Heat(replace(rank_per_gpu(setup), route="peer"), [entry("plugin"), *floor])


def unattended(setup: Setup, collective: str, size: int) -> Iterator[Heat]:
    entries = [
        entry("alone", "plugin", form="nonblocking"),
        entry("exposed", "plugin", method="unattended"),
    ]
    # This keeps it out of jobs that call NCCL directly, where requests wait for MPI calls.
    setup = replace(setup, cuda="after")
    yield Heat(setup, entries)
    for route in ("peer", "nccl"):
        job = replace(rank_per_gpu(setup), route=route)
        yield Heat(job, entries, f"route {route}")


def threads(setup: Setup, collective: str, size: int) -> Iterator[Heat]:
    for level in ("single", "multiple"):
        job = replace(rank_per_gpu(setup), route="nccl", threads=level == "multiple")
        yield Heat(job, [entry(level, "plugin")])


def stream(setup: Setup, collective: str, size: int) -> Iterator[Heat]:
    if collective == "allreduce":
        ordered = (entry(name, "plugin", method=name) for name in ("queued", "graph"))
        yield Heat(setup, [entry("blocking", "plugin", method="step"), *ordered])


def replay(setup: Setup) -> list[Heat]:
    work = entry("plugin", method="replay")
    return [Heat(setup, [work], "", "allreduce", 4 * setup.ranks)]


ALLREDUCE, RING = ("allreduce",), ("ring",)
CROSSOVER_SIZES = geometric(16, 4 * MIB, 4)

# `memory` is first: within a job it must see the plug-in before anything else has used it.
# `rotation` follows all that can share its job, because it leaves thousands of buffers behind.
SUITES = {
    "memory": Suite("Device memory per rank", memory, (256 * MIB,), ALLREDUCE, extras=duplicates),
    "sweep": Suite("Ranks sharing a GPU", sweep, SWEEP_SIZES, ranks=(2, 4, 8, 16)),
    "dense": Suite(
        "Every dense collective", dense, (4 * KIB, 64 * MIB), COLLECTIVES, extras=copy_bandwidth
    ),
    "forms": Suite("Blocking, nonblocking and persistent", forms, (16, 4 * KIB, MIB)),
    "overlap": Suite("Overlap with host work", overlap, (256 * MIB,), ALLREDUCE),
    "vector": Suite("Vector type of 8-byte blocks", vector, (16 * MIB,), ("bcast", "alltoall")),
    "user-op": Suite("A user-defined op", user_op, (4 * MIB,), ALLREDUCE),
    "types": Suite("Element types and misalignment", types, (256 * MIB,), ALLREDUCE),
    "kinds": Suite("Kinds of memory", kinds, (16, 64 * KIB, MIB, 16 * MIB), ALLREDUCE),
    "step": Suite("A small kernel on each rank, then the call", step, (16,), ALLREDUCE),
    "nccl": Suite("Through NCCL", nccl, SWEEP_SIZES, ranks=(), jobs=5),
    "two-level": Suite("Two-level plan", two_level, (16 * MIB, 256 * MIB), ranks=(8,), jobs=3),
    "peer": Suite("The peer route", peer, PEER_SIZES, ranks=(2, 4)),
    "unattended": Suite(
        "A request while the host makes no MPI call", unattended, (MIB, 16 * MIB), ALLREDUCE
    ),
    "threads": Suite(
        "Blocking calls by thread level", threads, (16, 64 * KIB), ALLREDUCE, (), jobs=5
    ),
    "stream": Suite(
        "A small kernel and a call in stream order",
        stream,
        (16,),
        ALLREDUCE,
        ranks=(4, 8),
        both_mps_modes=True,
    ),
    "replay": Suite(
        "A million replayed steps, each",
        lambda setup, collective, size: iter(()),
        (),
        extras=replay,
        both_mps_modes=True,
    ),
    "host": Suite("Host buffers with CUDA in use", host, (16, MIB), jobs=5),
    "host-only": Suite(
        "A program without CUDA", host_only, (16,), extras=host_only_set_up, jobs=15
    ),
    "host-messages": Suite(
        "Host messages, one way",
        host_messages,
        (0, 16),
        ("ping-pong",),
        extras=idle_windows,
        jobs=7,
    ),
    "ping-pong": Suite(
        "Ping-pong, one way",
        messages,
        (16, 4 * KIB, 64 * KIB, MIB, 64 * MIB),
        ("ping-pong",),
        both_mps_modes=True,
    ),
    "halo": Suite(
        "A halo of 26 messages", messages, (512, 64 * KIB, MIB), ("halo",), both_mps_modes=True
    ),
    "faces": Suite(
        "Six faces of a cube, as subarray types",
        faces,
        (8 * KIB, 128 * KIB),
        ("faces",),
        both_mps_modes=True,
        largest_simulated=512,
    ),
    "burst": Suite("64 small messages", burst, (8,), RING, both_mps_modes=True),
    "computing": Suite(
        "Time in Waitall after host work", computing, (256 * MIB,), RING, both_mps_modes=True
    ),
    "kernel-after": Suite(
        "A 5 ms kernel before Waitall", kernel_after, (4 * KIB, MIB), RING, both_mps_modes=True
    ),
    "buffered": Suite(
        "Sendrecv_replace and Bsend", buffered, (16 * MIB,), RING, both_mps_modes=True
    ),
    "neighbor": Suite(
        "Neighbourhood collectives on a ring",
        neighbor,
        (16, 64 * KIB, 16 * MIB),
        NEIGHBOR_COLLECTIVES,
        both_mps_modes=True,
    ),
    "pool": Suite(
        "Messages and Allreduce on pool memory",
        pool,
        (MIB, 16 * MIB),
        ("ping-pong", "halo", "allreduce"),
        both_mps_modes=True,
    ),
    "put-get": Suite(
        "Put or Get, and a flush",
        put_get,
        (16, 4 * KIB, 64 * KIB, MIB, 64 * MIB),
        ("ping-pong",),
        both_mps_modes=True,
    ),
    "allocated": Suite(
        "Put or Get on an MPI_Win_allocate window", allocated, (MIB, 64 * MIB), ("ping-pong",)
    ),
    "fence": Suite(
        "A fence epoch of 26 Puts", fence, (512, 64 * KIB, MIB), ("halo",), both_mps_modes=True
    ),
    "host-windows": Suite("26 Puts on host memory", host_windows, (512,), ("halo",), jobs=5),
    "queues": Suite("Total time of many queued messages", queues, (8,), RING, both_mps_modes=True),
    "mixed": Suite("A device call and a host call in each step", mixed, (256 * KIB,), ALLREDUCE),
    "busy": Suite("Beside a 100 ms kernel on a blocking stream", busy, (4 * KIB,), ALLREDUCE),
    "whole-gpu": Suite(
        "Beside 40 ms kernels that hold every multiprocessor",
        whole_gpu,
        (8, MIB),
        (*ALLREDUCE, *RING),
        both_mps_modes=True,
    ),
    "fresh": Suite(
        "From new buffers, beside an 8 ms kernel", fresh, (MIB,), RING, both_mps_modes=True
    ),
    "arena": Suite("In allocations that fill the card", arena, (MIB,), ALLREDUCE, ranks=(8,)),
    "outstanding": Suite("Total time of many outstanding calls", outstanding, (16,), ALLREDUCE),
    "rotation": Suite("Many buffers in rotation", rotation, (4 * KIB,), ALLREDUCE),
    **ALLOCATOR_SUITES,
    "crossover-scratch": Suite("Staging or device scratch", crossover, CROSSOVER_SIZES, ALLREDUCE),
    "crossover-nccl": Suite("Staging or NCCL", nccl_crossover, CROSSOVER_SIZES, ALLREDUCE, ()),
    "crossover-peer": Suite(
        "The peer route or NCCL", peer_crossover, geometric(64 * KIB, 256 * MIB, 4), ALLREDUCE, ()
    ),
    **CLUSTER_SUITES,
}

CROSSOVERS = ("crossover-scratch", "crossover-nccl", "crossover-peer")
MESSAGES = tuple("ping-pong halo faces burst computing kernel-after buffered queues".split())
SUITE_GROUPS = {
    "crossover": CROSSOVERS,
    "messages": MESSAGES,
    "exchanges": ("host-messages", *MESSAGES, "neighbor", "pool"),
    "one-sided": ("put-get", "allocated", "fence", "host-windows"),
    "several-gpus": ("peer", "unattended", "threads", "stream", "replay"),
    "pitfalls": ("mixed", "busy", "whole-gpu", "fresh", "arena", "outstanding", "rotation"),
    "allocators": tuple(ALLOCATOR_SUITES),
    "cluster": tuple(CLUSTER_SUITES),
    "targets": tuple(name for name in SUITES if name not in (*CROSSOVERS, *CLUSTER_SUITES)),
    "all": tuple(name for name in SUITES if name not in CLUSTER_SUITES),
}
