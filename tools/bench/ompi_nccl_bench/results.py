"""Results as CSV, and grouped into the rows of tables."""

from __future__ import annotations

import csv
from dataclasses import astuple, dataclass, field, fields
from statistics import median, quantiles
from typing import Any, Callable, TextIO

from ompi_nccl.errors import UserError
from ompi_nccl.text import counted

from .model import RELEASE, Result, is_simulated

HEADER = [column.name for column in fields(Result)]
PARSERS: dict[str, tuple[Callable[[str], Any], str]] = {
    **dict.fromkeys(("ranks", "gpus", "bytes", "samples"), (int, "a whole number")),
    **dict.fromkeys(("mps", "loopback"), ({"0": False, "1": True}.__getitem__, "0 or 1")),
    "value": (lambda text: float(text) if text else None, "a number or empty"),
}


def write_header(file: TextIO) -> None:
    csv.writer(file, lineterminator="\n").writerow(HEADER)


def write_result(file: TextIO, result: Result) -> None:
    cells = [int(cell) if isinstance(cell, bool) else cell for cell in astuple(result)]
    csv.writer(file, lineterminator="\n").writerow(cells)
    file.flush()


def parse_cell(column: str, text: str) -> Any:
    parse, wanted = PARSERS.get(column, (str, "text"))
    try:
        return parse(text)
    except (ValueError, KeyError) as error:
        raise UserError(f"{column} is {text!r}, but must be {wanted}") from error


def parse_result(header: list[str], cells: list[str]) -> Result:
    if len(cells) != len(header):
        raise UserError(f"it has {counted(len(cells), 'column')} between commas, not {len(header)}")
    named = dict(zip(header, cells))
    return Result(*(parse_cell(column, named[column]) for column in HEADER))


def parse_results(path: str, file: TextIO) -> list[Result]:
    """Each header holds until the next, so files can be joined. Without one, ours is assumed."""
    header, results, reader = HEADER, [], csv.reader(file)
    title: UserError | None = None  # the first line's fault, unless a header follows
    for cells in reader:
        names = [cell.strip().lstrip("\ufeff") for cell in cells]
        try:
            if len(set(names) & set(HEADER)) > 1:
                if missing := [column for column in HEADER if column not in names]:
                    raise UserError(f"the header lacks {', '.join(missing)}")
                header, title = names, None
            elif any(names):
                results.append(parse_result(header, cells))
        except UserError as error:
            fault = UserError(
                f"{path} is not a CSV file of ompi-nccl-bench: line {reader.line_num}: {error}"
            )
            if results or title or sum(map(bool, names)) > 1:
                raise title or fault from error
            title = fault
    if title:
        raise title
    return results


def read_results(path: str) -> list[Result]:
    try:
        with open(path, newline="", encoding="utf-8-sig") as file:
            return parse_results(path, file)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from error
    except (UnicodeError, csv.Error) as error:
        raise UserError(f"{path} is not a CSV file in UTF-8; save it as one") from error


@dataclass
class Row:
    collective: str
    case: str
    size: int
    cells: dict[str, list[Result]] = field(default_factory=dict)

    def values(self, contender: str) -> list[float]:
        return [r.value for r in self.cells.get(contender, []) if r.value is not None]

    def spread(self, contender: str) -> float | None:
        """The range of the middle half of repeated jobs, as a share of their median."""
        values, middle = self.values(contender), self.value(contender)
        if len(values) < 3 or not middle:
            return None
        low, _, high = quantiles(values, method="inclusive")
        return (high - low) / abs(middle)

    def value(self, contender: str) -> float | None:
        """The median over repeated jobs. One wrong result discredits them all."""
        values = self.values(contender)
        return median(values) if values and self.status(contender) != "wrong" else None

    def status(self, contender: str) -> str:
        seen = {result.status for result in self.cells.get(contender, [])}
        return next((status for status in ("wrong", "failed", "ok") if status in seen), "-")

    def routes(self, of_release: bool = False) -> str:
        columns = (name for name in self.cells if name.startswith(RELEASE) == of_release)
        seen = (result.route for name in columns for result in self.cells[name])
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
