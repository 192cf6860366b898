"""Jobs on the peer route, and on requests that run without MPI calls."""

from __future__ import annotations

from typing import Any

from .job import (
    APART,
    ASAN,
    BY_MESSAGES,
    GRAPHS,
    NVLINK,
    PAIRS,
    PEER,
    TWO_DEVICES,
    Job,
    devices,
    enlarged,
    host_ids,
    nccl,
    on,
    one_gpu,
)
from .jobs_collectives import NEIGHBORS, WINDOWS, drawn
from .jobs_messages import rounds as message_rounds
from .jobs_reliability import ALL_SANITIZERS, away
from .jobs_safety import generated, survived
from .jobs_windows import rounds as window_rounds

THREE, THREE_DEVICES = one_gpu(3), devices(0, 1, 2)
BY_DEFAULT: dict[str, Any] = {"env": NVLINK, "route": "peer"}
# The peer route and NCCL both occur.
EITHER: dict[str, Any] = {"env": NVLINK, "route": "gpu", "mca": nccl(peer_max_bytes="16k")}


def sliced(ranks: int, percent: int = 100) -> str:
    """Every GPU takes a slice once the blocks of all ranks but one add up to 8 MiB."""
    return enlarged(8192 // (ranks - 1) + 1, percent)


RESULTS = [
    drawn("peer-", one_gpu(4), 31, mca=PEER, quick=True),
    drawn("peer-sliced-", THREE, 32, sliced(3, 20), mca=PEER, sanitizers=ASAN),
    drawn("peer-graphs-", THREE, 38, f"--cases=40 {sliced(3, 30)} {GRAPHS}", mca=PEER),
    drawn("peer-sliced-", devices(0, 1, 1, 2, 0), 33, sliced(5, 15), mca=PEER),
    drawn(
        "peer-windows-",
        PAIRS,
        34,
        f"--cases=100 --shareable {sliced(4, 15)}",
        mca={**PEER, **WINDOWS},
    ),
    drawn("peer-messages-", THREE, 36, f"--cases=80 {sliced(3, 20)}", mca=PEER, **BY_MESSAGES),
    drawn("peer-nvlink-", TWO_DEVICES, 37, "--gpu-percent=45", **EITHER, sanitizers=ASAN),
    drawn(
        "peer-nvlink-sliced-",
        TWO_DEVICES,
        39,
        f"--cases=60 --gpu-percent=45 {sliced(4, 30)}",
        env=NVLINK,
        route="gpu",
    ),
    *on(
        (THREE, THREE_DEVICES),
        "peer-reductions",
        f"reductions every-op same-bits {sliced(3, 4)}",
        mca=PEER,
    ),
    *on((THREE,), "peer-stream-order", "reductions stream-order", mca=PEER),
    *on((one_gpu(4), TWO_DEVICES), "peer-neighbors", f"{NEIGHBORS} {sliced(4, 15)}", mca=PEER),
    *on((THREE_DEVICES,), "peer-neighbors", "neighbors among-others", **BY_DEFAULT),
    *on((THREE,), "peer-overlap", "overlap --count=360000", mca=PEER),
    *on((THREE,), "peer-progress", f"progress --unprimed {sliced(3, 20)}", mca=PEER),
    *on((THREE,), "peer-reallocation", f"reallocation {GRAPHS}", mca=PEER),
    *on((THREE,), "peer-reallocation-sliced", f"reallocation {sliced(3, 30)}", mca=PEER),
    *on((THREE,), "peer-reset", f"lifetimes reset-in-mid-run {sliced(3)}", mca=PEER),
    *on(
        (THREE,),
        "peer-threads",
        f"contexts --threads concurrent-threads {sliced(3, 10)}",
        mca=PEER,
        sanitizers=("thread",),
    ),
    generated("peer-programs", THREE, 901, 15, sliced(3, 10), mca=PEER),
    generated("peer-programs", THREE_DEVICES, 921, 15, **EITHER),
    generated(
        "long-programs-peer", TWO_DEVICES, 70000, 1000, on_request=True, seconds=3600, **EITHER
    ),
]


def unusable(name: str, cause: str = "", **options: Any) -> list[Job]:
    """NCCL serves instead, with one message if there is a cause."""
    return on(
        (options.pop("layout", THREE_DEVICES),),
        f"peer-{name}",
        "peer checked-once",
        says_once=["the peer route is off", cause] if cause else [],
        route="nccl",
        driver="sim",
        **options,
    )


def each_rank(variable: str, **env: object) -> dict[str, Any]:
    return {
        "layout": THREE,
        "env": {**NVLINK, "ONC_SIM_DEVICES": 3, **env},
        "rank_env": {rank: {variable: rank} for rank in range(3)},
    }


CHOICE = [
    *on(
        (THREE_DEVICES,),
        "peer-by-size",
        "peer by-size checked-once",
        mca=nccl(peer_max_bytes="256k"),
        thresholds=True,
        **BY_DEFAULT,
    ),
    *on(
        (TWO_DEVICES,),
        "peer-slices",
        "peer slices --launchers=3",
        **BY_DEFAULT,
    ),
    *on(
        (THREE,),
        "peer-slices",
        "peer slices --launchers=7",
        mca=PEER,
        driver="sim",
    ),
    *on((THREE_DEVICES,), "peer-busy", "peer busy-at-first --unprimed", **BY_DEFAULT),
    *on((THREE,), "peer-busy", "peer busy-at-first --unprimed", mca=PEER),
    *on((THREE_DEVICES,), "peer-refused-later", "peer refused-later", **BY_DEFAULT),
    Job(
        "peer-hidden-by-variable",
        "peer checked-once",
        route="peer",
        driver="sim",
        **each_rank("CUDA_VISIBLE_DEVICES"),
    ),
    *unusable("no-nvlink"),
    *unusable("some-nvlink", env={"ONC_SIM_NVLINK": 2}),
    *unusable("no-nvml", env={**NVLINK, "ONC_SIM_FAIL": "nvmlInit"}),
    *unusable("off", env=NVLINK, mca=nccl(peer_max_bytes=0)),
    *unusable("no-access", "PEER_ACCESS_UNSUPPORTED", env={"ONC_SIM_APART": 2}, mca=PEER),
    *unusable(
        "wrong-pattern",
        "other bytes arrived",
        env={**NVLINK, "ONC_SIM_FAIL": "peerAccess:rank=1"},
        sanitizers=ASAN,
    ),
    message_rounds("no-peer-access", 24, layout=THREE_DEVICES, env={"ONC_SIM_APART": 1}),
    Job("cgroup-nccl", "smoke", route="nccl", driver="sim", **each_rank("ONC_SIM_CGROUP")),
    Job(
        "cgroup-keeps-users-setting",
        "smoke allreduce",
        route="staged",
        driver="sim",
        says=["Connecting"],
        **each_rank("ONC_SIM_CGROUP", NCCL_P2P_DISABLE=0),
    ),
    Job("cgroup-enqueue", "enqueue dense --nccl", driver="sim", **each_rank("ONC_SIM_CGROUP")),
    message_rounds("hidden", 25, driver="sim", **each_rank("ONC_SIM_CGROUP")),
    window_rounds("no-peer-access", 10, layout=THREE_DEVICES, env={"ONC_SIM_APART": 1}),
]

FAILURES = [
    *away(THREE_DEVICES, "peer-away", env=NVLINK, route="peer")[:1],
    *on(
        (THREE_DEVICES,),
        "peer-kernel-fails",
        f"faults kernel-fails --fail=kernel {sliced(3)}",
        mca=PEER,
        says=["CUDA_ERROR_LAUNCH_FAILED", "context\\sunusable"],
    ),
    survived("-peer", THREE_DEVICES, "dies-while-awaited", "--victim=1", **BY_DEFAULT),
]

REQUESTS_RUN = "background requests-run"
BACKGROUND = [
    *on((THREE, APART), "background", REQUESTS_RUN, sanitizers=ALL_SANITIZERS),
    *on((THREE,), "background-peer", REQUESTS_RUN, mca=PEER, sanitizers=("thread",)),
    *on((TWO_DEVICES,), "background-threads", f"{REQUESTS_RUN} --threads", **EITHER),
    *on(
        (host_ids(0, 1),),
        "lock-one-thread",
        "background one-thread --threads",
        mca=nccl(verbose=10),
        says=["nccl -> confirm", r"\A(?![\s\S]*engine -> lock)"],
    ),
    *on(
        (host_ids(0, 1),),
        "lock-second-thread",
        "background second-thread --threads",
        sanitizers=("thread",),
    ),
]

JOBS = [*RESULTS, *CHOICE, *FAILURES, *BACKGROUND]
