"""Jobs on collectives in stream order. On a real GPU they need --mps, unless they are `alone`."""

from __future__ import annotations

from typing import Any

from .job import (
    ACROSS_HOSTS,
    APART,
    ASAN,
    NVLINK,
    PAIRS,
    PEER,
    Job,
    Layout,
    devices,
    host_ids,
    namespaces,
    nccl,
    on,
    one_gpu,
)

MPS = {"ONC_SIM_MPS": 1}
TWO, THREE = one_gpu(2), one_gpu(3)
BY_NCCL = "dense neighbours returns-at-once long-replay --nccl"


def job(name: str, command: str, layout: Layout, way: str, **options: Any) -> list[Job]:
    """Checks from the log which way the calls took."""
    mca = {**nccl(verbose=1), **options.pop("mca", {})}
    says = [f"stream order by {way}", *options.pop("says", [])]
    options["env"] = {**(MPS if "at once" in way else {}), **options.get("env", {})}
    return on((layout,), f"enqueue{name}", command, mca=mca, says=says, **options)


def fault(case: str, layout: Layout, way: str, more: str = "", **options: Any) -> list[Job]:
    return job(
        f"-{options.pop('name', case)}", f"enqueue_faults {case} {more}", layout, way, **options
    )


KERNELS, NCCL = "our kernels; .* return at once", "NCCL; .* return at once"
TURNS = "our kernels; .* block: ranks share a GPU without MPS"
MILLION = {"real_arguments": "--steps=1000000"}
LIMIT = nccl(fail_after=1)

JOBS = [
    *job("", "enqueue", THREE, KERNELS, quick=True, sanitizers=ASAN, **MILLION),
    *job("", "enqueue dense neighbours two-streams", TWO, KERNELS, sanitizers=("thread",)),
    *job("-peer", "enqueue dense long-replay", one_gpu(5), KERNELS, mca=PEER),
    *job("-nvlink", "enqueue", devices(0, 1, 2), KERNELS, env=NVLINK),
    *job("-pcie", f"enqueue {BY_NCCL}", devices(0, 1), NCCL),
    *job("-pcie", "enqueue dense", devices(0, 1, 1), KERNELS),
    *job("", f"enqueue {BY_NCCL}", APART, NCCL, sanitizers=ASAN),
    *job("", "enqueue dense --nccl", namespaces(2, 1), NCCL, **ACROSS_HOSTS),
    *job("-no-mps", "enqueue dense memory-returns", TWO, TURNS, alone=True),
    *fault("bad-arguments", TWO, KERNELS, "bad-streams", says=["has gaps"], sanitizers=ASAN),
    *fault("bad-arguments", host_ids(0, 1), NCCL, "--nccl", says=["NCCL, which has no such op"]),
    *fault("only-blocks", PAIRS, "no way", says=["needs a GPU for each"]),
    *fault(
        "rank-stays-away",
        THREE,
        KERNELS,
        mca=LIMIT,
        says=["rank 1 has not arrived"],
        sanitizers=("address", "thread"),
    ),
    *fault("rank-stays-away", APART, NCCL, mca=LIMIT, says=["has not ended within"]),
    *fault("rank-frees-late", THREE, KERNELS, mca=LIMIT, says=["has not freed"], driver="sim"),
    *fault("many", TWO, KERNELS, mca=LIMIT, says=["rank 1 has not arrived"]),
    *fault(
        "only-blocks",
        THREE,
        "no way",
        name="settings-differ",
        rank_env={1: {"OMPI_MCA_coll_nccl_scratch_size": "1M"}},
        says=["block: ranks differ"],
    ),
    *fault("sizes-differ", THREE, KERNELS, says=["gave another size"]),
    *fault("sizes-differ", THREE, KERNELS, "--halve", name="kernels-differ", says=["another size"]),
    *fault(
        "sizes-differ",
        TWO,
        KERNELS,
        "--fatal",
        says=["gave another size"],
        fails=True,
        exits_in_kernel=True,
    ),
    *fault("captures-differ", TWO, TURNS, says=["capture alike"], fails=True, alone=True),
    *fault(
        "works",
        devices(0, 1),
        NCCL,
        name="no-access",
        mca=PEER,
        env={"ONC_SIM_APART": 1},
        says_once=["PEER_ACCESS_UNSUPPORTED"],
        sanitizers=ASAN,
    ),
    *fault(
        "works",
        devices(0, 1),
        NCCL,
        name="wrong-pattern",
        env={**NVLINK, "ONC_SIM_FAIL": "peerAccess:rank=1"},
        says_once=["other bytes arrived"],
    ),
    *fault(
        "only-blocks",
        host_ids(0, 1),
        "no way",
        name="no-nccl",
        env={"ONC_SIM_FAIL": "ncclCommInitRankConfig:rank=1"},
        says_once=["create, ncclCommInitRankConfig failed on rank 1"],
        driver="sim",
    ),
    *fault(
        "rank-dies",
        TWO,
        KERNELS,
        mpirun_options=("--with-ft", "ulfm"),
        mca={"async_mpi_finalize": 1},
        says=["rank 1 has died"],
        prints=["the kernel has ended"],
        driver="sim",
    ),
    *on(
        (TWO,),
        "enqueue-no-plugin",
        "enqueue_faults no-plugin",
        rank_env={1: {"OMPI_MCA_coll": "^nccl"}},
        says=["some rank lacks the collectives plug-in"],
    ),
]
