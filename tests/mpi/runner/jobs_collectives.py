"""Jobs that check what collectives compute."""

from .job import Job, one_gpu

JOBS = [
    Job("smoke", "smoke --point-to-point", one_gpu(4)),
    Job("property", "property", one_gpu(4)),
]
