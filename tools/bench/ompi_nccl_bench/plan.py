"""Turns the user's choices into as few mpirun jobs as possible."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

from .collectives import fits
from .heats import Heat
from .model import RELEASE, WITH_PLUGINS, Entry, Machine, Race, Setup, release_column
from .suites import SUITES

UCC = ("ucc-ucp", "ucc-cuda", "ucc-nccl")
FROM_PACK = ("ucx", *UCC)  # they run on the Open MPI that --ucc names
CONTENDERS = ("plugin", RELEASE, "floor", "nccl", "stock", "by-hand", "no-accelerator", *FROM_PACK)
ELEMENT_BYTES = {"int8": 1, "float16": 2, "float32": 4, "float64": 8}
PEERS_MOST_RANKS = 8
JOBS_BESIDE_RELEASE = 7  # single jobs differ by more than a release may


@dataclass(frozen=True)
class Choices:
    """An empty tuple leaves the choice to each suite."""

    suites: tuple[str, ...]
    contenders: tuple[str, ...]
    ranks: tuple[int, ...] = ()
    sizes: tuple[int, ...] = ()
    collectives: tuple[str, ...] = ()
    # off, on, both; loopback: only where one GPU poses as several; usual: that, or the suite's wish
    mps: str = "off"
    brief: bool = False  # a single rank count and job for each suite
    nodes: int = 1
    jobs: int = 0  # for each contender; 0 leaves it to each suite
    rank_per_gpu: bool = False  # also in the suites whose ranks would share one


def is_loopback(setup: Setup, machine: Machine, nodes: int) -> bool:
    return setup.posed or setup.gpus > machine.gpus * nodes


def element_count(entry: Entry, size: int) -> int:
    return size // ELEMENT_BYTES[str(entry.fields.get("element", "float32"))]


def stack_of(contender: str, setup: Setup, choices: Choices) -> str:
    """The floor and direct NCCL run in the plug-in's job if there is one."""
    # NCCL then needs a host id for each rank, which would keep the plug-in's ranks apart.
    if contender == "nccl" and setup.posed and setup.ranks_per_gpu > 1:
        return "stock"
    if contender in ("floor", "nccl"):
        return "plugin" if "plugin" in choices.contenders else "stock"
    return "stock" if contender == "by-hand" else contender


def rank_counts(name: str, choices: Choices, machine: Machine) -> tuple[int, ...]:
    usual = SUITES[name].ranks
    if not usual or (SUITES[name].between_nodes and choices.nodes > 1):
        usual = (max(2, machine.gpus * choices.nodes),)
    return choices.ranks or ((4,) if choices.brief and len(usual) > 1 else usual)


def heats_of(name: str, choices: Choices, machine: Machine) -> Iterator[Heat]:
    suite = SUITES[name]
    largest = suite.largest_simulated if machine.simulated else float("inf")
    sizes = sorted({int(min(size, largest)) for size in choices.sizes or suite.sizes})
    for ranks in rank_counts(name, choices, machine):
        setup = Setup("", ranks, 1 if choices.rank_per_gpu else ranks, nodes=choices.nodes)
        for size in sizes:
            for collective in suite.calls_among(choices.collectives):
                for heat in suite.heats(setup, collective, size):
                    counts = [element_count(entry, size) for entry in heat.entries]
                    wanted = heat.on_simulator or not machine.simulated
                    if wanted and all(fits(collective, count, ranks) for count in counts):
                        yield replace(heat, collective=collective, size=heat.size or size)
        for heat in suite.extras(setup):
            yield replace(heat, size=int(min(heat.size, largest)))


def mps_modes(name: str, setup: Setup, choices: Choices, machine: Machine) -> tuple[bool, ...]:
    if setup.cuda == "never" or machine.simulated:
        return (False,)
    if choices.mps == "usual" and SUITES[name].both_mps_modes:
        return (False, True)
    if choices.mps in ("loopback", "usual"):
        return (is_loopback(setup, machine, choices.nodes),)
    return {"off": (False,), "on": (True,), "both": (False, True)}[choices.mps]


def job_count(name: str, choices: Choices, machine: Machine) -> int:
    usual = 1 if choices.brief else SUITES[name].jobs
    if RELEASE in choices.contenders:
        usual = max(usual, JOBS_BESIDE_RELEASE)
    return choices.jobs or (1 if machine.simulated else usual)


def release_entries(heat: Heat) -> list[Entry]:
    """The other installation does all that the plug-in does."""
    return [
        replace(entry, column=release_column(entry.column), contender=RELEASE)
        for entry in heat.entries
        if entry.contender == "plugin"
    ]


def races_of(name: str, heat: Heat, choices: Choices, machine: Machine) -> Iterator[Race]:
    by_stack: dict[str, list[Entry]] = {}
    many_ranks = heat.setup.ranks > PEERS_MOST_RANKS * choices.nodes and not choices.ranks
    for entry in (*heat.entries, *release_entries(heat)):
        stack = stack_of(entry.contender, heat.setup, choices)
        too_slow = many_ranks and stack not in WITH_PLUGINS
        if entry.contender in choices.contenders and not too_slow:
            by_stack.setdefault(stack, []).append(entry)
    for repetition, (stack, entries) in product(
        range(job_count(name, choices, machine)), by_stack.items()
    ):
        for mps in mps_modes(name, heat.setup, choices, machine):
            setup = replace(heat.setup, stack=stack, mps=mps, repetition=repetition)
            if heat.peers_start_cuda_first and stack not in WITH_PLUGINS:
                setup = replace(setup, cuda="before")
            yield Race(name, setup, heat.collective, heat.size, heat.case, tuple(entries))


def running_order(setup: Setup) -> tuple[bool, int, bool]:
    """Contenders take turns, so that drift hits them alike; the least reliable goes last."""
    return setup.mps, setup.repetition, setup.stack in FROM_PACK


def plan(choices: Choices, machine: Machine) -> dict[Setup, list[Race]]:
    jobs: dict[Setup, list[Race]] = {}
    for name in (name for name in SUITES if name in choices.suites):
        for heat in heats_of(name, choices, machine):
            for race in races_of(name, heat, choices, machine):
                if race not in jobs.setdefault(race.setup, []):
                    jobs[race.setup].append(race)
    return {setup: jobs[setup] for setup in sorted(jobs, key=running_order)}
