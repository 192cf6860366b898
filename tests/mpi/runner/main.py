"""Runs the MPI test programs under `ompi-nccl run mpirun`; both commands must be on PATH."""

from __future__ import annotations

import argparse
import contextlib
import re
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace
from fnmatch import fnmatch
from functools import cache
from pathlib import Path

from ompi_nccl.errors import UserError
from ompi_nccl.mps import MPS_CONTROL, private_mps

from . import (
    jobs_accelerator,
    jobs_collectives,
    jobs_defaults,
    jobs_enqueue,
    jobs_matching,
    jobs_messages,
    jobs_mpi4,
    jobs_intrusion,
    jobs_nccl,
    jobs_nodes,
    jobs_peer,
    jobs_reliability,
    jobs_runtime,
    jobs_safety,
    jobs_streams,
    jobs_windows,
)
from .command import BELOW, SANITIZER_ENVIRONMENT, Setup
from .execute import SKIPPED, Outcome, execute
from .job import Job

JOBS = [
    *jobs_collectives.JOBS,
    *jobs_reliability.JOBS,
    *jobs_nccl.JOBS,
    *jobs_nodes.JOBS,
    *jobs_intrusion.JOBS,
    *jobs_peer.JOBS,
    *jobs_enqueue.JOBS,
    *jobs_runtime.JOBS,
    *jobs_safety.JOBS,
    *jobs_defaults.JOBS,
    *jobs_streams.JOBS,
    *(replace(job, ob1=True) for job in jobs_accelerator.JOBS),
    *jobs_messages.JOBS,
    *jobs_matching.JOBS,
    *jobs_windows.JOBS,
    *jobs_mpi4.JOBS,
]
MOST_LINES = 80


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("globs", nargs="*", metavar="GLOB", help="run the jobs whose names match (default: all)")
    add("--driver", choices=("sim", "real"), default="real", help="default: real")
    add("--programs", type=Path, default=Path(__file__).parent.parent, metavar="DIR")
    add("--sim-lib", type=Path, metavar="DIR", help="default: ../sim/lib from the programs")
    add("-j", "--jobs", type=int, default=1, metavar="N", help="jobs to run at once")
    add("--exclude", action="append", default=[], metavar="GLOB", help="leave these jobs out")
    add("--quick", action="store_true", help="only a short list of jobs")
    add("--sanitizer", choices=SANITIZER_ENVIRONMENT, help="the one that the build has")
    add("--below", choices=BELOW, help="run on this part of Open MPI, which it must have")
    add("--mps", action="store_true", help="start a private MPS daemon for the run")
    add("--wrapper", default="", metavar="COMMAND", help="run each rank under this command")
    add("--arguments", default="", metavar="WORDS", help="add these to each program's arguments")
    add("--patience", type=float, metavar="FACTOR", help="multiply each job's time limit")
    add("-v", "--verbose", action="store_true", help="print the output of every job")
    add("--list", action="store_true", help="print the jobs' names and stop")
    return parser


@cache
def open_mpi_release() -> int:
    """The first number of its version; without an mpirun, one that has everything."""
    found = re.search(r"(\d+)\.\d+\.\d+", subprocess.getoutput("mpirun --version"))
    return int(found.group(1)) if found else sys.maxsize


def select(options: argparse.Namespace) -> list[Job]:
    """Jobs for the other driver or another Open MPI are no part of this run, and so no skips."""
    release = open_mpi_release()
    shortlist = options.sanitizer and not options.globs
    return [
        job
        for job in JOBS
        if job.needs in (None, options.driver)
        and job.runs_on(release, options.below)
        and any(fnmatch(job.name, glob) for glob in options.globs or ["*"])
        and not any(fnmatch(job.name, glob) for glob in options.exclude)
        and (options.globs or not job.on_request)
        and (job.quick or not options.quick)
        and (options.sanitizer in job.sanitizers or not shortlist)
    ]


