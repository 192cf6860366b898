"""Merges the ranks' totals into the JSON report that docs/observing.md describes."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any, Dict

from .errors import UserError
from .records import Fact, RankFile, Route, Site, Tally, read_records
from .symbols import Place, place_of

FORMAT = "ompi-nccl-report"
VERSION = 1

Json = Dict[str, Any]


class Totals:
    def __init__(self) -> None:
        self.calls = self.size = self.errors = self.set_up_calls = 0
        self.nanoseconds: Counter[tuple[int, int]] = Counter()  # by job and rank
        self.waited_ns: Counter[tuple[int, int]] = Counter()
        self.set_up_ns: Counter[tuple[int, int]] = Counter()

    def add(self, file: RankFile, tally: Tally) -> None:
        self.calls += tally.calls
        self.size += tally.size
        self.errors += tally.errors
        self.nanoseconds[file.job, file.rank] += tally.nanoseconds
        self.waited_ns[file.job, file.rank] += tally.waited_ns
        self.set_up_calls += tally.set_up_calls
        self.set_up_ns[file.job, file.rank] += tally.set_up_ns

    def fields(self) -> Json:
        fields = {
            "ranks": len(self.nanoseconds),
            "calls": self.calls,
            "bytes": self.size,
            "seconds": sum(self.nanoseconds.values()) / 1e9,
            "max_seconds": max(self.nanoseconds.values()) / 1e9,
            "errors": self.errors,
        }
        if waited_ns := sum(self.waited_ns.values()):
            fields["waited_seconds"] = waited_ns / 1e9
            fields["max_waited_seconds"] = max(self.waited_ns.values()) / 1e9
        if self.set_up_calls:
            steady_ns = self.nanoseconds - self.set_up_ns
            fields["set_up_calls"] = self.set_up_calls
            fields["set_up_seconds"] = sum(self.set_up_ns.values()) / 1e9
            fields["max_set_up_seconds"] = max(self.set_up_ns.values()) / 1e9
            fields["max_steady_seconds"] = max(steady_ns.values(), default=0) / 1e9
        return fields


def place_fields(place: Place) -> Json:
    fields = place._asdict()
    if not place.via:
        del fields["via"]
    return {"site": fields.pop("label"), **fields}


def slowest_first(rows: list[Json]) -> list[Json]:
    return sorted(rows, key=lambda row: -row["max_seconds"])


class Merger:
    def __init__(self) -> None:
        self.collectives: dict[tuple[str, str], Totals] = defaultdict(Totals)
        self.sites: dict[tuple[Place, str, Route], Totals] = defaultdict(Totals)
        self.unfinished: dict[tuple[Place, str, int], set[int]] = defaultdict(set)
        self.ranks: dict[tuple[int, Fact], set[int]] = defaultdict(set)  # by job and fact

    def add(self, file: RankFile) -> None:
        open_calls: Counter[Site] = Counter()
        for record in read_records(file):
            if isinstance(record, Site):
                open_calls[record] += record.begun
            elif isinstance(record, Tally):
                site = record.site
                open_calls[site] -= record.calls
                self.collectives[site.call, record.route.name].add(file, record)
                self.sites[place_of(site), site.call, record.route].add(file, record)
            elif isinstance(record, Fact):
                self.ranks[file.job, record].add(file.rank)
        for site in +open_calls:
            self.unfinished[place_of(site), site.call, file.job].add(file.rank)

    def cuda_fields(self, job: int) -> Json:
        served = self.ranks[job, Fact.MET_DEVICE_BUFFER]
        unserved = self.ranks[job, Fact.USED_CUDA] - served
        lists = {"device_ranks": served, "host_only_ranks": unserved}
        return {name: sorted(ranks) for name, ranks in lists.items() if ranks}

    def fields(self) -> Json:
        collectives = [
            {"collective": call, "route": route, **totals.fields()}
            for (call, route), totals in self.collectives.items()
        ]
        sites = [
            {
                **place_fields(place),
                "collective": call,
                "route": route.name,
                "reason": route.reason,
                "remedy": route.remedy,
                **totals.fields(),
            }
            for (place, call, route), totals in self.sites.items()
        ]
        unfinished = [
            {**place_fields(place), "collective": call, "job": job, "ranks": sorted(ranks)}
            for (place, call, job), ranks in self.unfinished.items()
        ]
        return {
            "collectives": slowest_first(collectives),
            "sites": slowest_first(sites),
            "unfinished": unfinished,
        }


def job_fields(files: list[RankFile]) -> Json:
    ranks = {file.rank for file in files}
    size = max(max(ranks) + 1, *(file.job_size for file in files))
    return {
        "id": files[0].job,
        "programs": sorted({file.program for file in files}),
        "hosts": sorted({file.host for file in files}),
        "size": size,
        "missing_ranks": [rank for rank in range(size) if rank not in ranks],
        "unfinished_ranks": sorted({file.rank for file in files if not file.finished}),
        "dropped_calls": sum(file.dropped for file in files),
    }


def summarise(jobs: list[list[RankFile]]) -> Json:
    merger = Merger()
    for files in jobs:
        for file in files:
            merger.add(file)
    return {
        "format": FORMAT,
        "version": VERSION,
        "jobs": [{**job_fields(files), **merger.cuda_fields(files[0].job)} for files in jobs],
        **merger.fields(),
    }


def load_summary(path: Path) -> Json:
    advice = "give a folder of records, or a file from --report=json"
    try:
        report = json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(f"{path} is not JSON ({error}); {advice}") from error
    except RecursionError as error:
        raise UserError(f"{path} is nested too deeply to be a report; {advice}") from error
    if not isinstance(report, dict) or report.get("format") != FORMAT:
        raise UserError(f"{path} is not a report of ompi-nccl; {advice}")
    if report.get("version") != VERSION:
        raise UserError(
            f"{path} has format version {report.get('version')!r}, and this ompi-nccl reads "
            f"version {VERSION}; use the ompi-nccl that wrote it"
        )
    return report
