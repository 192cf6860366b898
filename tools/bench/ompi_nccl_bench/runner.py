"""Runs the planned jobs and turns the worker's lines into results."""

from __future__ import annotations

import os
import re
import shlex
import sys
import time
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Callable

from .launch import Launcher
from .model import Entry, Machine, Race, Result, Setup, UserError
from .plan import is_loopback
from .process import follow, private_mps
from .sizes import format_size

RESULT_LINE = re.compile(r"result (\d+) (ok|wrong|skipped) (-?[\d.]+) (\d+) (\S+)$")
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


@dataclass
class Runner:
    launcher: Launcher
    machine: Machine
    timeout: float
    verbose: bool
    record: Callable[[Result], None]
    failed_jobs: list[Setup] = field(default_factory=list)

    def run(self, jobs: dict[Setup, list[Race]]) -> None:
        with ExitStack() as cleanup:
            mps: dict[str, str] = {}
            for number, (setup, races) in enumerate(jobs.items(), 1):
                if setup.mps and not mps:
                    mps = cleanup.enter_context(private_mps())
                label, start = f"[{number}/{len(jobs)}] {setup}", time.monotonic()
                self.run_job(label, races, {**os.environ, **(mps if setup.mps else {})})
                took = "" if self.machine.simulated else f" in {time.monotonic() - start:.1f} s"
                say(f"{label}: {len(races)} points{took}")

    def run_job(self, label: str, races: list[Race], environment: Mapping[str, str]) -> None:
        """After a crash or a hang, starts again behind the race that caused it."""
        for _ in range(1 + MOST_RESTARTS):
            finished = self.attempt(label, races, environment)
            self.give_up(races[finished : finished + 1])
            races = races[finished + 1 :]
            if not races or not finished:
                break
        self.give_up(races)

    def attempt(self, label: str, races: list[Race], environment: Mapping[str, str]) -> int:
        """Returns how many of the races finished."""
        setup = races[0].setup
        waiting = [(race, entry) for race in races for entry in race.entries]
        answers: list[tuple[str, ...]] = []
        messages: list[str] = []
        finished = 0

        def take(line: str) -> bool:
            nonlocal finished
            if line in ("plug-ins on", "plug-ins off"):
                check_plugins(setup, line == "plug-ins on", messages)
            elif answer := RESULT_LINE.search(line):
                answers.append(answer.groups())
                if len(answers) == len(races[finished].entries):
                    for number, status, value, samples, route in answers:
                        self.keep(*waiting[int(number)], status, float(value), int(samples), route)
                    answers.clear()
                    finished += 1
                    if sys.stderr.isatty():
                        say(f"{label}: {finished}/{len(races)} points", end="")
            else:
                messages.append(line)
                if self.verbose:
                    say(line)
                return False
            return True

        arguments = self.launcher.worker_arguments(setup, races)
        command, variables = self.launcher.start(setup, arguments, environment)
        if self.verbose:
            say(shlex.join(command))
        problem = follow(command, variables, self.timeout, take)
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
        self.record(
            Result(
                suite=race.suite,
                device=self.machine.device,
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


def check_plugins(setup: Setup, loaded: bool, messages: list[str]) -> None:
    """A contender under a false name would make every ratio meaningless."""
    if loaded and setup.stack != "plugin":
        raise UserError(
            f"the plug-ins load even for '{setup.stack}', so a parameter file or a package switches"
            " them on; switch them off there, or choose --contenders plugin,floor,nccl"
        )
    if not loaded and setup.stack == "plugin":
        raise UserError("\n".join(["the plug-ins did not load; run 'ompi-nccl doctor'", *messages]))
