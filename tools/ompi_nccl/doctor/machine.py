"""Judges the software and the GPUs that one rank sees."""

from __future__ import annotations

from typing import Iterator

from ..installation import Installation
from .facts import Rank
from .finding import NOTE, OK, PROBLEM, Finding

REBUILD = "Build ompi-nccl again with --with-ompi set to this Open MPI, or load the one it is for."


def open_mpi(rank: Rank, installation: Installation) -> Iterator[Finding]:
    version, abi_matches = rank.one("open_mpi")
    if abi_matches == "0":
        built = f"the plug-ins were built for another build of {installation.ompi_version}"
        yield Finding(PROBLEM, "Open MPI", f"{version}, but {built}", REBUILD)
        return
    yield Finding(OK, "Open MPI", f"{version}, with the ABI that the plug-ins were built for")
    yield from plugins(rank, installation)


def plugins(rank: Rank, installation: Installation) -> Iterator[Finding]:
    collectives, accelerator = rank.one("plugins")
    expected = {"coll/nccl": collectives}
    if installation.has_accelerator and rank.all("gpu"):  # else it steps aside
        expected["accelerator/cuda"] = accelerator
    if missing := [name for name, loaded in expected.items() if loaded == "0"]:
        yield Finding(
            PROBLEM,
            "Plug-ins",
            f"Open MPI did not load our {' or '.join(missing)}",
            f"Check that {installation.plugindir} is on this host, and that the MCA parameters "
            "coll and accelerator do not exclude them. "
            "'ompi-nccl run ompi_info' shows load errors.",
        )
    else:
        yield Finding(OK, "Plug-ins", " and ".join(expected))


def cuda_version(code: int) -> str:
    return f"{code // 1000}.{code % 1000 // 10}"


def driver(rank: Rank) -> Iterator[Finding]:
    if rank.one("no_driver"):
        (cause,) = rank.one("no_driver")
        if "libcuda.so.1: cannot open" in cause:
            yield Finding(
                NOTE,
                "GPU",
                "no GPU: there is no NVIDIA driver (libcuda.so.1), so only host buffers work",
                "If this machine has one, install the driver, or start the container with it.",
            )
        else:
            yield Finding(PROBLEM, "Driver", cause, "Install a newer NVIDIA driver.")
        return
    have, built = map(int, rank.one("driver"))
    if rank.one("no_hooks"):
        yield Finding(
            PROBLEM,
            "Driver",
            f"data cannot stay on the GPU, since {rank.one('no_hooks')[0]}",
            "Leave accelerator_cuda_hooks at true, and use NVIDIA's own libcuda.so.1 with no "
            "wrapper in its place.",
        )
    if rank.one("driver_error"):
        yield Finding(
            PROBLEM,
            "Driver",
            f"CUDA does not start: {rank.one('driver_error')[0]}",
            "Check that nvidia-smi works, that the kernel module matches libcuda.so.1, and that "
            "no folder of CUDA stubs is on LD_LIBRARY_PATH.",
        )
    elif not rank.all("gpu"):
        yield Finding(
            NOTE,
            "GPU",
            "no GPU: the NVIDIA driver shows none, so only host buffers work",
            "If this machine has one, check CUDA_VISIBLE_DEVICES and what the job asked for.",
        )
    elif have // 1000 < built // 1000:
        yield Finding(
            PROBLEM,
            "Driver",
            f"for CUDA {cuda_version(have)}, but the kernels are built by {cuda_version(built)}",
            "Install a newer driver, or build ompi-nccl with an older toolkit (--with-cuda).",
        )
    else:
        yield Finding(OK, "Driver", f"for CUDA {cuda_version(have)}")


def nccl(rank: Rank, needed: bool) -> Iterator[Finding]:
    if rank.one("nccl"):
        code, library = rank.one("nccl")
        number = int(code)
        version = f"{number // 10000}.{number // 100 % 100}.{number % 100}"
        yield Finding(OK, "NCCL", f"{version} ({library})")
    elif rank.one("no_nccl"):
        yield Finding(
            PROBLEM if needed else NOTE,
            "NCCL",
            rank.one("no_nccl")[0],
            "Collectives across several GPUs are staged through the host without it. Install NCCL "
            "2.18 or later, and add it to LD_LIBRARY_PATH or name it in coll_nccl_library.",
        )


def gpus(rank: Rank) -> Iterator[Finding]:
    for index, name, bus_id, capability, *_ in rank.all("gpu"):
        yield Finding(OK, f"GPU {index}", f"{name}, compute capability {capability}, {bus_id}")


def peer_access(rank: Rank) -> Iterator[Finding]:
    pairs = rank.all("peer")
    if apart := [f"{first}-{second}" for first, second, possible in pairs if possible == "0"]:
        yield Finding(
            NOTE,
            "Peer access",
            f"none between GPUs {', '.join(apart)}",
            "NCCL passes their data through host memory. 'nvidia-smi topo -m' shows which GPUs "
            "are linked; place a job on those.",
        )
    elif pairs:
        yield Finding(OK, "Peer access", "between all GPUs")
    elif rank.all("gpu"):
        yield Finding(OK, "Peer access", "not needed: one GPU is visible")


def mps(rank: Rank, sharing: bool) -> Iterator[Finding]:
    if not rank.all("gpu"):
        return
    exclusive, enabled = rank.one("gpu")[-2:]
    start = "Start MPS before the job: nvidia-cuda-mps-control -d"
    if enabled == "1":
        yield Finding(OK, "MPS", "on")
    elif enabled != "0":
        yield Finding(NOTE, "MPS", "this driver or toolkit cannot tell whether it is on")
    elif exclusive == "1":
        text = "off, and the GPU is in exclusive mode, so that only one rank can use it"
        yield Finding(PROBLEM if sharing else NOTE, "MPS", text, start)
    elif sharing:
        text = "off: ranks that share a GPU take turns on it; a message takes ten times as long"
        yield Finding(NOTE, "MPS", text, start)
    else:
        yield Finding(OK, "MPS", "off; it helps only where ranks share a GPU")


def judge_machine(
    rank: Rank, installation: Installation, several_gpus: bool, sharing: bool
) -> list[Finding]:
    return [
        *open_mpi(rank, installation),
        *driver(rank),
        *nccl(rank, needed=several_gpus or len(rank.all("gpu")) > 1),
        *gpus(rank),
        *peer_access(rank),
        *mps(rank, sharing),
    ]
