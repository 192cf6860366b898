"""Jobs on the runtime: its caches, datatype layouts and shared memory."""

from __future__ import annotations

from typing import Any

from .job import APART, ASAN, FIXED_LAUNCHER, Job, nccl, on, one_gpu

TWO = one_gpu(2)
TWO_SIMULATED: dict[str, Any] = {"env": {"ONC_SIM_DEVICES": 2}, "driver": "sim"}
ROTATION = "history buffers-in-rotation --buffers=1200"
# So that what is mapped does not depend on timing.
STEADY: dict[str, Any] = {"mca": FIXED_LAUNCHER, "mps": True}
POOLED = "--unexported-percent=100"
NO_ROOM = "no shared memory between ranks"


def full_shm(case: str, arguments: str = "", **options: Any) -> Job:
    """Messages go by sockets, because btl/sm itself dies of SIGBUS in a full /dev/shm."""
    mca = {"btl": "self,tcp", "btl_tcp_if_include": "lo", **options.pop("mca", {})}
    command = f"full_shm {case} {arguments}"
    return Job(f"full-shm-{case}", command, TWO, mca=mca, own_shm=True, **options)


def refused(step: str, faults: str) -> Job:
    command = "shareable messages --shareable --unmapped"
    env = {"ONC_SIM_FAIL": faults}
    return Job(f"shareable-{step}-refused", command, TWO, env=env, driver="sim")


def allocator(name: str, cases: str, ranks: int = 3, **options: Any) -> Job:
    options = {"mps": True, "thresholds": True, "sanitizers": ASAN, **options}
    return Job(f"allocators-{name}", f"allocators {cases}", one_gpu(ranks), **options)


def pulled(name: str, command: str, **options: Any) -> Job:
    """Under MPS, each rank launches for its own output if some have memory of a pool."""
    return Job(f"allocators-pulled-{name}", command, one_gpu(4), mps=True, **options)


JOBS = [
    *on((TWO,), "history-buffers", ROTATION, mca=FIXED_LAUNCHER),
    *on((TWO, APART), "history-structs", "history repeated-structs"),
    *on((TWO,), "history-structs-staged", "history repeated-structs", mca=nccl(route="staged")),
    *on((one_gpu(3), APART), "mixed-types", "mixed_types any-mix by-peer", sanitizers=ASAN),
    *on((TWO,), "mixed-types-overrun", "mixed_types overrun", says=["past the end"]),
    *on((TWO,), "mixed-types-devices", "mixed_types two-devices", **TWO_SIMULATED),
    *on((TWO,), "shareable", "shareable --shareable", ob1=True, sanitizers=ASAN, **STEADY),
    *on((TWO,), "shareable-default-pool", "shareable messages collectives --unmapped", **STEADY),
    refused("export", "cuMemPoolExportPointer,cuMemExportToShareableHandle"),
    refused("import", "cuMemPoolImportPointer,cuMemImportFromShareableHandle"),
    allocator("pieces", "overlapping unshared-piece"),
    allocator("many-pieces", "many-pieces", 2, since=5, real_arguments="--pieces=2100"),
    allocator("short-lived", "short-lived", 4),
    allocator("managed", "managed"),
    allocator("default-pool", "default-pool", 4, since=5),
    pulled("property", f"property --seed=31 --cases=300 {POOLED}", sanitizers=ASAN),
    pulled("fragments", f"property --seed=32 --cases=150 {POOLED}", mca=nccl(scratch_size="48k")),
    pulled("neighbors", "neighbors topologies one-array same-buffer --unprimed"),
    pulled("requests", "requests"),
    full_shm("first-call", "--unprimed", says=[NO_ROOM]),
    full_shm("communicators", says=[NO_ROOM]),
    full_shm("buffers", says=[NO_ROOM]),
    full_shm("records", mca=nccl(report_dir="/dev/shm", trace_dir="/dev/shm")),
]
