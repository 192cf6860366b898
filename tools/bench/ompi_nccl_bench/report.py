"""Tables for a terminal or for Markdown."""

from __future__ import annotations

from .collectives import CALLS
from .model import Result, release_column
from .results import Row, Table, tables_of
from .sizes import format_size
from .suites import SUITES
from .targets import (
    RELEASE_MICROSECONDS,
    RELEASE_PERCENT,
    Comparison,
    comparisons_of,
    release_comparisons,
)

MISSED = " !"
SIMULATED = "This is the simulated driver, not a GPU: results are checked, and nothing is timed."
LEGEND = "Medians of the slowest rank. Targets are in brackets, and ! marks a miss."


def format_number(value: float) -> str:
    return f"{value:,.{2 if abs(value) < 10 else 1 if abs(value) < 1000 else 0}f}"


def title(table: Table) -> str:
    first = table.first
    layout = f"{first.ranks} ranks"
    if first.gpus > 1:
        layout += f" on {first.gpus} " + ("host ids (loopback)" if first.loopback else "GPUs")
    layout += first.device.removeprefix(first.card)
    name = SUITES[first.suite].title if first.suite in SUITES else first.suite
    unit = "" if table.simulated else f" ({first.unit.replace('us', 'µs')})"
    return f"{name}: {layout}{', MPS' * first.mps}{unit}"


def size_cell(row: Row) -> str:
    return format_size(row.size) if row.size or row.collective in CALLS else ""


def measured_cell(row: Row, contender: str) -> str:
    value = row.value(contender)
    return (
        row.status(contender).replace("wrong", "WRONG") if value is None else format_number(value)
    )


def compared_cell(comparison: Comparison, row: Row, table: Table) -> str:
    figure, limit = comparison.figure(row, table), comparison.limit(row, table)
    if figure is None:
        return ""
    text = format_number(figure) + comparison.unit
    if limit is None:
        return text
    bound = f"{'≥' if comparison.at_least else '≤'}{limit:.3g}"
    return f"{text} [{bound}]{MISSED * comparison.misses(figure, limit)}"


def columns_of(table: Table) -> list[list[str]]:
    """Each column with its heading first; empty ones are left out."""
    rows = table.rows
    columns = [
        ["call", *(", ".join(filter(None, [row.collective, row.case])) for row in rows)],
        ["size", *(size_cell(row) for row in rows)],
        *([name, *(measured_cell(row, name) for row in rows)] for name in table.contenders()),
        *(
            [comparison.heading, *(compared_cell(comparison, row, table) for row in rows)]
            for comparison in comparisons_of(table)
        ),
        ["route", *(row.routes() for row in rows)],
        [release_column("route"), *(row.routes(of_release=True) for row in rows)],
    ]
    return [column for column in columns if set(column[1:]) - {"", "-"}]


def as_text(table: Table) -> list[str]:
    first, *others = columns_of(table)
    padded = [[cell.ljust(max(map(len, first))) for cell in first]]
    for column in others:
        if any(cell.endswith(MISSED) for cell in column):
            column = [cell if cell.endswith(MISSED) else cell + "  " for cell in column]
        padded.append([cell.rjust(max(map(len, column))) for cell in column])
    return [title(table), *("  ".join(cells).rstrip() for cells in zip(*padded))]


def as_markdown(table: Table) -> list[str]:
    headings, *rows = zip(*columns_of(table))
    rule = ("---", *["---:"] * (len(headings) - 1))
    lines = ["| " + " | ".join(cells) + " |" for cells in (headings, rule, *rows)]
    return [f"**{title(table)}**", "", *lines]


def release_summary(tables: list[Table]) -> list[str]:
    """A point that the release ran and that lacks either time is not within the bound."""
    within = []
    for table in (table for table in tables if table.first.unit == "us" and not table.simulated):
        for column, comparison in release_comparisons(table).items():
            for row in (row for row in table.rows if release_column(column) in row.cells):
                figure, limit = comparison.figure(row, table), comparison.limit(row, table)
                within.append(figure is not None and limit is not None and figure <= limit)
    bound = f"at most {RELEASE_PERCENT}%, or {RELEASE_MICROSECONDS} µs, slower than the release"
    return [f"{sum(within)} of {len(within)} points are {bound}."] if within else []


def render(results: list[Result], markdown: bool = False) -> str:
    tables = tables_of(results)
    devices = {table.first.card: SIMULATED if table.simulated else LEGEND for table in tables}
    parts = [f"{device}. {note}" for device, note in devices.items()]
    parts += ["\n".join(as_markdown(table) if markdown else as_text(table)) for table in tables]
    return "\n\n".join(parts + release_summary(tables))
