"""Draws latency and bandwidth against size, one row of panels for each collective."""

from __future__ import annotations

from ompi_nccl.errors import UserError

from .model import Result
from .report import title
from .results import Row, Table, tables_of
from .sizes import format_size


def series_of(results: list[Result]) -> list[tuple[Table, str, list[Row]]]:
    """The rows of each table and call that have times at two sizes or more."""
    found = []
    for table in tables_of(results):
        calls: dict[str, list[Row]] = {}
        for row in table.rows:
            if table.first.unit == "us" and row.size and any(map(row.value, row.cells)):
                calls.setdefault(f"{row.collective} {row.case}".strip(), []).append(row)
        found += [(table, call, rows) for call, rows in calls.items() if len(rows) > 1]
    return found


def draw(results: list[Result], path: str) -> None:
    try:
        from matplotlib.figure import Figure
    except ImportError as error:
        raise UserError("plotting needs matplotlib (Debian: python3-matplotlib)") from error
    series = series_of(results)
    if not series:
        raise UserError("nothing to draw: no chosen call has times at two sizes or more")

    contenders = list(dict.fromkeys(name for table, _, _ in series for name in table.contenders()))
    figure = Figure(figsize=(11, 3.6 * len(series)), layout="constrained")
    panels = figure.subplots(len(series), 2, squeeze=False)
    for (latency, bandwidth), (table, call, rows) in zip(panels, series):
        for name in table.contenders():
            points = {row.size: time for row in rows if (time := row.value(name))}
            style = "o-" if name == "plugin" else ".--"
            color = f"C{contenders.index(name)}"
            latency.loglog(list(points), list(points.values()), style, color=color, label=name)
            rates = [size / time / 1e3 for size, time in points.items()]
            bandwidth.loglog(list(points), rates, style, color=color)
        for axes, label in ((latency, "time (µs)"), (bandwidth, "size / time (GB/s)")):
            axes.set_xticks([row.size for row in rows], [format_size(row.size) for row in rows])
            axes.minorticks_off()
            axes.set_ylabel(label)
            axes.grid(alpha=0.3)
        latency.set_title(f"{call}. {title(table).removesuffix(' (µs)')}", loc="left")
        latency.legend()
    figure.suptitle(results[0].card)
    try:
        figure.savefig(path)
    except (OSError, ValueError) as error:
        raise UserError(f"cannot write {path}: {error}") from error
