"""Runs the user's own command, and judges whether the plug-ins could do anything for it."""

from __future__ import annotations

import os
from typing import Iterator

from .. import frameworks
from ..environment import mca_variable
from ..process import supervise
from ..records import find_jobs
from ..results import folder_for_job
from ..summary import Json, summarise
from ..text import ranks_text
from .finding import NOTE, OK, PROBLEM, Finding


def judge_job(job: Json) -> Iterator[Finding]:
    name = ", ".join(job["programs"])
    if served := job.get("device_ranks"):
        yield Finding(OK, "Program", f"{name}: {ranks_text(served)} gave MPI device buffers")
    if unserved := job.get("host_only_ranks"):
        text = f"{name}: {frameworks.notice(unserved)}"
        yield Finding(PROBLEM, "Program", text, frameworks.REMEDY)
    if not served and not unserved:
        yield Finding(NOTE, "Program", f"{name}: no rank used CUDA")
    if job["missing_ranks"]:
        text = f"{name}: no records from {ranks_text(job['missing_ranks'])}"
        remedy = "Put 'ompi-nccl doctor' before mpirun, in a folder that all nodes share."
        yield Finding(NOTE, "Program", text, remedy)


def judge_command(command: list[str], variables: dict[str, str]) -> list[Finding]:
    with folder_for_job("report", None) as folder:
        variables = {**variables, mca_variable("coll_nccl_report_dir"): str(folder)}
        status = supervise(command, variables)
        jobs = summarise(find_jobs(folder, ".report"))["jobs"]
    findings = [finding for job in jobs for finding in judge_job(job)]
    if not findings:
        remedy = (
            "Give a command that starts an MPI program, in a folder that all nodes share. "
            "'ompi-nccl doctor' alone checks that the plug-ins load."
        )
        findings.append(Finding(PROBLEM, "Program", "no rank left records", remedy))
    if status != 0:
        exited = os.WIFEXITED(status)
        ending = f"status {os.WEXITSTATUS(status)}" if exited else f"signal {os.WTERMSIG(status)}"
        remedy = "Read the messages above. 'ompi-nccl run --report' shows calls that failed."
        findings.append(Finding(PROBLEM, "Program", f"{command[0]} ended with {ending}", remedy))
    return findings
