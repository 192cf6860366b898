"""Jobs on memory use, contexts, threads, faults and bad input, and the soak."""

from __future__ import annotations

from typing import Any

from .job import (
    APART,
    ASAN,
    BOTH_ROUTES,
    BY_MESSAGES,
    FIXED_LAUNCHER,
    GRAPHS,
    PAIRS,
    SHARED,
    Job,
    Layout,
    host_ids,
    nccl,
    on,
    one_gpu,
)

TWO = (one_gpu(2), host_ids(0, 1))
ALL_SANITIZERS = ("address", "thread")
TWO_SIMULATED: dict[str, Any] = {"env": {"ONC_SIM_DEVICES": 2}, "driver": "sim"}
STAGED = "staged through the host"

MEMORY = [
    *on(BOTH_ROUTES, "memory-same-address", "memory_use same-address-again", sanitizers=ASAN),
    *(
        Job(
            f"memory-levels-{layout.name}",
            "memory_use back-when-asked back-while-idle duplicates split-cycles",
            layout,
            mca=mca,
            alone=True,
            leaves_no_files=True,
        )
        for layout, mca in ((one_gpu(3), FIXED_LAUNCHER), (host_ids(0, 0, 1), {}))
    ),
    *on((one_gpu(2),), "memory-own", "memory_use own-memory", alone=True),
    *on(
        (APART,),
        "memory-nccl-limit",
        "memory_use nccl-limit --limit=2",
        mca=nccl(max_nccl_comms=2),
        noisy=True,
    ),
]


def visible(name: str, route: str, *lists: str) -> Job:
    return Job(
        f"contexts-visible-{name}",
        "collectives dense",
        one_gpu(len(lists)),
        rank_env={rank: {"CUDA_VISIBLE_DEVICES": text} for rank, text in enumerate(lists)},
        route=route,
        **TWO_SIMULATED,
    )


def lifetime(
    case: str, layouts: tuple[Layout, ...] = TWO, more: str = "", **options: Any
) -> list[Job]:
    return on(layouts, f"lifetimes-{case}", f"lifetimes {case} {more}", **options)


CONTEXTS = [
    *on(
        (one_gpu(3), host_ids(0, 0, 1)),
        "contexts",
        "contexts --threads --unprimed no-current-context other-context-current created-context "
        "no-context-and-no-data",
        sanitizers=ALL_SANITIZERS,
    ),
    *on(
        BOTH_ROUTES,
        "threads",
        f"contexts --threads concurrent-threads {GRAPHS}",
        sanitizers=ALL_SANITIZERS,
    ),
    *on(
        (SHARED,),
        "contexts-devices",
        "contexts switch-device buffers-on-two-devices",
        sanitizers=ASAN,
        **TWO_SIMULATED,
    ),
    visible("apart", "nccl", "0", "1,0", "1"),
    visible("together", "shared", "1", "1,0"),
    *lifetime("cuda-after-mpi", (one_gpu(2),)),
    *lifetime("rank-without-cuda", (one_gpu(3),)),
    *lifetime("messages-to-rank-without-cuda", (one_gpu(2),)),
    *lifetime("rank-without-cuda", (APART,), rank_env={1: {"CUDA_VISIBLE_DEVICES": ""}}),
    *lifetime("reset-before-finalize", more=GRAPHS, sanitizers=ASAN),
    *lifetime("reset-in-mid-run", (one_gpu(3), host_ids(0, 0, 1)), more=GRAPHS, sanitizers=ASAN),
    *lifetime("finalize-after-driver-exit", sanitizers=ASAN),
    *lifetime("finalize-before-driver-exit"),
    *lifetime("communicators-left-over", (host_ids(0, 0, 1),), sanitizers=ASAN),
    *lifetime("sessions-overlapping", (host_ids(0, 0, 1),), sanitizers=ASAN, ob1=True),
    *lifetime(
        "sessions-in-turn",
        mca=nccl(strict=1),
        sanitizers=ASAN,
        ob1=True,
        reopens_session=True,
        seconds=30,
    ),
]


