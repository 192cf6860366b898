"""Jobs on how messages match, and on those that move while the program is outside MPI."""

from __future__ import annotations

from typing import Any

from .job import ACROSS_HOSTS, ASAN, Job, Layout, devices, namespaces, nccl, one_gpu

PAIR = one_gpu(2)
NO_IPC = {"accelerator_cuda_ipc": 0}
TCP = {"btl": "self,tcp", "btl_tcp_if_include": "lo", **NO_IPC}
STOCK: dict[str, Any] = {"no_plugins": True, "on_request": True}
BOTH_SANITIZERS = ("address", "thread")
ORDER = "first empty probes persistent sources communicators reuse"
# More than a pair of ranks has descriptors for.
FLOOD = "--messages=6000"


def matching(name: str, arguments: str, layout: Layout = PAIR, **options: Any) -> Job:
    options.setdefault("mps", layout.hosts == 1)
    return Job(f"matching-{name}", f"matching {arguments}", layout, seconds=60, **options)


def unattended(name: str, arguments: str, layout: Layout = PAIR, **options: Any) -> Job:
    command = f"unattended {arguments} --hold-seconds=20"
    options.setdefault("mps", True)
    return Job(f"unattended-{name}", command, layout, seconds=60, **options)


def with_stock(name: str, arguments: str, layout: Layout = PAIR, **options: Any) -> list[Job]:
    real = options.get("real_arguments", "")
    return [
        matching(name, arguments, layout, **options),
        matching(f"{name}-stock", f"{arguments} --host", layout, real_arguments=real, **STOCK),
    ]


JOBS: list[Job] = [
    *with_stock("order", "first empty persistent", quick=True, sanitizers=ASAN),
    *with_stock("probes", "first probes --posted", sanitizers=ASAN),
    *with_stock("communicators", "sources communicators reuse", one_gpu(3), sanitizers=ASAN),
    *with_stock("cancel", "cancel", sanitizers=BOTH_SANITIZERS),
    *with_stock("threads", "threads threads probes --threads", sanitizers=BOTH_SANITIZERS),
    *with_stock("outstanding", f"outstanding {FLOOD}", real_arguments="--messages=100000"),
    # pml/ob1 by itself mixes up that many.
    matching("unexpected", f"unexpected {FLOOD}", real_arguments="--messages=100000"),
    matching("unexpected-stock", f"unexpected {FLOOD} --host", **STOCK),
    # These go through the host, and pml/ob1 mixes them up if over 65,535 wait for its transport.
    matching(
        "unexpected-unmapped",
        "unexpected",
        env={"ONC_SIM_FAIL": "cuIpcGetMemHandle", "ONC_SIM_DELAY_US": 0},
        driver="sim",
        noisy=True,
    ),
    *with_stock("finalize", "finalize", sanitizers=ASAN),
    matching("host", f"{ORDER} cancel --host"),
    matching("host-receiver", f"{ORDER} finalize --host-receiver --rounds=3", sanitizers=ASAN),
    matching("without-mps", "first probes cancel --seed=2", mps=False),
    matching("devices", "first probes sources --seed=3", devices(0, 1)),
    matching("no-scratch", "first probes finalize --seed=4", mca=nccl(scratch_size=0)),
    matching("off", "first probes cancel finalize --seed=5 --rounds=3", mca=NO_IPC),
    # The PML gets the device buffers, so small receives reach it only in the next poll.
    matching(
        "passed-on",
        "first probes cancel finalize --seed=7 --rounds=3",
        mca={**TCP, **nccl(stage_messages="never")},
        ob1=True,
        since=5,
    ),
    matching(
        "import-refused",
        "first probes cancel finalize --seed=6 --rounds=3",
        env={"ONC_SIM_FAIL": "cuIpcOpenMemHandle"},
        driver="sim",
    ),
    matching("hosts", f"{ORDER} --rounds=3", namespaces(2, 1), **ACROSS_HOSTS),
    unattended("small", "small", sanitizers=BOTH_SANITIZERS),
    unattended("small-behind-kernel", "small --busy"),
    unattended("large", "large subarray", quick=True, sanitizers=BOTH_SANITIZERS),
    unattended("beyond-scratch", "pool", mca=nccl(scratch_size="1M"), sanitizers=ASAN),
    unattended("in-turns", "pool burst later-kernel", mps=False, sanitizers=BOTH_SANITIZERS),
    unattended("early-receive", "early-receive", sanitizers=ASAN),
    unattended("burst", "burst", sanitizers=ASAN),
    unattended("held-burst", "held-burst", sanitizers=BOTH_SANITIZERS),
    unattended("later-kernel", "later-kernel"),
    unattended("later-kernel-tcp", "later-kernel", mca=TCP),
    unattended("between-kernels", "between-kernels"),
    unattended("between-kernels-tcp", "between-kernels", mca=TCP, sanitizers=BOTH_SANITIZERS),
    unattended("replace", "replace", sanitizers=ASAN),
    unattended("buffered", "buffered", sanitizers=ASAN),
    unattended("detach", "detach", sanitizers=ASAN),
    # pml/ucx speaks of each send that it refuses.
    unattended("no-room", "no-room", noisy=True, sanitizers=ASAN),
    unattended("stock", "burst replace buffered no-room detach --host", noisy=True, **STOCK),
]
