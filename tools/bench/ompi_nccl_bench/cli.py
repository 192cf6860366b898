"""What each command does."""

from __future__ import annotations

import shutil
import signal
import subprocess
import sys
from argparse import Namespace
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, TextIO

from ompi_nccl.errors import UserError
from ompi_nccl.installation import list_parameters, open_mpi_program
from ompi_nccl.mps import MPS_CONTROL
from ompi_nccl.process import cannot_run

from . import node, options
from .launch import Launcher
from .model import RELEASE, Machine, Race, Result, Setup
from .plan import CONTENDERS, FROM_PACK, Choices, plan
from .plot import draw
from .report import render
from .results import read_results, write_header, write_result
from .runner import Runner, probe, say
from .suites import CROSSOVERS, SUITE_GROUPS
from .tune import parameter_file


@dataclass(frozen=True)
class Installation:
    version: str
    ompi_nccl: str
    worker: str
    configured_mpirun: str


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
    return str(given.mps or ("usual" if installed and given.nodes == 1 else "off"))


def as_given(
    given: Namespace, suites: tuple[str, ...], contenders: tuple[str, ...]
) -> Callable[[Machine], list[Choices]]:
    selection = (given.ranks, given.sizes, given.collectives, mps_mode(given))
    choices = Choices(
        suites or ("sweep", "nccl"), contenders, *selection, not suites, given.nodes, given.jobs
    )
    return lambda machine: [choices]


def built_with_cuda(mpirun: str) -> bool:
    ompi_info = open_mpi_program("ompi_info", str(Path(mpirun).with_name("ompi_info")))
    facts, _ = list_parameters(ompi_info, ["--param", "opal", "all"], {})
    return facts.get("opal_built_with_cuda_support", {}).get("value") == "true"


def measure(
    installation: Installation,
    given: Namespace,
    choose: Callable[[Machine], list[Choices]],
    needs_times: bool = False,
) -> tuple[list[Result], int]:
    """The results, and an exit status that only the plug-in's own jobs can spoil."""
    mpirun = open_mpi_program("mpirun", installation.configured_mpirun)
    launcher = Launcher(
        installation.ompi_nccl,
        installation.worker,
        mpirun,
        tuple(given.mpirun_options),
        given.ucc,
        given.budget * 1000,
        given.nodes,
        given.release,
        given.pml,
        built_with_cuda(mpirun),
    )
    machine = probe(launcher, given.timeout)
    if needs_times and machine.simulated:
        raise UserError("the simulated driver is never timed; tune on a real GPU")
    jobs: dict[Setup, list[Race]] = {}
    for choices in choose(machine):
        for setup, races in plan(choices, machine).items():
            jobs.setdefault(setup, []).extend(races)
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
        runner.run(jobs, given.time_limit)
    return results, int(any(setup.stack == "plugin" for setup in runner.failed_jobs))


def chosen_contenders(given: Namespace) -> tuple[str, ...]:
    usual = CONTENDERS if given.suites else ("plugin", "floor", "nccl", "stock")
    if not given.contenders:
        built_in = (name for name in usual if name not in (RELEASE, *FROM_PACK))
        return (*built_in, *(FROM_PACK if given.ucc else ()), *([RELEASE] if given.release else []))
    if bool(given.release) != (RELEASE in given.contenders):
        raise UserError("--release PREFIX and the contender 'release' need each other")
    if not given.ucc and set(given.contenders) & set(FROM_PACK):
        raise UserError("ucx and the ucc contenders need --ucc DIR; tools/bench/pack-ucc makes one")
    return tuple(given.contenders)


def open_mpi_of(ompi_nccl: str) -> str:
    """The version of Open MPI that this ompi-nccl command was built for."""
    try:
        answer = subprocess.run([ompi_nccl, "--version"], capture_output=True, text=True)
    except OSError as error:
        raise cannot_run([ompi_nccl], error) from error
    _, found, version = answer.stdout.partition(" for Open MPI ")
    if not found:
        raise UserError(f"{ompi_nccl} does not work; install it again\n{answer.stderr}".strip())
    return version.strip()


def check_release(installation: Installation, prefix: Path) -> None:
    ours, theirs = open_mpi_of(installation.ompi_nccl), open_mpi_of(f"{prefix}/bin/ompi-nccl")
    if ours != theirs:
        raise UserError(f"{prefix} was built for Open MPI {theirs}; build it for {ours}")


def run(installation: Installation, arguments: list[str]) -> int:
    given = options.run_parser(installation.version).parse_intermixed_args(arguments)
    if given.release:
        check_release(installation, given.release)
    suites = tuple(name for group in given.suites for name in group)
    results, status = measure(
        installation, given, as_given(given, suites, chosen_contenders(given))
    )
    if given.format != "csv":
        print(render(results, given.format == "markdown"))
    return status


def tune(installation: Installation, arguments: list[str]) -> int:
    given = options.tune_parser().parse_args(arguments)
    choose = as_given(given, CROSSOVERS, ("plugin",))
    results, status = measure(installation, given, choose, needs_times=True)
    say(render(results))
    text = parameter_file(results)
    if given.output:
        with create(given.output) as file:
            file.write(text)
    else:
        print(text, end="")
    return status


def measure_into_archive(
    installation: Installation, given: Namespace, choose: Callable[[Machine], list[Choices]]
) -> int:
    try:
        # Appending shows at once that the file can be written, and keeps an old one till the end.
        open(given.output, "ab").close()
        results, status = measure(installation, given, choose)
        with open(given.output, "wb") as file:
            node.write_archive(file, results, installation.ompi_nccl)
    except OSError as error:
        raise UserError(f"cannot write {given.output}: {error.strerror}") from error
    print(render(results))
    say(f"Wrote {given.output}. Its machine.txt names this host and its GPUs.")
    return status


def check_node(installation: Installation, arguments: list[str]) -> int:
    given = options.node_parser().parse_args(arguments)
    mps = mps_mode(given)
    if given.nodes > 1:
        raise UserError("node checks the GPUs of this node alone; leave out --nodes")
    return measure_into_archive(
        installation, given, lambda machine: node.choices_for(machine, mps, given.ranks)
    )


def check_cluster(installation: Installation, arguments: list[str]) -> int:
    given = options.cluster_parser().parse_args(arguments)
    choose = as_given(given, SUITE_GROUPS["cluster"], ("plugin", "nccl", "stock"))
    return measure_into_archive(installation, given, choose)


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
        if arguments[:1] == ["node"]:
            return check_node(installation, arguments[1:])
        if arguments[:1] == ["cluster"]:
            return check_cluster(installation, arguments[1:])
        if arguments[:1] in (["show"], ["plot"]):
            return from_saved_results(arguments[0], arguments[1:])
        return run(installation, arguments)
    except UserError as error:
        say(f"{options.PROGRAM}: {error}")
        return 1
    except (KeyboardInterrupt, BrokenPipeError):
        return 130
