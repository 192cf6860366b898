"""The report and the trace: collecting them from a job, and writing them where the user asked."""

from __future__ import annotations

import json
import os
import shutil
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Iterator, NamedTuple, TextIO, cast

from .environment import mca_variable
from .errors import UserError, warn
from .process import end_like, supervise
from .records import RankFile, find_jobs
from .summary import Json, load_summary, summarise
from .text_report import report_text
from .trace import write_trace


class Wanted(NamedTuple):
    report_format: str | None
    report_file: str | None
    trace_file: str | None


@contextmanager
def writing(path: str | None, default: TextIO, mode: str = "w") -> Iterator[TextIO]:
    if path is None or path == "-":
        yield sys.stdout if path else default
        return
    try:
        with open(path, mode, encoding="utf-8") as file:
            yield cast(TextIO, file)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from error


def print_report(report: Json, wanted: Wanted, default: TextIO) -> None:
    as_json = wanted.report_format == "json"
    text = json.dumps(report, indent=2) + "\n" if as_json else report_text(report)
    with writing(wanted.report_file, default) as output:
        output.write(text)


def print_trace(jobs: list[list[RankFile]], wanted: Wanted) -> None:
    with writing(wanted.trace_file, sys.stdout) as output:
        write_trace(jobs, output)


def jobs_in(folder: Path, kind: str) -> list[list[RankFile]]:
    jobs = find_jobs(folder, "." + kind)
    if not jobs:
        raise UserError(f"{folder} holds no {kind} records; run the job with --{kind}-dir {folder}")
    return jobs


def show_saved(path: Path, wanted: Wanted) -> None:
    """The `report` command."""
    if path.is_dir():
        if wanted.report_format:
            print_report(summarise(jobs_in(path, "report")), wanted, sys.stdout)
        if wanted.trace_file:
            print_trace(jobs_in(path, "trace"), wanted)
        return
    report = load_summary(path)
    if wanted.trace_file:
        raise UserError(f"a report holds no trace; give the folder of --trace-dir, not {path}")
    try:
        report_text(report)
        json.dumps(report, indent=2)
    except (KeyError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise UserError(f"{path} is damaged: a field is missing or wrong ({error})") from error
    print_report(report, wanted, sys.stdout)


@contextmanager
def folder_for_job(kind: str, keep_in: str | None) -> Iterator[Path]:
    """A new folder, so that other jobs' records stay out of this one's summary."""
    # The working directory is the one most likely to be shared with the other nodes.
    parent = keep_in or (os.getcwd() if os.access(".", os.W_OK) else None)
    folder = tempfile.mkdtemp(prefix=f"ompi-nccl-{kind}-", dir=parent and os.path.abspath(parent))
    try:
        yield Path(folder)
    finally:
        if not keep_in:
            shutil.rmtree(folder, ignore_errors=True)


def run_and_collect(command: list[str], variables: dict[str, str], wanted: Wanted) -> int:
    """`run` with --report or --trace."""
    for path in wanted.report_file, wanted.trace_file:
        # Better to fail now than after a long job. What is there stays until the job has run.
        with writing(path, sys.stdout, "a"):
            pass
    kinds = ["report"] * bool(wanted.report_format) + ["trace"] * bool(wanted.trace_file)
    with ExitStack() as cleanup:
        folders = {}
        for kind in kinds:
            variable = mca_variable(f"coll_nccl_{kind}_dir")
            keep_in = variables.get(variable) or os.environ.get(variable)
            folders[kind] = cleanup.enter_context(folder_for_job(kind, keep_in))
            variables[variable] = str(folders[kind])
        status = supervise(command, variables)
        jobs = {kind: find_jobs(folder, "." + kind) for kind, folder in folders.items()}
        if not all(jobs.values()):
            warn(
                "no rank left records. Either the command started no MPI program with the "
                "plug-ins (try 'ompi-nccl doctor'), or its nodes do not share this folder "
                "(give --report-dir and --trace-dir one that they do)"
            )
        if "report" in jobs:
            print_report(summarise(jobs["report"]), wanted, sys.stderr)
        if "trace" in jobs:
            print_trace(jobs["trace"], wanted)
    return end_like(status)
