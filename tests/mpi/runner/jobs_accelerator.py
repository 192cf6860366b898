"""Jobs that test the accelerator plug-in."""

from .job import Job

JOBS: list[Job] = []
