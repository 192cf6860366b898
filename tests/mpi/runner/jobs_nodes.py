"""Collectives between nodes. With --fatal, errors end the job, which spares closing agreements."""

from __future__ import annotations

from typing import Any

from .job import (
    ACROSS_HOSTS,
    APART,
    ASAN,
    BY_MESSAGES,
    NVLINK,
    PAIRS,
    UNEVEN,
    Job,
    Layout,
    host_ids,
    namespaces,
    nccl,
    on,
)

ALL_SANITIZERS = ("address", "thread")
NO_NCCL = nccl(library="no-such-library.so")
SMALL_SCRATCH = nccl(scratch_size="96k")
TWO_LINKED_CARDS = {**NVLINK, "ONC_SIM_DEVICES": 2, "TEST_DEVICES": 2}
FAST = {"NCCL_NET": "IB"}
NO_FAILED_CHECK = r"(?s)\A(?!.*\w\.c:\d)"
# Each rank is a node of its own, on any driver.
POSED = nccl(vote_in_memory=0)


def counted(name: str, words: str, layout: Layout, **options: Any) -> list[Job]:
    # In 5.0.7, coll/monitoring can crash when han's communicators are freed.
    mca = {"pml_monitoring_enable": 1, "coll": "^han", **options.pop("mca", {})}
    per_host = layout.ranks // layout.hosts if layout.hosts > 1 else 1
    return on(
        (layout,),
        f"nodes-{name}",
        f"nodes {words} --fatal --per-host={per_host}",
        mca=mca,
        broken_in=6,  # pml/monitoring of 6.0.0rc2 crashes in MPI_Init
        ob1=True,
        **(ACROSS_HOSTS if layout.hosts > 1 else {}),
        **options,
    )


def drawn(name: str, layout: Layout, seed: int, more: str = "", **options: Any) -> list[Job]:
    command = f"property --seed={seed} --cases=100 --fatal {more}"
    return on((layout,), f"nodes-{name}property", command, **options)


WITHOUT_NCCL: dict[str, Any] = {"mca": NO_NCCL, "says_once": ["NCCL missing"]}
STAGED: dict[str, Any] = {**WITHOUT_NCCL, "route": "any"}
BINOMIAL = {"coll_tuned_bcast_algorithm": "binomial"}
BINOMIAL_WITHOUT_NCCL: dict[str, Any] = {**STAGED, "mca": {**NO_NCCL, **BINOMIAL}}
DEFAULTS: dict[str, Any] = {"mca": POSED, "thresholds": True, "mps": True}
PROGRAMS = "programs --fatal --programs=15 --bytes=100000"

JOBS: list[Job] = [
    *counted("agreements", "agreements", namespaces(16, 4), env=FAST),
    *counted("agreements", "agreements", namespaces(16, 8), seconds=400),
    *counted("sockets", "by-size --least-kib=2048", namespaces(2, 1), thresholds=True),
    *counted("sockets", "by-size --least-kib=256", namespaces(2, 2), thresholds=True),
    *counted("sockets", "alltoall-by-block", namespaces(6, 1), thresholds=True),
    *counted("rdma", "by-size --least-kib=64", namespaces(2, 1), thresholds=True, env=FAST),
    *counted("uneven", "small-uneven-calls", namespaces(2, 2), thresholds=True),
    *counted("by-gpu", "staged-by-node", namespaces(3, 2), **WITHOUT_NCCL),
    *counted("by-nvlink", "staged-by-node", namespaces(2, 2), env=TWO_LINKED_CARDS, **WITHOUT_NCCL),
    *counted("asserted", "asserted", APART, mca=POSED, sanitizers=ASAN),
    *counted("asserted-rdma", "asserted", APART, mca=POSED, env=FAST, driver="sim"),
    *counted(
        "asserted-crowded", "asserted --crowded", APART, mca={**POSED, **nccl(max_nccl_comms=1)}
    ),
    *on(
        (APART,),
        "nodes-nccl-fails",
        "nodes nccl-fails --fatal",
        mca=POSED,
        fails=True,
        says=["NCCL failed on rank 1", NO_FAILED_CHECK],
        driver="sim",
    ),
    # The runner sets nccl_min_bytes, which must not hide that the network is sockets.
    *on(
        (host_ids(0, 1, 2, 3, 4),),
        "nodes-bcast-stalls",
        "nodes bcast-stalls --fatal",
        mca=POSED,
        fails=True,
        says=["NCCL failed on rank 4", NO_FAILED_CHECK],
        driver="sim",
    ),
    *on((APART,), "nodes-legacy", "nodes small-calls-follow-legacy", **DEFAULTS),
    *on((APART,), "nodes-whole-gpu", "intrusion whole-gpu --holder=1", alone=True, **DEFAULTS),
    *on((APART,), "nodes-programs", f"{PROGRAMS} --seed=1601 --kernels --captures", **DEFAULTS),
    *on((PAIRS,), "nodes-programs", f"{PROGRAMS} --seed=1701", **BY_MESSAGES),
    *on(
        (PAIRS,),
        "nodes-rdma-programs",
        f"{PROGRAMS} --seed=1751",
        env=FAST,
        driver="sim",
        **BY_MESSAGES,
    ),
    *on(
        (PAIRS,),
        "nodes-staged-programs",
        f"{PROGRAMS} --seed=1801 --whole-gpu",
        alone=True,
        **STAGED,
        **BY_MESSAGES,
    ),
    # Under MPS its Alltoalls go as device messages, and Open MPI copies each rank's own block.
    *on(
        (PAIRS,),
        "nodes-staged-programs-mps",
        f"{PROGRAMS} --seed=1801 --whole-gpu",
        alone=True,
        mps=True,
        **STAGED,
        **BY_MESSAGES,
    ),
    *on((PAIRS,), "nodes-staged-overlap", "nodes one-rank-overlaps", **STAGED),
    *on((PAIRS,), "nodes-staged-roomy", "roomy bcast", **BINOMIAL_WITHOUT_NCCL, **BY_MESSAGES),
    *on((PAIRS,), "nodes-staged-user-op", "nodes user-op-beside-own-nccl", **BY_MESSAGES),
    *drawn("defaults-", PAIRS, 56, "--bytes=600000 --gpu-percent=0", **DEFAULTS),
    *drawn("", UNEVEN, 51, sanitizers=ASAN, **BY_MESSAGES),
    *drawn("rdma-", UNEVEN, 57, env=FAST, driver="sim", sanitizers=ASAN, **BY_MESSAGES),
    *drawn("chunks-", PAIRS, 52, "--bytes=200000", mca={**POSED, **SMALL_SCRATCH}),
    *drawn("", namespaces(5, 2), 53, "--cases=40", **ACROSS_HOSTS),
    *drawn("staged-", UNEVEN, 54, "--gpu-percent=0", sanitizers=ASAN, **STAGED, **BY_MESSAGES),
    *drawn(
        "nvlink-",
        namespaces(2, 2),
        55,
        "--gpu-percent=0",
        env=TWO_LINKED_CARDS,
        **STAGED,
        **ACROSS_HOSTS,
    ),
    *on(
        (namespaces(2, 2), namespaces(3, 1)),
        "nodes-roomy",
        "roomy bcast --fatal",
        mca={**BINOMIAL, "coll": "^han"},
        env=FAST,
        thresholds=True,
        **ACROSS_HOSTS,
    ),
    *on(
        (APART, PAIRS),
        "nodes-background",
        "background requests-run --threads --fatal",
        sanitizers=ALL_SANITIZERS,
        **BY_MESSAGES,
    ),
]
