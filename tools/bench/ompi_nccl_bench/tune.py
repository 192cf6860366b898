"""Turns the crossover suites' results into an MCA parameter file."""

from __future__ import annotations

from .model import Result, UserError
from .report import title
from .results import Table, tables_of
from .sizes import format_size

PARAMETERS = {
    "crossover-nccl": ("coll_nccl_nccl_min_bytes", "nccl"),
    "crossover-scratch": ("coll_nccl_scratch_min_bytes", "scratch"),
}


def threshold(table: Table, contender: str) -> tuple[int, str]:
    """The size from which `contender` always beats staging, and that in words."""
    wins: dict[int, bool] = {}
    for row in table.rows:
        staged, other = row.value("staged"), row.value(contender)
        if staged is None or other is None:
            raise UserError(f"cannot tune: {row.collective} has no time at {format_size(row.size)}")
        wins[row.size] = wins.get(row.size, True) and other <= staged
    last_loss = max((size for size, won in wins.items() if not won), default=0)
    if not last_loss:
        return 0, "Staging was slower at every size."
    first_win = min((size for size in wins if size > last_loss), default=2 * last_loss)
    return first_win, f"Staging was faster up to {format_size(last_loss)}."


def parameter_file(results: list[Result]) -> str:
    lines = [f"# Measured by ompi-nccl tune on {results[0].device}."]
    # With several layouts, the last one, which is the largest, decides.
    for suite, table in {table.first.suite: table for table in tables_of(results)}.items():
        parameter, contender = PARAMETERS[suite]
        size, reason = threshold(table, contender)
        lines += ["", f"# {title(table).removesuffix(' (µs)')}. {reason}", f"{parameter} = {size}"]
    return "\n".join(lines) + "\n"
