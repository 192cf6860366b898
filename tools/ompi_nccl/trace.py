"""Merges the ranks' events into one file in the Chrome trace format, which Perfetto opens."""

from __future__ import annotations

import heapq
import json
import math
from itertools import count, groupby
from typing import Iterator, TextIO

from .errors import warn
from .records import Event, RankFile, read_records
from .summary import Json
from .symbols import place_of
from .text import counted


class Lanes:
    """The format lets slices of one thread nest but not cross, so each overlap gets a lane."""

    def __init__(self) -> None:
        self.count = 0
        self.free: list[int] = []
        self.busy: list[tuple[float, int]] = []  # by the end of their call

    def take(self, begin: float, end: float) -> int:
        while self.busy and self.busy[0][0] < begin:
            heapq.heappush(self.free, heapq.heappop(self.busy)[1])
        lane = heapq.heappop(self.free) if self.free else self.count
        self.count = max(self.count, lane + 1)
        heapq.heappush(self.busy, (end, lane))
        return lane


def slice_of(event: Event, shift_ns: int) -> Json:
    place = place_of(event.site)
    details: Json = {"site": place.label, "communicator": event.communicator, "bytes": event.size}
    if place.via:
        details["via"] = place.via
    fields = {"name": event.site.call, "ts": (event.begin_ns + shift_ns) / 1e3, "args": details}
    if not event.end_ns:
        return {**fields, "ph": "B", "cat": "unfinished"}
    details["route"] = event.route.name
    if event.route.reason:
        details["reason"] = event.route.reason
    if event.mpi_error:
        details["mpi_error"] = event.mpi_error
    duration = (event.end_ns - event.begin_ns) / 1e3
    return {**fields, "ph": "X", "cat": event.route.name, "dur": duration}


def metadata(kind: str, process: int, thread: int, **values: str | int) -> Json:
    return {"ph": "M", "name": kind, "pid": process, "tid": thread, "args": values}


def track_of_rank(
    files: list[RankFile], title: str, ids: Iterator[int], origin_ns: int
) -> Iterator[Json]:
    """Processes and threads draw on the same `ids`, as they do in the kernel."""
    process = next(ids)
    threads = [process]
    lanes = Lanes()
    yield metadata("process_name", process, process, name=title)
    yield metadata("process_sort_index", process, process, sort_index=process)
    yield metadata("thread_name", process, process, name="collectives")
    for file in files:
        for event in read_records(file):
            if not isinstance(event, Event):
                continue
            lane = lanes.take(event.begin_ns, event.end_ns or math.inf)
            if lane == len(threads):
                threads.append(next(ids))
                yield metadata("thread_name", process, threads[lane], name="overlapping")
            yield {
                **slice_of(event, file.epoch_ns - origin_ns),
                "pid": process,
                "tid": threads[lane],
            }


def trace_events(jobs: list[list[RankFile]]) -> Iterator[Json]:
    origin_ns = min((file.opened_ns for files in jobs for file in files), default=0)
    ids = count(1)
    for number, job in enumerate(jobs, 1):
        for rank, group in groupby(job, key=lambda file: file.rank):
            files = list(group)
            title = f"rank {rank} on {files[0].host}"
            if len(jobs) > 1:
                title = f"job {number} ({files[0].program}) {title}"
            yield from track_of_rank(files, title, ids, origin_ns)


def write_trace(jobs: list[list[RankFile]], output: TextIO) -> None:
    """Streams the events: a long job's do not fit in memory."""
    output.write('{"displayTimeUnit": "ns", "traceEvents": [')
    for index, event in enumerate(trace_events(jobs)):
        output.write((",\n" if index else "\n") + json.dumps(event))
    output.write("\n]}\n")
    if dropped := sum(file.dropped for files in jobs for file in files):
        warn(
            f"the trace lacks the last {counted(dropped, 'call')}: a rank records about a "
            "million, if the disk has room. Trace a shorter run, or use --report"
        )
