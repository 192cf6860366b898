"""Jobs for what Open MPI 6 adds."""

from __future__ import annotations

from .job import APART, SHARED, Job, nccl, on, one_gpu

KINDS = ["--memory-alloc-kinds", "system,mpi,cuda:device,cuda:managed,rocm"]

JOBS: list[Job] = [
    *on((SHARED, APART), "mpi4-counts", "mpi4 listed-counts", since=6),
    Job("mpi4-counts-staged", "mpi4 listed-counts", SHARED, mca=nccl(route="staged"), since=6),
    Job("mpi4-beyond-int", "mpi4 beyond-int", one_gpu(2), alone=True, seconds=600, since=6),
    Job("mpi4-kinds", "mpi4 allocation-kinds", SHARED, mpirun_options=KINDS, since=6),
    Job("mpi4-send-buffers", "mpi4 send-buffers", one_gpu(2), since=6),
    Job("mpi4-accelerator", "accelerator_entries release-6", one_gpu(1), since=6),
]
