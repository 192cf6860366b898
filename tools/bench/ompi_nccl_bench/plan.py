"""Turns the user's choices into as few mpirun jobs as possible."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

from .collectives import fits
from .model import Entry, Machine, Race, Setup
from .sizes import KIB
from .suites import SUITES, Heat

UCC = ("ucc-ucp", "ucc-cuda", "ucc-nccl")
CONTENDERS = ("plugin", "floor", "nccl", "stock", "by-hand", "no-accelerator", *UCC)
ELEMENT_BYTES = {"int8": 1, "float16": 2, "float32": 4, "float64": 8}
SIMULATED_LARGEST = 64 * KIB
PEERS_MOST_RANKS = 8


@dataclass(frozen=True)
class Choices:
    """An empty tuple leaves the choice to each suite."""

    suites: tuple[str, ...]
    contenders: tuple[str, ...]
    ranks: tuple[int, ...] = ()
    sizes: tuple[int, ...] = ()
    collectives: tuple[str, ...] = ()
    mps: str = "off"  # off, on, both, or loopback: only where one GPU poses as several
    brief: bool = False  # a single rank count and job for each suite
    nodes: int = 1
    jobs: int = 0  # for each contender; 0 leaves it to each suite


def is_loopback(setup: Setup, machine: Machine, nodes: int) -> bool:
    return setup.gpus > machine.gpus * nodes


def element_count(entry: Entry, size: int) -> int:
    return size // ELEMENT_BYTES[str(entry.fields.get("element", "float32"))]


def stack_of(contender: str, choices: Choices) -> str:
    """The floor and direct NCCL run in the plug-in's job if there is one."""
    if contender in ("floor", "nccl"):
        return "plugin" if "plugin" in choices.contenders else "stock"
    return "stock" if contender == "by-hand" else contender


def rank_counts(name: str, choices: Choices, machine: Machine) -> tuple[int, ...]:
    usual = SUITES[name].ranks or (max(2, machine.gpus * choices.nodes),)
    return choices.ranks or ((4,) if choices.brief and len(usual) > 1 else usual)


def heats_of(name: str, choices: Choices, machine: Machine) -> Iterator[Heat]:
    suite = SUITES[name]
    largest = SIMULATED_LARGEST if machine.simulated else float("inf")
    sizes = sorted({int(min(size, largest)) for size in choices.sizes or suite.sizes})
    for ranks in rank_counts(name, choices, machine):
        setup = Setup("", ranks, ranks)
        for size in sizes:
            for collective in choices.collectives or suite.collectives:
                for heat in suite.heats(setup, collective, size):
                    counts = [element_count(entry, size) for entry in heat.entries]
                    if all(fits(collective, count, ranks) for count in counts):
                        yield replace(heat, collective=collective, size=size)
        for heat in suite.extras(setup):
            yield replace(heat, size=int(min(heat.size, largest)))


def mps_modes(setup: Setup, choices: Choices, machine: Machine) -> tuple[bool, ...]:
    if setup.cuda == "never" or machine.simulated:
        return (False,)
    if choices.mps == "loopback":
        return (is_loopback(setup, machine, choices.nodes),)
    return {"off": (False,), "on": (True,), "both": (False, True)}[choices.mps]


def job_count(name: str, choices: Choices, machine: Machine) -> int:
    return choices.jobs or (1 if choices.brief or machine.simulated else SUITES[name].jobs)


def races_of(name: str, heat: Heat, choices: Choices, machine: Machine) -> Iterator[Race]:
    by_stack: dict[str, list[Entry]] = {}
    for entry in heat.entries:
        stack = stack_of(entry.contender, choices)
        too_slow = stack != "plugin" and heat.setup.ranks > PEERS_MOST_RANKS and not choices.ranks
        if entry.contender in choices.contenders and not too_slow:
            by_stack.setdefault(stack, []).append(entry)
    for repetition, (stack, entries) in product(
        range(job_count(name, choices, machine)), by_stack.items()
    ):
        for mps in mps_modes(heat.setup, choices, machine):
            setup = replace(heat.setup, stack=stack, mps=mps, repetition=repetition)
            yield Race(name, setup, heat.collective, heat.size, heat.case, tuple(entries))


def running_order(setup: Setup) -> tuple[bool, int, bool]:
    """Contenders take turns, so that drift hits them alike; the least reliable goes last."""
    return setup.mps, setup.repetition, setup.stack in UCC


def plan(choices: Choices, machine: Machine) -> dict[Setup, list[Race]]:
    jobs: dict[Setup, list[Race]] = {}
    for name in (name for name in SUITES if name in choices.suites):
        for heat in heats_of(name, choices, machine):
            for race in races_of(name, heat, choices, machine):
                if race not in jobs.setdefault(race.setup, []):
                    jobs[race.setup].append(race)
    return {setup: jobs[setup] for setup in sorted(jobs, key=running_order)}
