"""What reports and the doctor say of a program that kept its device buffers from MPI."""

from __future__ import annotations

from pathlib import Path
from typing import Sequence

from .text import ranks_text

PAGE = Path(__file__).parents[1] / "frameworks.md"

REMEDY = (
    "If the program copies its data to the host for MPI, it gains nothing from ompi-nccl. Heat, "
    f"mpi4jax, PyFR and pylops-mpi do so unless told otherwise; their switches are in {PAGE}"
)


def notice(ranks: Sequence[int]) -> str:
    return f"{ranks_text(ranks)} used CUDA, but MPI never saw a device buffer there"
