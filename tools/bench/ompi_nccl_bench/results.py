"""Results as CSV, and grouped into the rows of tables."""

from __future__ import annotations

import csv
from dataclasses import astuple, dataclass, field, fields
from statistics import median
from typing import TextIO

from .model import Result, UserError, is_simulated

HEADER = [column.name for column in fields(Result)]


def write_header(file: TextIO) -> None:
    csv.writer(file, lineterminator="\n").writerow(HEADER)


def write_result(file: TextIO, result: Result) -> None:
    cells = [int(cell) if isinstance(cell, bool) else cell for cell in astuple(result)]
    csv.writer(file, lineterminator="\n").writerow(cells)
    file.flush()


def parse_result(cells: list[str]) -> Result:
    suite, device, mps, ranks, gpus, loopback, collective, case, size, *outcome = cells
    contender, value, unit, samples, route, status = outcome
    where = (suite, device, mps == "1", int(ranks), int(gpus), loopback == "1")
    figure = float(value) if value else None
    return Result(
        *where, collective, case, int(size), contender, figure, unit, int(samples), route, status
    )


def read_results(path: str) -> list[Result]:
    try:
        with open(path, newline="", encoding="utf-8") as file:
            return [parse_result(cells) for cells in csv.reader(file) if cells not in ([], HEADER)]
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, csv.Error) as error:
        raise UserError(f"{path} is not a CSV file of ompi-nccl-bench ({error})") from error


@dataclass
class Row:
    collective: str
    case: str
    size: int
    cells: dict[str, list[Result]] = field(default_factory=dict)

    def value(self, contender: str) -> float | None:
        """The median over repeated jobs. One wrong result discredits them all."""
        values = [r.value for r in self.cells.get(contender, []) if r.value is not None]
        return median(values) if values and self.status(contender) != "wrong" else None

    def status(self, contender: str) -> str:
        seen = {result.status for result in self.cells.get(contender, [])}
        return next((status for status in ("wrong", "failed", "ok") if status in seen), "-")

    def routes(self) -> str:
        seen = (result.route for results in self.cells.values() for result in results)
        return "/".join(dict.fromkeys(filter(None, seen)))


@dataclass
class Table:
    first: Result  # stands for all in suite, device, MPS and layout
    rows: list[Row]

    @property
    def simulated(self) -> bool:
        return is_simulated(self.first.device)

    def contenders(self) -> list[str]:
        return list(dict.fromkeys(name for row in self.rows for name in row.cells))


def tables_of(results: list[Result]) -> list[Table]:
    groups: dict[tuple[str, str, bool, int, int], list[Result]] = {}
    for result in results:
        key = (result.suite, result.device, result.mps, result.ranks, result.gpus)
        groups.setdefault(key, []).append(result)
    suites = list(dict.fromkeys(result.suite for result in results))
    order = sorted(groups, key=lambda key: (suites.index(key[0]), key))
    return [Table(groups[key][0], rows_of(groups[key])) for key in order]


def rows_of(results: list[Result]) -> list[Row]:
    series: dict[tuple[str, str], dict[int, Row]] = {}
    for result in results:
        by_size = series.setdefault((result.collective, result.case), {})
        row = by_size.setdefault(result.bytes, Row(result.collective, result.case, result.bytes))
        row.cells.setdefault(result.contender, []).append(result)
    return [by_size[size] for by_size in series.values() for size in sorted(by_size)]
