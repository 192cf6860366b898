"""Jobs on point-to-point messages and packing."""

from __future__ import annotations

from typing import Any

from .job import (
    ACROSS_HOSTS,
    ASAN,
    NO_HOOKS,
    NVLINK,
    Job,
    Layout,
    devices,
    namespaces,
    nccl,
    one_gpu,
)

TCP = {"btl": "self,tcp", "btl_tcp_if_include": "lo"}
PAIR = one_gpu(2)
NO_SCRATCH = nccl(scratch_size=0)
NO_DELAY = {"ONC_SIM_DELAY_US": 0}
STAGING = {"accelerator_cuda_ipc": 0, **nccl(stage_messages="always")}
AFAR = {**TCP, "accelerator_cuda_ipc": 0}
SHORT_PUTS = {"btl_tcp_rdma_pipeline_frag_size": 256 << 10}
FEW_PINNED = nccl(pinned_limit="8M")


def afar(name: str, arguments: str, mca: dict[str, Any], **options: Any) -> Job:
    """Two ranks that reach each other as if they were on different nodes."""
    options = {"mps": True, "ob1": True, **options}
    return Job(f"messages-afar-{name}", f"afar {arguments}", PAIR, {**AFAR, **mca}, **options)


def cases(name: str, arguments: str, **options: Any) -> Job:
    command = f"messages {arguments}"
    return Job(f"accelerator-messages-{name}", command, PAIR, since=5, mps=True, **options)


def rounds(name: str, seed: int, count: int = 8, ranks: int = 3, **options: Any) -> Job:
    return Job(
        f"accelerator-messages-random-{name}",
        f"messages_property --seed={seed} --rounds={count} {options.pop('more', '--late')}",
        options.pop("layout", one_gpu(ranks)),
        real_arguments=f"--rounds={4 * count} --largest=3000000",
        mps=seed % 2 == 1,
        **options,
    )


def failing(name: str, seed: int, fault: str, count: int = 8) -> Job:
    return rounds(name, seed, count, env={"ONC_SIM_FAIL": fault}, driver="sim")


def without_kernels(name: str, seed: int, **options: Any) -> Job:
    """Each stretch of a type is then a copy, and with a delay for each the job takes minutes."""
    env = {"ONC_SIM_FAIL": "cuModuleLoadData", **NO_DELAY}
    return rounds(name, seed, more="--late --largest=100000", env=env, driver="sim", **options)


def ring(name: str, arguments: str, layout: Layout = PAIR, **options: Any) -> Job:
    command = f"accelerator_messages {arguments}"
    return Job(f"accelerator-messages-ring-{name}", command, layout, since=5, **options)


def ring_failure(name: str, case: str, fault: str, message: str) -> Job:
    env = {"ONC_SIM_FAIL": fault}
    return ring(name, case, env=env, driver="sim", fails=True, says=[message], ob1=True)