def make_setup(parser: argparse.ArgumentParser, options: argparse.Namespace) -> Setup:
    programs, sim_lib = options.programs.resolve(), None
    for command in ("mpirun", "ompi-nccl", *([MPS_CONTROL] if options.mps else [])):
        if not shutil.which(command):
            parser.error(f"{command} is not on PATH")
    if not (programs / "smoke").exists():
        parser.error(f"no test programs in {programs}: name the build's tests/mpi with --programs")
    if options.driver == "sim":
        sim_lib = (options.sim_lib or programs.parent / "sim" / "lib").resolve()
        if not (sim_lib / "libcuda.so.1").exists():
            parser.error(f"no simulated driver in {sim_lib}: name its folder with --sim-lib")
    if options.jobs < 1:
        parser.error("-j needs a number of 1 or more")
    patience = options.patience or (4 if options.sanitizer or options.wrapper else 1)
    return Setup(
        options.driver,
        programs,
        sim_lib,
        options.sanitizer,
        options.wrapper,
        options.arguments,
        patience,
        options.below,
        open_mpi_release(),
    )


def run_together(
    jobs: list[Job], setup: Setup, options: argparse.Namespace, mps: bool = False
) -> Iterator[Outcome]:
    with private_mps() if options.mps or mps else contextlib.nullcontext():
        pool = ThreadPoolExecutor(options.jobs)
        try:
            running = [pool.submit(execute, job, setup) for job in jobs]
            yield from (future.result() for future in as_completed(running))
        finally:
            pool.shutdown(cancel_futures=True)


def run_all(jobs: list[Job], setup: Setup, options: argparse.Namespace) -> Iterator[Outcome]:
    alone = [job for job in jobs if job.leaves_no_files or (job.alone and not setup.sim_lib)]
    needs_mps = [job for job in jobs if job.mps and not setup.sim_lib]
    own_mps = [job for job in needs_mps if job.alone or not options.mps]
    if own_mps and shutil.which(MPS_CONTROL):
        together = [job for job in own_mps if not job.alone]
        for group in (together, *([job] for job in own_mps if job.alone)):
            yield from run_together(group, setup, options, mps=True) if group else ()
    else:
        yield from (Outcome(job, "skipped", f"{MPS_CONTROL} is not on PATH") for job in own_mps)
    others = [job for job in jobs if job not in alone + own_mps]
    yield from run_together([job for job in others if not job.exits_in_kernel], setup, options)
    for job in others:
        if job.exits_in_kernel:
            yield from run_together([job], setup, options)
    yield from (execute(job, setup) for job in alone if job not in own_mps)


def report(outcome: Outcome, verbose: bool) -> None:
    reason = f": {outcome.reason}" if outcome.reason else ""
    lines = outcome.transcript.splitlines() if verbose or outcome.verdict == "failed" else []
    if len(lines) > MOST_LINES and not verbose:
        lines[MOST_LINES // 2 : -MOST_LINES // 2] = ["..."]
    heading = f"{outcome.verdict:7} {outcome.seconds:6.1f} s  {outcome.job.name}{reason}"
    print("\n    ".join([heading, *lines]), flush=True)


def conclude(verdicts: Counter[str]) -> int:
    """Prints the totals, which scripts/check reads from the last line; returns the exit status."""
    status = 1 if verdicts["failed"] else 0 if verdicts["passed"] else SKIPPED
    if status == SKIPPED:
        print("Nothing was tested: every job was skipped.")
    print(", ".join(f"{verdicts[name]} {name}" for name in ("passed", "failed", "skipped")))
    return status


def main() -> int:
    parser = make_parser()
    options = parser.parse_args()
    jobs = select(options)
    if not jobs:
        parser.error("no job matches; --list prints their names")
    if options.list:
        print("\n".join(job.name for job in jobs))
        return 0
    setup = make_setup(parser, options)
    print(f"{len(jobs)} jobs on {'the simulated driver' if setup.sim_lib else 'the real driver'}")
    verdicts: Counter[str] = Counter()
    try:
        for outcome in run_all(jobs, setup, options):
            report(outcome, options.verbose)
            verdicts[outcome.verdict] += 1
    except UserError as error:
        parser.exit(error.status, f"{parser.prog}: {error}\n")
    return conclude(verdicts)
