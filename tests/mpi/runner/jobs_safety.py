"""Jobs that show that what finishes and is right on Open MPI alone is so with the plug-ins."""

from __future__ import annotations

from typing import Any

from .job import (
    APART,
    ASAN,
    BOTH_ROUTES,
    BY_MESSAGES,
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

WINDOWS = nccl(scratch_size="48k")
THREE = one_gpu(3)
TWO_APART = host_ids(0, 1)
# These show that a test asks no more than Open MPI gives, and cannot find a fault of ours.
STOCK: dict[str, Any] = {"no_plugins": True, "on_request": True}


def generated(
    name: str, layout: Layout, seed: int, count: int, more: str = "", **options: Any
) -> Job:
    command = f"programs --seed={seed} --programs={count} {more}"
    return Job(f"{name}-{layout.name}", command, layout, **options)


LONG: dict[str, Any] = {"on_request": True, "seconds": 3600, "env": {"ONC_SIM_DELAY_US": 10}}
BESIDE = "--kernels --captures"
FULL_CARD: dict[str, Any] = {"alone": True, "noisy": True, "env": {"ONC_SIM_MEMORY_MIB": 4096}}

GENERATED = [
    generated("programs", SHARED, 1, 30, quick=True, sanitizers=ASAN),
    generated("programs", APART, 101, 20),
    generated("programs", PAIRS, 201, 15, sanitizers=ASAN),
    generated("programs-messages", APART, 301, 20, **BY_MESSAGES),
    generated("programs-windows", THREE, 401, 15, "--bytes=100000", mca=WINDOWS),
    generated("programs-defaults", THREE, 501, 15, "--bytes=2000000", thresholds=True),
    generated("programs-defaults", APART, 601, 15, "--bytes=200000", thresholds=True),
    generated("programs-staging", THREE, 801, 15, mca=nccl(stage_messages="always")),
    generated("programs-beside", SHARED, 1001, 20, BESIDE, sanitizers=ASAN),
    generated("programs-beside", APART, 1101, 15, f"{BESIDE} --own-nccl"),
    generated("programs-whole-gpu", THREE, 1201, 30, f"{BESIDE} --whole-gpu", alone=True),
    generated("programs-whole-gpu", PAIRS, 1301, 8, "--whole-gpu", alone=True),
    generated("programs-full-card", THREE, 1401, 15, "--full-card", **FULL_CARD),
    generated("programs-full-card", APART, 1501, 8, "--full-card", **FULL_CARD),
    generated("programs-host", SHARED, 701, 100, "--host"),
    generated("programs-stock", SHARED, 1, 100, "--host", no_plugins=True),
    generated("long-programs", SHARED, 10000, 4000, **LONG),
    generated("long-programs", APART, 20000, 2000, **LONG),
    generated("long-programs", PAIRS, 30000, 1000, **LONG),
    generated("long-programs-messages", APART, 40000, 1000, **LONG, **BY_MESSAGES),
    generated(
        "long-programs-defaults", APART, 50000, 1000, "--bytes=200000", thresholds=True, **LONG
    ),
    *(
        generated(f"long-programs-beside-{seed}", layout, seed, 125, f"{BESIDE} {more}", **LONG)
        for seed, layout, more in (
            *((seed, THREE, "--whole-gpu") for seed in range(80000, 84000, 1000)),
            (84000, SHARED, "--whole-gpu --bytes=200000"),
            (85000, PAIRS, ""),
            (86000, APART, ""),
            (87000, APART, "--own-nccl"),
        )
    ),
    generated("long-programs-host", SHARED, 60000, 1000, "--host", **LONG),
    generated("long-programs-stock", SHARED, 10000, 10000, "--host", no_plugins=True, **LONG),
]


def everywhere(name: str, command: str, **options: Any) -> list[Job]:
    """On one GPU, and on several with either way of agreeing."""
    return [
        *on((THREE, APART), name, command, **options),
        *on((APART,), f"{name}-messages", command, **options, **BY_MESSAGES),
    ]


def without_cuda(name: str, command: str, **options: Any) -> list[Job]:
    return [
        *on((THREE,), f"{name}-host", f"{command} --host", **options),
        *on((THREE,), f"{name}-stock", f"{command} --host", **options, **STOCK),
    ]


HOST_OVERLAPS = "reduce-scatter-block reduce-scatter gathers scatters scans interleaved"

WRONG_ANSWERS = [
    *on((THREE,), "reallocation", f"reallocation {GRAPHS}", sanitizers=ASAN),
    *on((APART, PAIRS), "reallocation", "reallocation"),
    *on((SHARED, APART, PAIRS), "overlap", "overlap"),
    *on(BOTH_ROUTES, "overlap-windows", "overlap --count=30000", mca=WINDOWS, sanitizers=ASAN),
    *on((THREE,), "overlap-staged", "overlap --count=300000", mca=nccl(route="staged")),
    *on((SHARED,), "overlap-large", "overlap --count=1000000 reduce-scatter-block", driver="real"),
    *on((SHARED,), "overlap-stock", f"overlap --host {HOST_OVERLAPS}", **STOCK),
    *without_cuda("lower-order", "lower_order barrier-before-wait host-buffers", recorder=True),
    *on((one_gpu(2),), "lower-order", "lower_order", recorder=True),
    *everywhere("lower-order", "lower_order", recorder=True),
    *on((THREE,), "lower-order-staged", "lower_order", recorder=True, mca=nccl(route="staged")),
    *on((APART,), "lower-order-defaults", "lower_order", recorder=True, thresholds=True),
]


def lacking(rank: int, layout: Layout) -> list[Job]:
    return on(
        (layout,),
        f"missing-plugin-on-{rank}",
        f"missing_plugin --unprimed --lacking={rank}",
        rank_env={rank: {"OMPI_MCA_coll": "^nccl"}},
        noisy=True,
        seconds=60,
    )


HANGS = [
    *without_cuda("idup", "idup blocking nonblocking-before", seconds=60),
    *everywhere("idup", "idup", seconds=60),
    *on((THREE,), "idup-staged", "idup blocking nonblocking-before", mca=nccl(route="staged")),
    *without_cuda("run-ahead", "run_ahead", seconds=60),
    *everywhere("run-ahead", "run_ahead"),
    *on((TWO_APART,), "run-ahead-defaults", "run_ahead", thresholds=True),
    *on((one_gpu(2),), "leftovers", "leftovers null-with-no-count receiver-gives-more-room"),
    *on((PAIRS,), "leftovers-messages", "leftovers member-runs-ahead", **BY_MESSAGES),
    *on(
        (one_gpu(2),),
        "leftovers-of-failure",
        "leftovers new-communicator-after-failure",
        mca=nccl(fail_after=1),
        says=["Allreduce .*has failed"],
    ),
    *lacking(0, THREE),
    *lacking(2, THREE),
    *lacking(1, APART),
    *on(
        (THREE,),
        "missing-plugin-by-priority",
        "missing_plugin --unprimed --lacking=1",
        rank_env={1: {"OMPI_MCA_coll_nccl_priority": 5}},
        says_once=["lack the plug-in"],
    ),
]


def survived(name: str, layout: Layout, case: str, more: str = "", **options: Any) -> Job:
    survivors = layout.ranks - (case != "revoke")
    return Job(
        f"ulfm-{case}{name}-{layout.name}",
        f"ulfm {case} {more}",
        layout,
        mpirun_options=("--with-ft", "ulfm"),
        # After a death, the fence in Open MPI's MPI_Finalize hangs in one run of ten.
        mca={"async_mpi_finalize": 1},
        prints=[f"{survivors} ranks recovered"],
        noisy=True,
        alone=case != "revoke",
        seconds=60,
        **options,
    )


def survivals(case: str) -> list[Job]:
    """Rank 0 leads its GPU."""
    return [
        survived("-stock", THREE, case, "--host --cold", **STOCK),
        survived("-nonblocking-stock", THREE, case, "--host --nonblocking --victim=1", **STOCK),
        survived("-host", THREE, case, "--host --cold"),
        survived("-nonblocking-host", THREE, case, "--host --nonblocking --victim=1"),
        survived("-leader", THREE, case),
        survived("-nonblocking-member", THREE, case, "--nonblocking --victim=2"),
        survived("", APART, case, "--victim=1"),
        survived("-nonblocking-messages", APART, case, "--nonblocking", **BY_MESSAGES),
    ]


FAILURES = [
    *survivals("dies-before"),
    *survivals("dies-while-awaited"),
    *survivals("dies-inside"),
    *survivals("revoke"),
    survived("-member", THREE, "dies-while-awaited", "--victim=1"),
    survived("-nonblocking-leader", THREE, "dies-while-awaited", "--nonblocking"),
    survived("-cold", THREE, "dies-while-awaited", "--cold"),
    survived("-leader", PAIRS, "dies-while-awaited", "--victim=2"),
]

UNDELAYED: dict[str, Any] = {"env": {"ONC_SIM_DELAY_US": 0}}
OUTSTANDING = "long_runs outstanding-on-device outstanding-on-host outstanding-on-either"

HISTORIES = [
    *on((one_gpu(2), TWO_APART), "periods", "long_runs periods", **UNDELAYED),
    *on((TWO_APART,), "periods-messages", "long_runs periods", **UNDELAYED, **BY_MESSAGES),
    *on((one_gpu(2),), "outstanding", OUTSTANDING, **UNDELAYED),
    # Without MPS, each NCCL call on one card would take a time slice.
    *on((TWO_APART,), "outstanding", OUTSTANDING, driver="sim", **UNDELAYED),
]

JOBS = [*GENERATED, *WRONG_ANSWERS, *HANGS, *FAILURES, *HISTORIES]
