"""Jobs on keeping out of the application's way: its memory, kernels, captures and own NCCL."""

from __future__ import annotations

from typing import Any

from .job import (
    NO_HOOKS,
    ASAN,
    BY_MESSAGES,
    FIXED_LAUNCHER,
    NVLINK,
    Job,
    devices,
    host_ids,
    on,
    one_gpu,
)

TWO, TWO_IDS = one_gpu(2), host_ids(0, 1)
SANITIZERS = ("address", "thread")
SMALL_CARD = {"ONC_SIM_MEMORY_MIB": 2048}
DEFAULTS: dict[str, Any] = {"thresholds": True}


def both(name: str, cases: str, **options: Any) -> list[Job]:
    """As collectives and as messages, under default settings."""
    return [
        Job(f"intrusion-{name}-{kind}", f"intrusion {cases} {word}", TWO, **DEFAULTS, **options)
        for kind, word in (("collectives", ""), ("messages", "--messages"))
    ]


MEMORY = [
    *both("reallocate", "reallocate-most-of-the-card", env=SMALL_CARD, alone=True),
    Job(
        "intrusion-reallocate-nccl",
        "intrusion reallocate-most-of-the-card --rounds=1",
        host_ids(0, 1, 1),
        env=SMALL_CARD,
        alone=True,
    ),
    Job(
        "intrusion-arenas",
        "intrusion arenas",
        one_gpu(4),
        mca=FIXED_LAUNCHER,
        env={"ONC_SIM_MEMORY_MIB": 120 << 10},
        alone=True,
    ),
    *both("awaited-copies", "free-beside-awaited-copies", sanitizers=SANITIZERS),
    *both("launching-thread", "another-thread-launches", sanitizers=SANITIZERS),
    *on((host_ids(0, 0, 1),), "intrusion-launching-thread", "intrusion another-thread-launches"),
    *both("captures", "captures", sanitizers=ASAN),
    *on((TWO_IDS,), "intrusion-captures", "intrusion captures"),
    *both("finalize", "kernel-outlasts-mpi"),
    *on((TWO_IDS,), "intrusion-finalize", "intrusion kernel-outlasts-mpi"),
    *both("fresh-buffers", "fresh-buffers-beside-kernel", mps=True),
]

# Under MPS, such a kernel would hold up all other jobs too.
WHOLE_GPU = [
    *both("whole-gpu", "whole-gpu --late", alone=True, sanitizers=SANITIZERS),
    *both("whole-gpu-first", "first-call-beside-whole-gpu", alone=True),
    *both("whole-gpu-mps", "whole-gpu --holder=1", alone=True, mps=True),
    *both("whole-gpu-first-mps", "first-call-beside-whole-gpu --holder=1", alone=True, mps=True),
    *(
        Job(
            f"intrusion-whole-gpu-during-call-{holder}",
            f"intrusion whole-gpu-during-call --holder={holder}",
            TWO,
            alone=True,
            mps=True,
            since=5,
        )
        for holder in (0, 1)
    ),
    *on(
        (TWO,),
        "intrusion-whole-gpu-window",
        "intrusion window-beside-whole-gpu",
        alone=True,
        since=5,
    ),
    *on((TWO_IDS, host_ids(0, 0, 1)), "intrusion-whole-gpu", "intrusion whole-gpu", alone=True),
    *on((devices(0, 1),), "intrusion-whole-gpu", "intrusion whole-gpu", env=NVLINK),
]

OWN_NCCL = [
    *on((TWO_IDS,), "intrusion-own-nccl", "intrusion own-nccl", sanitizers=SANITIZERS),
    *on((TWO_IDS,), "intrusion-own-nccl-loaded", "intrusion own-nccl --loaded"),
    *on((TWO_IDS,), "intrusion-own-nccl-nodes", "intrusion own-nccl --started", **BY_MESSAGES),
    *on((TWO_IDS,), "intrusion-own-nccl-late", "intrusion own-nccl", **BY_MESSAGES),
    *on((TWO_IDS,), "intrusion-own-nccl-linked", "intrusion own-nccl --loaded", **BY_MESSAGES),
    *(
        Job(
            f"intrusion-nccl-starts-{delay}",
            f"intrusion kernel-while-nccl-starts --delay-us={delay}",
            TWO_IDS,
        )
        for delay in (0, 3000, 30000, 300000)
    ),
]

UNHOOKED = [
    *both(
        "no-hooks",
        "captures whole-gpu reallocate-most-of-the-card another-thread-launches --rounds=1",
        mca=NO_HOOKS,
        env=SMALL_CARD,
        alone=True,
        noisy=True,
    ),
    Job(
        "intrusion-no-hooks-says",
        "collectives dense",
        TWO,
        mca=NO_HOOKS,
        route="staged",
        says_once=("accelerator_cuda_hooks is false",),
    ),
]

JOBS: list[Job] = [*MEMORY, *WHOLE_GPU, *OWN_NCCL, *UNHOOKED]
