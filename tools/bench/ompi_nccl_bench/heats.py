"""What suites are made of."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Callable

from .collectives import COLLECTIVES, EXCHANGES
from .model import Entry, Setup
from .sizes import KIB

SIMULATED_LARGEST = 64 * KIB


@dataclass(frozen=True)
class Heat:
    """Entries to time in turns; planning moves each one to the job of its contender."""

    setup: Setup
    entries: list[Entry]
    case: str = ""
    # Only for heats that have another call or size than the suite asks for:
    collective: str = ""
    size: int = 0
    on_simulator: bool = True  # some heats would take too long there
    # Jobs without the plug-ins start CUDA before MPI_Init, which is their best case:
    peers_start_cuda_first: bool = False


Heats = Callable[[Setup, str, int], Iterator[Heat]]


@dataclass(frozen=True)
class Suite:
    title: str
    heats: Heats
    sizes: tuple[int, ...]
    collectives: tuple[str, ...] = ("allreduce", "bcast")
    ranks: tuple[int, ...] = (4,)  # empty: one for each GPU, and at least two
    extras: Callable[[Setup], list[Heat]] = field(default=lambda setup: [])
    jobs: int = 1  # more where jobs differ among themselves by as much as the target allows
    both_mps_modes: bool = False  # unless the user chooses
    largest_simulated: int = SIMULATED_LARGEST
    between_nodes: bool = False  # `ranks` is for posed nodes; real ones have a rank for each GPU

    def calls_among(self, chosen: tuple[str, ...]) -> list[str]:
        """A suite of dense collectives can time any of them; the others keep to their own calls."""
        possible = self.collectives if set(self.collectives) & set(EXCHANGES) else COLLECTIVES
        return [name for name in chosen or self.collectives if name in possible]


def entry(column: str, contender: str = "", **fields: str | int) -> Entry:
    return Entry(column, contender or column, fields)


def versus_stock(**fields: str | int) -> list[Entry]:
    return [Entry(name, name, fields) for name in ("plugin", "stock")]


def rank_per_gpu(setup: Setup) -> Setup:
    return replace(setup, ranks_per_gpu=1)


def stepped(heat: Heat) -> Heat:
    """Each rank runs a kernel and synchronises its stream before each sample."""
    entries = [replace(work, fields={**work.fields, "stepped": 1}) for work in heat.entries]
    return replace(heat, entries=entries)
