"""Reads what the helper program (tools/doctor) prints."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path

from ..records import Event, Route, find_jobs, read_records


class Rank:
    """The facts of one process: each has a name and some fields."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.facts: dict[str, list[list[str]]] = defaultdict(list)
        # By communicator name. None for a rank whose trace was written elsewhere.
        self.send_routes: dict[str, Route] | None = None

    def all(self, name: str) -> list[list[str]]:
        return self.facts[name]

    def one(self, name: str) -> list[str]:
        """Empty if the rank did not state it."""
        return self.facts[name][0] if self.facts[name] else []

    @property
    def host(self) -> str:
        return self.one("host")[0]


def parse_facts(output: str) -> tuple[list[Rank], list[str]]:
    """The ranks, and the lines that others (such as NCCL) printed in between."""
    ranks: dict[int, Rank] = {}
    other_lines = []
    for line in output.splitlines():
        if line.startswith("fact\t"):
            _, number, name, *fields = line.split("\t")
            ranks.setdefault(int(number), Rank(int(number))).facts[name].append(fields)
        else:
            other_lines.append(line)
    return list(ranks.values()), other_lines


def add_send_routes(ranks: list[Rank], traces: Path) -> None:
    by_number = {rank.number: rank for rank in ranks}
    for files in find_jobs(traces, ".trace"):
        for file in files:
            if rank := by_number.get(file.rank):
                rank.send_routes = rank.send_routes or {}
                for record in read_records(file):
                    if isinstance(record, Event) and record.site.call == "MPI_Send":
                        rank.send_routes[record.communicator] = record.route
