"""Turns the crossover suites' results into an MCA parameter file."""

from __future__ import annotations

from ompi_nccl.errors import UserError

from .model import Result
from .report import title
from .results import Table, tables_of
from .sizes import format_size


def wins_by_size(table: Table, contender: str, rival: str) -> dict[int, bool]:
    wins: dict[int, bool] = {}
    for row in table.rows:
        own, other = row.value(contender), row.value(rival)
        if own is None or other is None:
            raise UserError(f"cannot tune: {row.collective} has no time at {format_size(row.size)}")
        wins[row.size] = wins.get(row.size, True) and own <= other
    return wins


def threshold(table: Table, contender: str) -> tuple[int, str]:
    """The size from which `contender` always beats staging, and that in words."""
    wins = wins_by_size(table, contender, "staged")
    last_loss = max((size for size, won in wins.items() if not won), default=0)
    if not last_loss:
        return 0, "Staging was slower at every size."
    first_win = min((size for size in wins if size > last_loss), default=2 * last_loss)
    return first_win, f"Staging was faster up to {format_size(last_loss)}."


def ceiling(table: Table, contender: str) -> tuple[int, str]:
    """The size up to which `contender` always beats NCCL, and that in words."""
    wins = wins_by_size(table, contender, "nccl")
    first_loss = min((size for size, won in wins.items() if not won), default=0)
    if not first_loss:
        return max(wins), "NCCL was slower at every size."
    last_win = max((size for size in wins if size < first_loss), default=first_loss // 2)
    return last_win, f"NCCL was faster at {format_size(first_loss)}."


PARAMETERS = {
    "crossover-nccl": ("coll_nccl_nccl_min_bytes", "nccl", threshold),
    "crossover-scratch": ("coll_nccl_scratch_min_bytes", "scratch", threshold),
    "crossover-peer": ("coll_nccl_peer_max_bytes", "peer", ceiling),
}


def parameter_file(results: list[Result]) -> str:
    lines = [f"# Measured by ompi-nccl tune on {results[0].device}."]
    # With several layouts, the last one, which is the largest, decides.
    for suite, table in {table.first.suite: table for table in tables_of(results)}.items():
        parameter, contender, find_size = PARAMETERS[suite]
        heading = f"# {title(table).removesuffix(' (µs)')}."
        by_peer = all(row.routes().startswith("peer") for row in table.rows)
        if contender == "peer" and (table.first.loopback or not by_peer):
            lines += ["", f"{heading} Left as it is: that needs one node's GPUs, with peer access."]
        else:
            size, reason = find_size(table, contender)
            lines += ["", f"{heading} {reason}", f"{parameter} = {size}"]
    return "\n".join(lines) + "\n"
