"""What each command does."""

from __future__ import annotations

import os
import shutil
import signal
import sys
from argparse import Namespace
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TextIO

from . import options
from .launch import Launcher
from .model import Result, UserError
from .plan import CONTENDERS, UCC, Choices, plan
from .plot import draw
from .process import MPS_CONTROL
from .report import render
from .results import read_results, write_header, write_result
from .runner import Runner, probe, say
from .suites import CROSSOVERS
from .tune import parameter_file


@dataclass(frozen=True)
class Installation:
    version: str
    ompi_nccl: str
    worker: str
    configured_mpirun: str

    def mpirun(self) -> str:
        """That of the Open MPI that we were built for, also after it has moved."""
        if prefix := os.environ.get("OPAL_PREFIX"):
            return os.path.join(prefix, "bin", "mpirun")
        return shutil.which(self.configured_mpirun) or "mpirun"


def create(path: str) -> TextIO:
    try:
        return open(path, "w", newline="", encoding="utf-8")
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from error


def mps_mode(given: Namespace) -> str:
    installed = shutil.which(MPS_CONTROL)
    if given.mps not in (None, "off") and not installed:
        raise UserError(f"--mps needs {MPS_CONTROL}, which comes with the NVIDIA driver, on PATH")
    if given.mps not in (None, "off") and given.nodes > 1:
        raise UserError("--mps starts MPS on this node only; start it on each node yourself")
    return str(given.mps or ("loopback" if installed and given.nodes == 1 else "off"))


def measure(
    installation: Installation,
    given: Namespace,
    suites: tuple[str, ...],
    contenders: tuple[str, ...],
    needs_times: bool = False,
) -> tuple[list[Result], int]:
    """The results, and an exit status that only the plug-in's own jobs can spoil."""
    selection = (given.ranks, given.sizes, given.collectives, mps_mode(given))
    choices = Choices(
        suites or ("sweep", "nccl"), contenders, *selection, not suites, given.nodes, given.jobs
    )
    programs = (installation.ompi_nccl, installation.worker, installation.mpirun())
    launcher = Launcher(
        *programs, tuple(given.mpirun_options), given.ucc, given.budget * 1000, given.nodes
    )
    machine = probe(launcher, given.timeout)
    if needs_times and machine.simulated:
        raise UserError("the simulated driver is never timed; tune on a real GPU")
    jobs = plan(choices, machine)
    if not jobs:
        raise UserError("nothing to run: these suites have no such contenders, calls or sizes")

    results: list[Result] = []
    with ExitStack() as cleanup:
        files = [cleanup.enter_context(create(given.csv))] if given.csv else []
        files += [sys.stdout] * (getattr(given, "format", "") == "csv")
        for file in files:
            write_header(file)

        def record(result: Result) -> None:
            results.append(result)
            for file in files:
                write_result(file, result)

        runner = Runner(launcher, machine, given.timeout, given.verbose, record)
        runner.run(jobs)
    return results, int(any(setup.stack == "plugin" for setup in runner.failed_jobs))


def chosen_contenders(given: Namespace) -> tuple[str, ...]:
    usual = CONTENDERS if given.suites else ("plugin", "floor", "nccl", "stock")
    if not given.contenders:
        return (*(name for name in usual if name not in UCC), *(UCC if given.ucc else ()))
    if not given.ucc and set(given.contenders) & set(UCC):
        raise UserError("the ucc contenders need --ucc DIR; tools/bench/pack-ucc makes one")
    return tuple(given.contenders)


def run(installation: Installation, arguments: list[str]) -> int:
    given = options.run_parser(installation.version).parse_intermixed_args(arguments)
    suites = tuple(name for group in given.suites for name in group)
    results, status = measure(installation, given, suites, chosen_contenders(given))
    if given.format != "csv":
        print(render(results, given.format == "markdown"))
    return status


def tune(installation: Installation, arguments: list[str]) -> int:
    given = options.tune_parser().parse_args(arguments)
    results, status = measure(installation, given, CROSSOVERS, ("plugin",), needs_times=True)
    say(render(results))
    text = parameter_file(results)
    if given.output:
        with create(given.output) as file:
            file.write(text)
    else:
        print(text, end="")
    return status


def from_saved_results(command: str, arguments: list[str]) -> int:
    given = options.saved_results_parser(command).parse_intermixed_args(arguments)
    results = [
        result
        for path in given.files
        for result in read_results(path)
        if result.suite in (given.suites or [result.suite])
        and result.ranks in (given.ranks or [result.ranks])
        and result.bytes in (given.sizes or [result.bytes])
        and result.collective in (given.collectives or [result.collective])
    ]
    if not results:
        raise UserError("no saved result matches")
    if command == "plot":
        draw(results, given.output)
    elif given.format == "csv":
        write_header(sys.stdout)
        for result in results:
            write_result(sys.stdout, result)
    else:
        print(render(results, given.format == "markdown"))
    return 0


def main(installation: Installation, arguments: list[str]) -> int:
    # Unwinding is what stops mpirun and the MPS daemon.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        if arguments[:1] == ["tune"]:
            return tune(installation, arguments[1:])
        if arguments[:1] in (["show"], ["plot"]):
            return from_saved_results(arguments[0], arguments[1:])
        return run(installation, arguments)
    except UserError as error:
        say(f"{options.PROGRAM}: {error}")
        return 1
    except (KeyboardInterrupt, BrokenPipeError):
        return 130