def fall_back(name: str, layout: Layout, more: str, reason: str, **options: Any) -> Job:
    return Job(
        f"fallback-{name}-{layout.name}",
        f"faults falls-back --unprimed {more}",
        layout,
        says_once=[STAGED, reason],
        **options,
    )


def injected(name: str, layout: Layout, more: str, reason: str) -> Job:
    return fall_back(name, layout, more, reason, driver="sim", sanitizers=ASAN)


def in_both_forms(layouts: tuple[Layout, ...], name: str, words: str, **options: Any) -> list[Job]:
    return [
        *on(layouts, name, f"faults {words}", **options),
        *on(
            layouts,
            f"{name}-nonblocking",
            f"faults {words} --nonblocking",
            **{**options, "driver": "sim"},
        ),
    ]


def timed(layout: Layout, name: str, case: str, **options: Any) -> list[Job]:
    """A real NCCL may take longer to start than the time limit, so there the wait comes first."""
    first = "--unprimed" if layout.gpus > 1 else ""
    return in_both_forms((layout,), name, case, real_arguments=first, **options)


def late(layout: Layout, *said: str, name: str = "fault-late", **options: Any) -> list[Job]:
    return timed(layout, name, "ranks-are-late", mca=nccl(warn_after=2), says_once=said, **options)


def away(layout: Layout, name: str = "fault-away", more: str = "", **options: Any) -> list[Job]:
    case = f"rank-stays-away {more}"
    return timed(
        layout, name, case, mca=nccl(fail_after=3), says=["Allreduce .*has failed"], **options
    )


NO_SCRATCH, NO_IPC, NO_START = "no device memory for scratch", "IPC refused", "failed to start"
NO_MEMORY = "Free some device memory"  # the kernels may be first to find none
KILLED: dict[str, Any] = {
    "fails": True,
    "says": ["signal 9"],
    "alone": True,
    "leaves_no_files": True,
}

FAULTS = [
    injected("scratch", SHARED, "--pool --fail=cuMemAlloc --fail-rank=2", NO_SCRATCH),
    injected("scratch", PAIRS, "--pool --fail=cuMemAlloc --fail-rank=2", NO_MEMORY),
    injected("export", SHARED, "--fail=cuIpcGetMemHandle", NO_IPC),
    injected("import", SHARED, "--fail=cuIpcOpenMemHandle", NO_IPC),
    injected("import", PAIRS, "--fail=cuIpcOpenMemHandle --fail-rank=2", NO_IPC),
    injected("kernels", SHARED, "--fail=cuModuleLoadData", "kernels could not be loaded"),
    injected("nccl-id", APART, "--fail=ncclGetUniqueId", NO_START),
    injected("nccl-init", APART, "--fail=ncclCommInitRankConfig --fail-rank=1", NO_START),
    injected("nccl-connect", PAIRS, "--fail=ncclConnect --fail-rank=2", NO_START),
    fall_back(
        "no-nccl",
        PAIRS,
        "",
        "NCCL missing",
        sanitizers=ASAN,
        rank_env={2: {"OMPI_MCA_coll_nccl_library": "libnccl-is-not-here.so"}},
    ),
    fall_back(
        "settings-differ",
        one_gpu(2),
        "",
        "ranks differ",
        rank_env={1: {"OMPI_MCA_coll_nccl_scratch_size": "48M"}},
    ),
    fall_back(
        "exhausted",
        one_gpu(2),
        "--pool --exhaust",
        NO_MEMORY,
        alone=True,
        env={"ONC_SIM_MEMORY_MIB": 1024},
    ),
    *in_both_forms(
        BOTH_ROUTES,
        "fault-kernel",
        "kernel-fails --fail=kernel",
        driver="sim",
        says=["CUDA_ERROR_LAUNCH_FAILED", "context\\sunusable"],
        sanitizers=ASAN,
    ),
    *in_both_forms(
        (APART,),
        "fault-earlier-kernel",
        "context-is-lost --fail=kernel",
        driver="sim",
        thresholds=True,
        mca={"accelerator_cuda_wait_for": "none"},
        says=["CUDA_ERROR_LAUNCH_FAILED"],
    ),
    *in_both_forms(
        (APART, PAIRS),
        "fault-nccl",
        "nccl-fails --fail=ncclOperation --fail-rank=2",
        driver="sim",
        says=["NCCL failed on rank 2"],
        sanitizers=ASAN,
    ),
    *on(
        (PAIRS,),
        "fault-nccl-messages",
        "faults nccl-fails --fail=ncclOperation --fail-rank=2",
        driver="sim",
        says=["NCCL failed on rank 2"],
        **BY_MESSAGES,
    ),
    *late(one_gpu(3), "Allreduce .*: rank 1, rank 2 not arrived", "has waited"),
    *late(APART, "Allreduce .*: rank 1, rank 2 not arrived", driver="sim"),
    # Between nodes, a rank knows only of its own node, and of the next that it has not heard from.
    *late(
        APART,
        "Allreduce .*: rank 2 not arrived",
        name="fault-late-messages",
        driver="sim",
        **BY_MESSAGES,
    ),
    *late(
        host_ids(0, 1), "Allreduce .*: rank 1 not arrived", name="fault-late-nodes", **BY_MESSAGES
    ),
    *away(one_gpu(3)),
    *away(host_ids(0, 0, 1)),
    *away(host_ids(0, 0, 1), "fault-away-messages", **BY_MESSAGES),
    # Calls that would be staged, where a latecomer could meet the others' next call.
    *away(host_ids(0, 1), "fault-away-small", thresholds=True, **BY_MESSAGES),
    *away(one_gpu(2), "fault-away-small", "--pool --away=0", thresholds=True),
    *away(one_gpu(3), "fault-away-at-first", "--unprimed"),
    *on((SHARED,), "segments", "segments --unprimed", says=[STAGED, "no shared memory"]),
    *on((host_ids(0, 0, 1),), "fault-killed", "faults rank-is-killed", **KILLED),
    *on((one_gpu(3),), "fault-killed-early", "faults rank-is-killed --unprimed", **KILLED),
]

