"""Jobs in which NCCL cannot start or connect, or must wait for its chance to."""

from __future__ import annotations

from typing import Any

from .job import APART, ASAN, BY_MESSAGES, PAIRS, ROUND_ROBIN, Job, Layout, host_ids, nccl, on

TWO = host_ids(0, 1)
STAGED = "staged through the host"
NO_START, REFUSED = "failed to start", "cannot do this kind of call"
ALL_SANITIZERS = ("address", "thread")


def injected(name: str, layout: Layout, words: str, reason: str, **options: Any) -> list[Job]:
    return on(
        (layout,),
        f"nccl-{name}",
        f"nccl_setup {words}",
        says_once=[STAGED, reason],
        driver="sim",
        sanitizers=ALL_SANITIZERS,
        **options,
    )


def start_fails(name: str, layout: Layout, call: str, **options: Any) -> list[Job]:
    words = f"start-fails --unprimed --fail={call} --fail-rank=2"
    return injected(name, layout, words, NO_START, **options)


JOBS: list[Job] = [
    *start_fails("init", APART, "ncclCommInitRankConfig"),
    *start_fails("split", PAIRS, "ncclCommSplit", **BY_MESSAGES),
    *injected("never-starts", TWO, "start-always-fails --unprimed", NO_START),
    *injected("link", APART, "alltoall-fails --fail=ncclLink --fail-rank=1 --nth=3", REFUSED),
    *injected("link", PAIRS, "alltoall-fails --fail=ncclLink", REFUSED, **BY_MESSAGES),
    *injected("first-send", TWO, "alltoall-fails --fail=ncclSend --nth=2", REFUSED),
    *injected("first-kernel", TWO, "alltoall-fails --fail=ncclOperation", REFUSED),
    *injected("larger", TWO, "larger-call-fails --unprimed --fail=ncclLink", REFUSED),
    *on(
        (TWO,),
        "nccl-oversize",
        "nccl_setup oversize-call-fails --unprimed --fail=ncclLink",
        mca=nccl(scratch_size="96k"),
        says=["An NCCL call failed on rank 0"],
        driver="sim",
        sanitizers=ALL_SANITIZERS,
    ),
    *on(
        (TWO, host_ids(0, 0, 1)),
        "nccl-tree",
        "nccl_setup only-tree",
        env={"NCCL_ALGO": "Tree"},
        says_once=[STAGED, REFUSED],
        sanitizers=ASAN,
    ),
    *on(
        (APART, ROUND_ROBIN),
        "nccl-connects",
        "nccl_setup connects-once --unprimed",
        mca=nccl(scratch_size="96k"),
        driver="sim",
    ),
    *on((TWO,), "nccl-busy", "nccl_setup beside-a-kernel --unprimed"),
    *on(
        (TWO,),
        "nccl-busy-abort",
        "nccl_setup gives-up-beside-a-kernel",
        mca=nccl(fail_after=2),
        says=["Allreduce .*has failed"],
        driver="sim",
    ),
]