JOBS: list[Job] = [
    Job("accelerator-messages-uploads-in-turns", "uploads --in-rows", PAIR, driver="sim"),
    Job("accelerator-messages-uploads-mps", "uploads", PAIR, driver="sim", mps=True),
    Job("accelerator-messages-uploads-own-gpus", "uploads", devices(0, 1)),
    Job("accelerator-messages-adjoining", "adjoining", PAIR, mps=True, sanitizers=ASAN),
    afar("halo", "halo short-run", {}, env=NO_DELAY, quick=True),
    afar("halo-in-turns", "halo --by-copies", {}, mps=False),
    afar("halo-late-marks", "short-run", {}, sanitizers=ASAN),
    afar("halo-busy", "busy-halo", {}, env=NO_DELAY, sanitizers=ASAN),
    afar("long", "long", {}, env=NO_DELAY),
    afar("bounded", "bounded busy-receive", FEW_PINNED, sanitizers=ASAN),
    afar("bounded-staging", "bounded", {**FEW_PINNED, **STAGING}, sanitizers=ASAN),
    afar("truncation", "truncation", {}, sanitizers=ASAN),
    afar("truncation-in-parts", "truncation", SHORT_PUTS, sanitizers=ASAN),
    afar("truncation-piped", "truncation", nccl(pinned_limit=0), sanitizers=ASAN),
    afar("upload-fails", "upload-fails", FEW_PINNED, driver="sim", noisy=True),
    Job(
        "messages-afar-mixed",
        "afar mixed-halo",
        namespaces(2, 2),
        env=NO_DELAY,
        ob1=True,
        **ACROSS_HOSTS,
    ),
    Job(
        "messages-afar-hosts",
        "afar halo bounded truncation",
        namespaces(2, 1),
        FEW_PINNED,
        NO_DELAY,
        ob1=True,
        **ACROSS_HOSTS,
    ),
    cases("afar-threads", "threads --staged", mca=AFAR, sanitizers=("address", "thread")),
    cases(
        "piped-threads",
        "threads --staged",
        mca={**AFAR, **nccl(pinned_limit=0)},
        sanitizers=("address", "thread"),
    ),
    rounds("afar", 25, 20, mca=AFAR, sanitizers=ASAN),
    rounds("piped", 27, mca={**AFAR, **nccl(pinned_limit=0)}, sanitizers=ASAN),
    ring("cuda-first", "", sanitizers=ASAN, beyond_ucx=True),
    ring("mpi-first", "--early-ranks=0", beyond_ucx=True),
    ring("no-reset", "thread kinds self derived default-stream switch file many --early-ranks=0"),
    ring(
        "mixed-start",
        "thread reset --early-ranks=2",
        one_gpu(3),
        sanitizers=["thread"],
        beyond_ucx=True,
    ),
    ring("devices", "switch reset self", devices(0, 1)),
    ring("smcuda-chosen", "thread --needs-smcuda --ipc=1", mca={"btl": "self,smcuda"}, ob1=True),
    ring_failure("copy-fails", "thread", "cuMemcpyAsync", r"cuMemcpyAsync failed .* at \w+\.c:\d+"),
    ring_failure("kernel-fails", "derived", "kernel", "failed with CUDA_ERROR_LAUNCH_FAILED"),
    cases(
        "direct",
        "direct unreceived partitioned returns",
        quick=True,
        sanitizers=ASAN,
    ),
    cases("busy", "busy order", sanitizers=ASAN),
    cases("edges", "cancel absent roomy", sanitizers=ASAN),
    # The other PMLs drop a host message that is too long.
    cases("truncation", "truncation", sanitizers=ASAN, ob1=True),
    Job("accelerator-messages-switch", "messages switch", PAIR, since=5),
    Job(
        "accelerator-messages-switch-pool",
        "messages pool-switch pool-early",
        PAIR,
        since=5,
        sanitizers=("address", "thread"),
    ),
    Job(
        "accelerator-messages-together",
        "messages together",
        PAIR,
        since=5,
        sanitizers=ASAN,
    ),
    cases("progress", "polls idle", sanitizers=ASAN),
    Job("accelerator-messages-pcie", "messages engine", devices(0, 1), since=5),
    Job("accelerator-messages-nvlink", "messages engine", devices(0, 1), since=5, env=NVLINK),
    cases("many", "many", sanitizers=ASAN),
    cases("threads", "threads", sanitizers=("address", "thread")),
    cases("threads-fragments", "threads", mca=nccl(scratch_size="48K"), sanitizers=["thread"]),
    cases("packing", "packing replace buffered scattered bottom", sanitizers=ASAN),
    cases(
        "no-kernels",
        "packing cancel --staged",
        env={"ONC_SIM_FAIL": "cuModuleLoadData"},
        driver="sim",
    ),
    cases(
        "off",
        "direct unreceived truncation --staged",
        mca={"accelerator_cuda_ipc": 0},
        ob1=True,
    ),
    cases(
        "strict",
        "strict",
        mca={**NO_SCRATCH, **nccl(strict=1)},
        says_once=["strict mode forbids.\nReason: no device memory for scratch"],
    ),
    cases(
        "staging",
        "direct unreceived busy roomy many partitioned cancel replace "
        "buffered scattered order --staged",
        mca=STAGING,
        sanitizers=ASAN,
    ),
    # Without delays these fill btl/sm, and pml/ob1 then loses any acknowledgement.
    cases("staging-at-once", "many --staged", mca=STAGING, env=NO_DELAY),
    cases(
        "unmapped-at-once",
        "many --staged",
        env={"ONC_SIM_FAIL": "cuIpcOpenMemHandle", **NO_DELAY},
        driver="sim",
        noisy=True,
    ),
    cases("staging-truncation", "truncation --staged", mca=STAGING, sanitizers=ASAN, ob1=True),
    cases("staging-threads", "threads --staged", mca=STAGING, sanitizers=("address", "thread")),
    cases(
        "staging-strict",
        "strict --staged",
        mca={**STAGING, **nccl(strict=1)},
        says_once=["strict mode forbids.\nReason: the PML cannot take this device buffer"],
    ),
    rounds("staging", 21, 20, mca=STAGING, sanitizers=ASAN),
    rounds("one-staging", 22, rank_env={1: {"OMPI_MCA_coll_nccl_stage_messages": "always"}}),
    without_kernels("staging-no-kernels", 23, mca=STAGING),
    rounds("late", 1, 20, quick=True, sanitizers=ASAN),
    rounds("early", 2, ranks=4, more=""),
    rounds("shareable", 18, 20, more="--late --shareable", sanitizers=ASAN),
    rounds("in-pieces", 19, 20, mca=nccl(scratch_size="48K"), sanitizers=ASAN),
    rounds("bursts", 20, ranks=4, env={"ONC_SIM_MPS": 1}, sanitizers=ASAN),
    rounds("alone", 4, ranks=1),
    rounds("devices", 5, layout=devices(0, 1, 1)),
    rounds("tcp", 6, mca=TCP, sanitizers=ASAN),
    rounds("no-single-copy", 7, mca={"smsc": "^cma,xpmem,knem"}),
    rounds("no-scratch", 8, mca=NO_SCRATCH),
    rounds("no-hooks", 9, mca=NO_HOOKS),
    rounds("one-without", 10, rank_env={1: {"OMPI_MCA_accelerator_cuda_ipc": 0}}),
    rounds("ulfm", 17, mca={"mpi_ft_enable": 1}, ob1=True),
    rounds("no-collectives", 11, mca={"coll": "^nccl"}, since=5),
    failing("export-refused", 12, "cuIpcGetMemHandle:rank=0"),
    failing("import-refused", 13, "cuIpcOpenMemHandle:rank=1"),
    without_kernels("no-kernels", 14),
    failing("not-pinned", 15, "cuMemHostRegister:nth=2", 3),
    failing("not-pinned-in-turns", 24, "cuMemHostRegister:rank=1", 4),
]
