"""Jobs on right answers under default settings, in programs that do not go easy on MPI."""

from __future__ import annotations

from typing import Any

from .job import (
    ACROSS_HOSTS,
    APART,
    ASAN,
    BY_MESSAGES,
    NVLINK,
    PAIRS,
    Job,
    Layout,
    devices,
    host_ids,
    namespaces,
    nccl,
    on,
    one_gpu,
)

TWO, THREE, FIVE = one_gpu(2), one_gpu(3), one_gpu(5)
TWO_GPUS = devices(0, 1)
UNDELAYED = {"ONC_SIM_DELAY_US": 0}


def jobs(layouts: list[Layout], name: str, command: str, **options: Any) -> list[Job]:
    return on(layouts, f"defaults-{name}", command, thresholds=True, **options)


FLOODS = [
    *jobs([TWO], "floods", "floods", env=UNDELAYED),
    *jobs([TWO], "floods-completed", "floods completed", sanitizers=ASAN),
]

ORDERED = "stream_order messages turns cancel collectives packing"
WAITS_ONLY = nccl(stage_messages="never")
ORDER = [
    *jobs([TWO, host_ids(0, 1)], "order", f"{ORDERED} copy", sanitizers=ASAN),
    *jobs([TWO, host_ids(0, 1)], "order-green", f"{ORDERED} --green", sanitizers=ASAN),
    *jobs([TWO], "order-green-enqueued", "stream_order enqueued --green", noisy=True),
    *jobs([TWO], "order-windows", "stream_order windows", since=5),
    *jobs([TWO], "order-windows-green", "stream_order windows --green", since=5),
    *jobs([TWO], "order-staging", f"{ORDERED} copy", mca=nccl(stage_messages="always")),
    # As under UCX with CUDA, to which messages are handed once the stream is idle.
    *jobs([TWO], "order-waits", f"{ORDERED} copy", mca=WAITS_ONLY, ob1=True, sanitizers=ASAN),
]

BITS = [
    *jobs([FIVE], "bits", "same_bits", route="shared", sanitizers=ASAN),
    *jobs([THREE], "bits-shareable", "same_bits pool --shareable"),
    *jobs([host_ids(0, 1, 0, 1)], "bits-managed", "same_bits managed"),
    *jobs([devices(0, 1, 2)], "bits", "same_bits", env=NVLINK, route="peer"),
    *jobs([APART, PAIRS], "bits", "same_bits after-host alltoallv mixed --calls=40"),
    *jobs([APART], "bits-messages", "same_bits after-host mixed --calls=40", **BY_MESSAGES),
    *jobs([namespaces(2, 2)], "bits", "same_bits after-host mixed --calls=70", **ACROSS_HOSTS),
    *jobs(
        [namespaces(2, 1)],
        "route-after-host",
        "same_bits alltoallv --or-messages",
        ob1=True,
        **ACROSS_HOSTS,
    ),
]

# Left to choose, ranks whose counts differ pick different algorithms and hang, also without us.
ONE_ALGORITHM: dict[str, Any] = {"mca": {"coll_tuned_bcast_algorithm": "binomial"}, "seconds": 60}
ROOMY = [
    *jobs([TWO, THREE, APART], "roomy", "roomy", sanitizers=ASAN, **ONE_ALGORITHM),
    *on([APART], "defaults-roomy-nccl", "roomy", **ONE_ALGORITHM),
    *jobs([devices(0, 1, 2)], "roomy", "roomy", env=NVLINK, **ONE_ALGORITHM),
    *jobs([namespaces(3, 1)], "roomy", "roomy", **ONE_ALGORITHM, **ACROSS_HOSTS),
    *jobs([THREE], "roomy-stock", "roomy --host", no_plugins=True, **ONE_ALGORITHM),
]


def scarce(name: str, more: str, layout: Layout = TWO, **options: Any) -> list[Job]:
    return jobs([layout], f"scarce-{name}", f"scarcity {more}", noisy=True, since=5, **options)


def refused(call: str, more: str = "", layout: Layout = TWO) -> list[Job]:
    name = call + more.replace(" ", "").replace("--", "-").replace("=", "")
    return scarce(name, f"--refuse={call} {more}", layout, driver="sim")


WANTED = ("cuStreamCreateWithPriority", "cuEventCreate", "cuMemHostRegister", "cuMemAlloc")
SMALL_CARD = {"ONC_SIM_MEMORY_MIB": 256}
SCARCITY = [
    *scarce("5-mib", "--free=5", env=SMALL_CARD, alone=True, sanitizers=ASAN),
    *scarce("0-mib", "--free=0", env=SMALL_CARD, alone=True),
    *scarce("5-mib", "--free=5", host_ids(0, 1), env=SMALL_CARD, alone=True),
    *(
        job
        for nth in range(1, 4)
        for job in scarce(
            f"recovers-{nth}",
            f"messages --refuse=cuMemHostRegister --nth={nth} --times=1",
            driver="sim",
            mps=True,  # without it, pool memory is meant to go through the host
            ob1=True,
        )
    ),
    *(job for call in WANTED for job in refused(call)),
    *(job for call in WANTED for job in refused(call, "--from-rank=1 --nth=2 --times=2")),
    *(job for call in WANTED for job in refused(call, "--from-rank=1", TWO_GPUS)),
]

ASTRAY: dict[str, Any] = {"env": {"ONC_SIM_FAIL": "peerAccess"}, "noisy": True, "since": 5}
PEER_MEMORY = [
    *jobs([TWO_GPUS], "access-astray", "peer_memory verdict", sanitizers=ASAN, **ASTRAY),
    *jobs([TWO_GPUS], "access-astray-all", "scarcity", **ASTRAY),
    *on([TWO_GPUS], "defaults-access-astray-nccl", "smoke", route="nccl", **ASTRAY),
    *on([TWO_GPUS], "defaults-access-astray-enqueued", "enqueue dense --nccl", **ASTRAY),
    *jobs([devices(0, 1, 1)], "access-astray-messages", "messages_property --rounds=6", **ASTRAY),
    *jobs([devices(0, 1, 1)], "access-astray-windows", "windows_property --rounds=6", **ASTRAY),
    *jobs([TWO_GPUS], "access-refused", "peer_memory verdict", env={"ONC_SIM_APART": 1}, since=5),
    *jobs([TWO], "fence-fault", "peer_memory fault", noisy=True, alone=True, since=5),
    *jobs([TWO], "atomics", "peer_memory atomics", since=5, sanitizers=ASAN),
    *jobs([TWO], "address-reused", "peer_memory reuse", since=5),
    *jobs([TWO], "host-numa", "peer_memory host-numa", since=5),
    *jobs(
        [namespaces(2, 2)],
        "rdma-flush",
        "peer_memory flush",
        env={**NVLINK, "ONC_SIM_DEVICES": 2},
        ob1=True,
        **ACROSS_HOSTS,
    ),
]

SETTINGS = jobs(
    [TWO, host_ids(0, 1)],
    "routes-differ",
    "scarcity enqueued",
    rank_env={1: {"OMPI_MCA_coll_nccl_route": "staged"}},
    noisy=True,
    seconds=40,
)

JOBS = [*FLOODS, *ORDER, *BITS, *ROOMY, *SCARCITY, *PEER_MEMORY, *SETTINGS]
