"""Jobs on what calls wait for, beside the application's kernels, captures and host functions."""

from __future__ import annotations

from .job import ASAN, FIXED_LAUNCHER, GRAPHS, Job, devices, host_ids, nccl, on, one_gpu

ONE_GPU = (one_gpu(2),)
ROUTES = (*ONE_GPU, host_ids(0, 1))
SANITIZERS = ("address", "thread")


def wait_for(value: str) -> dict[str, object]:
    return {"accelerator_cuda_wait_for": value}


def messages(name: str, cases: str, mca: dict[str, object]) -> list[Job]:
    """Through CUDA IPC, and through the host."""
    return [
        Job(
            f"accelerator-streams-{name}-{way}",
            f"streams --messages --unprimed {cases}",
            one_gpu(2),
            mca={"accelerator_cuda_ipc": ipc, **mca},
            beyond_ucx=name != "context",
        )
        for way, ipc in (("ipc", 1), ("host", 0))
    ]


JOBS: list[Job] = [
    *on(
        (*ROUTES, host_ids(0, 0, 1)),
        "streams-first",
        "streams --unprimed first-capture first-calls",
        sanitizers=ASAN,
    ),
    *on(ROUTES, "streams-beside", "streams --unprimed follows-legacy captures"),
    *on(ONE_GPU, "streams-graphs", f"streams follows-legacy captures beside-kernels {GRAPHS}"),
    *on(ONE_GPU, "streams-kernels", "streams beside-kernels new-work"),
    # NCCL has kernels of its own to load, so its calls may be staged.
    *on(ROUTES[1:], "streams-kernels", "streams beside-kernels new-work", route="any"),
    *on(
        ONE_GPU,
        "streams-pinned-limit",
        "streams beside-kernels",
        mca=nccl(pinned_limit=0, route="staged"),
    ),
    *on(ONE_GPU, "streams-frees", "streams peer-frees", mca=FIXED_LAUNCHER, sanitizers=SANITIZERS),
    *on((host_ids(0, 0, 1),), "streams-frees", "streams peer-frees", sanitizers=SANITIZERS),
    *on(ONE_GPU, "streams-frees-capture", "streams peer-frees-during-capture", mca=FIXED_LAUNCHER),
    *on(ONE_GPU, "streams-frees-busy", "streams busy-again-and-again", mca=FIXED_LAUNCHER),
    *on(ROUTES, "streams-context", "streams follows-context", mca=wait_for("context")),
    *on(ONE_GPU, "streams-none", "streams follows-nothing", mca=wait_for("none")),
    *on((*ONE_GPU, devices(0, 1)), "streams-managed", "streams managed-elsewhere"),
    *on(ROUTES, "streams-host-function", "streams --threads host-function"),
    *messages("legacy", "beside-kernels captures follows-legacy", {}),
    *messages("context", "follows-context", wait_for("context")),
    *messages("none", "follows-nothing", wait_for("none")),
]
