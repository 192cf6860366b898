"""What is to be measured, and what was."""

from __future__ import annotations

from dataclasses import dataclass, field

RELEASE = "release"  # the contender that is another installation of ompi-nccl
WITH_PLUGINS = ("plugin", RELEASE)
UNDER_PML = ", pml/"  # in a result's device, between the card and the PML that --pml chose


def release_column(column: str) -> str:
    """The other installation's column for one of the plug-in's."""
    return RELEASE if column == "plugin" else f"{RELEASE} {column}"


@dataclass(frozen=True)
class Machine:
    device: str
    gpus: int  # on one node

    @property
    def simulated(self) -> bool:
        return is_simulated(self.device)


def is_simulated(device: str) -> bool:
    return device.partition(UNDER_PML)[0] == "Simulated GPU"


@dataclass(frozen=True)
class Setup:
    """All that is fixed for one mpirun job. Races with equal setups share a job."""

    stack: str  # which MPI, and how it is configured: a key of launch.STACKS
    ranks: int
    ranks_per_gpu: int
    cuda: str = "before"  # when CUDA starts: before or after MPI_Init, or never
    route: str = ""  # for all sizes
    mps: bool = False
    repetition: int = 0
    threads: bool = False  # MPI_THREAD_MULTIPLE
    nodes: int = 1
    posed: bool = False  # those nodes are this machine under several names

    @property
    def gpus(self) -> int:
        return self.ranks // self.ranks_per_gpu

    def __str__(self) -> str:
        words = [self.stack, f"{self.ranks} ranks"]
        if self.posed:
            words.append(f"{self.nodes} posed nodes")
        elif self.gpus > 1:
            words.append(f"{self.gpus} GPU ids")
        if self.cuda != "before":
            words.append("no CUDA" if self.cuda == "never" else "CUDA after MPI_Init")
        if self.route:
            words.append(f"route {self.route}")
        return ", ".join(words + ["MPI_THREAD_MULTIPLE"] * self.threads + ["MPS"] * self.mps)


@dataclass(frozen=True)
class Entry:
    """One column of a race; `fields` are those of the worker's entry_parse."""

    column: str
    contender: str
    fields: dict[str, str | int] = field(default_factory=dict)


@dataclass(frozen=True)
class Race:
    """Entries that one job times in turns: one row of a table, or a part of it."""

    suite: str
    setup: Setup
    collective: str
    size: int
    case: str
    entries: tuple[Entry, ...]


@dataclass(frozen=True)
class Result:
    """One line of the CSV."""

    suite: str
    device: str
    mps: bool
    ranks: int
    gpus: int
    loopback: bool  # some of the `gpus` are one card under several NCCL host ids
    collective: str
    case: str
    bytes: int
    contender: str
    value: float | None
    unit: str
    samples: int
    route: str
    status: str  # ok, wrong, failed or skipped

    @property
    def card(self) -> str:
        return self.device.partition(UNDER_PML)[0]