BAD_INPUT = [
    Job(
        "bad-input",
        "bad_input collectives-differ roots-differ ops-differ types-differ sizes-differ "
        "count-past-allocation communicator-is-freed",
        one_gpu(3),
        says=["Bcast", "root", r"\bop\b", "size", "allocation"],
        quick=True,
        sanitizers=ASAN,
    ),
    *on(
        TWO,
        "bad-input-strict",
        "bad_input strict",
        mca=nccl(strict="Yes"),
        says=["user-defined op"],
    ),
    Job(
        "bad-parameters",
        "smoke",
        one_gpu(2),
        mca=nccl(route="fastest", scratch_size="12x", warn_after=-1),
        says_once=[
            r'"fastest".*coll_nccl_route.*\n.*auto, shared, nccl, staged, peer',
            r'"12x".*coll_nccl_scratch_size.*\n.*64k',
            r'"-1".*coll_nccl_warn_after.*\n.*whole number',
        ],
    ),
    Job(
        "parameters-any-case",
        "smoke",
        one_gpu(2),
        mca=nccl(route="STAGED", scratch_size="64K", pinned_limit="16m"),
    ),
]

SOAK = [
    *on(
        BOTH_ROUTES,
        "soak",
        f"soak --threads --collectives=3000 --resets=3 {GRAPHS}",
        real_arguments="--collectives=10000 --resets=1",
        sanitizers=ALL_SANITIZERS,
        seconds=300,
    ),
    *on(
        (SHARED,),
        "long-soak",
        f"soak --threads --collectives=1000000 --resets=3 --own-gpu {GRAPHS}",
        on_request=True,
        seconds=3600,
    ),
    *on(
        (PAIRS,),
        "long-soak",
        "soak --threads --collectives=100000 --resets=3 --own-gpu",
        on_request=True,
        seconds=3600,
    ),
]

JOBS = [*MEMORY, *CONTEXTS, *FAULTS, *BAD_INPUT, *SOAK]
