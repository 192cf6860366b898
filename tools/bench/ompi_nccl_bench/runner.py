"""Runs the planned jobs and turns the worker's lines into results."""

from __future__ import annotations

import math
import os
import re
import shlex
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Callable

from ompi_nccl.errors import UserError
from ompi_nccl.mps import private_mps, restart_private_mps
from ompi_nccl.text import counted

from .launch import Launcher
from .model import RELEASE, UNDER_PML, WITH_PLUGINS, Entry, Machine, Race, Result, Setup
from .plan import is_loopback
from .process import follow
from .sizes import format_size

RESULT_LINE = re.compile(r"result (\d+) (ok|wrong|skipped) (-?[\d.]+) (\d+) (\S+)$")
PLUGINS_LINE = re.compile(r"plug-ins: (?:off|(.+))")
STILL_WORKING = "working"
MOST_RESTARTS = 2
SHOWN_MESSAGE_LINES = 12


def say(text: str, end: str = "\n") -> None:
    erase = "\r\033[K" if sys.stderr.isatty() else ""
    print(erase + text, end=end, file=sys.stderr, flush=True)


def probe(launcher: Launcher, timeout: float) -> Machine:
    """Asks through mpirun, since the GPUs may be on another node."""
    lines: list[str] = []

    def keep(line: str) -> bool:
        lines.append(line)
        return False

    problem = follow(*launcher.start(Setup("stock", 1, 1), ["probe"], os.environ), timeout, keep)
    for line in lines:
        if line.startswith("gpus "):
            _, count, device = line.split(maxsplit=2)
            return Machine(device, int(count))
    ours = [line for line in lines if line.startswith("bench-worker: ")]
    raise UserError("cannot use a GPU: " + "\n".join(ours or [problem, *lines]))


def within(seconds: float, setups: Iterable[Setup]) -> Iterator[Setup]:
    """Whole repetitions, so that contenders get equally many jobs, while the next is likely to fit.

    The first always runs. The caller runs each job before it asks for the next.
    """
    deadline, last_took = time.monotonic() + seconds, 0.0
    for repetition, group in groupby(setups, lambda setup: setup.repetition):
        start = time.monotonic()
        if repetition and start + last_took > deadline:
            say(f"--time-limit: stopping after {counted(repetition, 'job')} for each contender")
            return
        yield from group
        last_took = time.monotonic() - start


@dataclass
class Runner:
    launcher: Launcher
    machine: Machine
    timeout: float
    verbose: bool
    record: Callable[[Result], None]
    failed_jobs: list[Setup] = field(default_factory=list)

    def run(self, jobs: dict[Setup, list[Race]], time_limit: float = math.inf) -> None:
        labels = {setup: f"[{number}/{len(jobs)}] {setup}" for number, setup in enumerate(jobs, 1)}
        mps_modes = len({setup.mps for setup in jobs})
        for mps, setups in groupby(jobs, lambda setup: setup.mps):
            with private_mps() if mps else nullcontext():
                for setup in within(time_limit / mps_modes, setups):
                    self.run_job(labels[setup], jobs[setup])

    def run_job(self, label: str, races: list[Race]) -> None:
        """After a crash or a hang, starts again behind the race that caused it."""
        start, left = time.monotonic(), races
        for _ in range(1 + MOST_RESTARTS):
            finished = self.attempt(label, left)
            self.give_up(left[finished : finished + 1])
            left = left[finished + 1 :]
            if not left or not finished:
                break
        self.give_up(left)
        took = "" if self.machine.simulated else f" in {time.monotonic() - start:.1f} s"
        say(f"{label}: {len(races)} points{took}")

    def attempt(self, label: str, races: list[Race]) -> int:
        """Returns how many of the races finished."""
        setup = races[0].setup
        waiting = [(race, entry) for race in races for entry in race.entries]
        answers: list[tuple[str, ...]] = []
        messages: list[str] = []
        finished = 0

        def take(line: str) -> bool:
            nonlocal finished
            if plugins := PLUGINS_LINE.fullmatch(line):
                check_plugins(setup, plugins[1], self.launcher.release, messages)
            elif answer := RESULT_LINE.search(line):
                answers.append(answer.groups())
                if len(answers) == len(races[finished].entries):
                    for number, status, value, samples, route in answers:
                        self.keep(*waiting[int(number)], status, float(value), int(samples), route)
                    answers.clear()
                    finished += 1
                    if sys.stderr.isatty():
                        say(f"{label}: {finished}/{len(races)} points", end="")
            elif line != STILL_WORKING:
                messages.append(line)
                if self.verbose:
                    say(line)
                return False
            return True

        arguments = self.launcher.worker_arguments(setup, races)
        command, variables = self.launcher.start(setup, arguments, os.environ)
        if self.verbose:
            say(shlex.join(command))
        problem = follow(command, variables, self.timeout, take)
        if problem and setup.mps:
            restart_private_mps()
        if problem or finished < len(races):
            say(f"{label}: {problem or 'ended early'} at {describe(races[finished:])}")
            self.failed_jobs.append(setup)
        if not self.verbose:
            distinct = [line for line in dict.fromkeys(messages) if line.strip("- ")]
            for line in distinct[:SHOWN_MESSAGE_LINES]:
                say("    " + line)
        return finished

    def give_up(self, races: list[Race]) -> None:
        for race in races:
            for entry in race.entries:
                self.keep(race, entry, "failed", 0, 0, "-")

    def keep(
        self, race: Race, entry: Entry, status: str, value: float, samples: int, route: str
    ) -> None:
        if status == "wrong" and race.setup.stack == "plugin":
            self.failed_jobs.append(race.setup)
        pml = self.launcher.pml
        self.record(
            Result(
                suite=race.suite,
                device=self.machine.device + (UNDER_PML + pml if pml else ""),
                mps=race.setup.mps,
                ranks=race.setup.ranks,
                gpus=race.setup.gpus,
                loopback=is_loopback(race.setup, self.machine, self.launcher.nodes),
                collective=race.collective,
                case=race.case,
                bytes=race.size,
                contender=entry.column,
                value=value if status == "ok" and not self.machine.simulated else None,
                unit="MiB" if entry.fields.get("method") == "footprint" else "us",
                samples=samples,
                route=route.strip("-"),
                status=status,
            )
        )


def describe(left: list[Race]) -> str:
    if not left:
        return "the end"
    return f"{left[0].suite}, {left[0].collective}, {format_size(left[0].size)}"


def check_plugins(
    setup: Setup, library: str | None, release: Path | None, messages: list[str]
) -> None:
    """A contender under a false name would make every ratio meaningless."""
    if library and setup.stack not in WITH_PLUGINS:
        raise UserError(
            f"the plug-ins load even for '{setup.stack}', so a parameter file or a package switches"
            " them on; switch them off there, or choose --contenders plugin,floor,nccl"
        )
    if not library and setup.stack in WITH_PLUGINS:
        command = f"{release}/bin/ompi-nccl" if setup.stack == RELEASE else "ompi-nccl"
        raise UserError(
            "\n".join([f"the plug-ins did not load; run '{command} doctor'", *messages])
        )
    if library and setup.stack == RELEASE and release not in Path(library).resolve().parents:
        raise UserError(
            f"the release's job loaded {library}, which is not in {release}; if that is the prefix"
            " that it was built for, give that to --release, or else take it out of LD_LIBRARY_PATH"
        )
