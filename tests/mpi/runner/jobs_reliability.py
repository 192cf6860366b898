from .job import Job

JOBS: list[Job] = []
