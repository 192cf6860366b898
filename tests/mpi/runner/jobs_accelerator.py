"""Jobs that test the accelerator plug-in."""

from __future__ import annotations

from typing import Any

from .job import Job, devices, one_gpu

ENTRIES = "accelerator_entries classify copy move streams allocate register devices"
ASAN = ["address"]
LATE = "--early-ranks=0 --ipc=0"
# These jobs test the ways that messages take when ours are off.
THEIRS = {"accelerator_cuda_ipc": 0}


def messages(name: str, arguments: str, ranks: int = 2, **options: Any) -> Job:
    options["mca"] = {**THEIRS, **options.get("mca", {})}
    layout = options.pop("layout", one_gpu(ranks))
    return Job(f"accelerator-{name}", f"accelerator_messages {arguments}", layout, **options)


def failure(name: str, fault: str, **options: Any) -> Job:
    env = {"ONC_SIM_FAIL": fault}
    return messages(name, "thread", env=env, driver="sim", **options)


def selection(name: str, sockets: str, gpus: str, more: str = "", **options: Any) -> Job:
    return Job(
        f"accelerator-select-{name}",
        f"accelerator_selection --sockets={sockets} --gpus={gpus} {more}",
        one_gpu(len(sockets)),
        mca={"accelerator_cuda_select_device": "Nearest", **options.pop("mca", {})},
        env={"ONC_SIM_DEVICES": 8, **options.pop("env", {})},
        driver="sim",
        **options,
    )


def says_on_failure(call: str, error: str, remedy: str) -> str:
    return rf"ompi-nccl: {call} failed with CUDA_ERROR_{error} on \S+\.\n.*{remedy}"


JOBS: list[Job] = [
    Job("accelerator-entries", ENTRIES, one_gpu(1), quick=True, sanitizers=ASAN),
    Job("accelerator-entries-devices", ENTRIES, devices(0, 1)),
    Job(
        "accelerator-entries-fail",
        "accelerator_entries failures",
        one_gpu(1),
        says_once=[
            says_on_failure("cuMemAlloc", "OUT_OF_MEMORY", "Free some"),
            says_on_failure("cuMemFree", "INVALID_VALUE", "Check that"),
            says_on_failure("cuMemAlloc", "INVALID_CONTEXT", "cudaSetDevice"),
        ],
    ),
    Job("accelerator-absent", "accelerator_absent", one_gpu(2), driver="sim", no_driver=True),
    *(
        Job(f"accelerator-{case}", f"accelerator_lifetime {case}", one_gpu(2), sanitizers=ASAN)
        for case in ("never", "no-context", "release", "reset", "at-exit")
    ),
    Job(
        "accelerator-sessions",
        "accelerator_lifetime sessions",
        one_gpu(2),
        sanitizers=ASAN,
        reopens_session=True,
        seconds=30,
    ),
    Job("accelerator-singleton", "accelerator_lifetime singleton", one_gpu(1)),
    messages("cuda-first", "--ipc=0", quick=True, sanitizers=ASAN),
    messages("mpi-first", LATE, quick=True, sanitizers=ASAN),
    messages("threads-host", f"thread {LATE}", sanitizers=["thread"]),
    messages("mixed-start", "thread reset --early-ranks=2 --ipc=0", ranks=3),
    Job(
        "accelerator-ipc-off",
        "accelerator_messages thread --ipc=0",
        one_gpu(2),
        rank_env={1: {"OMPI_MCA_accelerator_cuda_ipc": "no"}},
    ),
    messages("tcp", "thread derived --ipc=0", mca={"btl": "self,tcp", "btl_tcp_if_include": "lo"}),
    messages("devices-host", f"switch reset {LATE}", layout=devices(0, 1)),
    messages(
        "own-visible-device",
        "thread reset",
        env={"ONC_SIM_DEVICES": 2},
        rank_env={rank: {"CUDA_VISIBLE_DEVICES": rank} for rank in range(2)},
        driver="sim",
    ),
    failure(
        "copy-fails", "cuMemcpyAsync", fails=True, says=["cuMemcpyAsync failed", r"at \w+\.c:\d+"]
    ),
    Job(
        "accelerator-select",
        "accelerator_selection",
        one_gpu(2),
        mca={"accelerator_cuda_select_device": "nearest", "accelerator_cuda_verbose": 1},
        says=[rf"local rank {rank} is given GPU-\S+ at [0-9a-f:.]+" for rank in range(2)],
    ),
    selection("nearest", "1010", "4051", sanitizers=ASAN),
    selection("one-socket", "11111", "45670"),
    selection("unbound", "---", "012"),
    selection("whole-list", "10", "40", env={"CUDA_VISIBLE_DEVICES": "0,1,2,3,4,5,6,7"}),
    selection(
        "chosen",
        "110",
        "245",
        rank_env={0: {"CUDA_VISIBLE_DEVICES": 2}, 2: {"CUDA_VISIBLE_DEVICES": 5}},
    ),
    selection("chosen-list", "11", "33", "--visible=2", env={"CUDA_VISIBLE_DEVICES": "3,1"}),
    selection(
        "rank-never-answers",
        "111",
        "012",
        rank_env={
            2: {"OMPI_MCA_accelerator_cuda_select_device": "none", "CUDA_VISIBLE_DEVICES": 2}
        },
    ),
    selection("started", "11", "00", "--visible=8 --early"),
    selection(
        "no-nvml",
        "11",
        "00",
        "--visible=8",
        env={"ONC_SIM_FAIL": "nvmlInit"},
        says_once=["cannot be listed:\nnvmlInit failed"],
    ),
    selection("hidden", "0", "1", env={"ONC_SIM_FAIL": "nvmlDeviceGetHandleByIndex:times=1"}),
    selection("off", "11", "00", "--visible=8", mca={"accelerator_cuda_select_device": "none"}),
    selection(
        "misspelt",
        "11",
        "00",
        "--visible=8",
        mca={"accelerator_cuda_select_device": "closest"},
        says_once=["accelerator_cuda_select_device", "none, nearest"],
    ),
]
