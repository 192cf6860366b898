"""What `ompi-nccl-bench node` runs on a node's GPUs, and the file that it leaves."""

from __future__ import annotations

import io
import shlex
import subprocess
import zipfile
from dataclasses import replace
from typing import BinaryIO

from .collectives import COLLECTIVES
from .model import Machine, Result
from .plan import Choices
from .report import render
from .results import write_header, write_result
from .sizes import KIB, MIB

# These check a peer route that is forced, and time it beside NCCL.
FORCED = ("peer", "unattended", "threads", "crossover-peer")
# These take the routes that a program gets.
AS_IT_COMES = ("nccl", "stream", "replay", "ping-pong", "halo", "neighbor", "put-get")


def choices_for(machine: Machine, mps: str, ranks: tuple[int, ...]) -> list[Choices]:
    usual = Choices(
        (*FORCED, *AS_IT_COMES),
        ("plugin", "nccl"),
        ranks or (max(2, machine.gpus),),
        mps="loopback" if mps == "usual" else mps,
        brief=True,
        rank_per_gpu=True,
    )
    others = tuple(name for name in COLLECTIVES if name not in ("allreduce", "bcast"))
    return [usual, replace(usual, suites=("peer",), sizes=(4 * KIB, 4 * MIB), collectives=others)]


def transcript(command: list[str]) -> str:
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=300
        )
        output = done.stdout + done.stderr
    except (OSError, subprocess.TimeoutExpired) as error:
        output = f"{error}\n"
    return f"$ {shlex.join(command)}\n{output}\n"


def write_archive(file: BinaryIO, results: list[Result], ompi_nccl: str) -> None:
    commands = [[ompi_nccl, "--version"], ["nvidia-smi", "topo", "-m"], [ompi_nccl, "doctor"]]
    table = io.StringIO()
    write_header(table)
    for result in results:
        write_result(table, result)
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("machine.txt", "".join(map(transcript, commands)))
        archive.writestr("report.txt", render(results) + "\n")
        archive.writestr("results.csv", table.getvalue())
