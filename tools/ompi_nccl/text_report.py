"""Prints a JSON report as text."""

from __future__ import annotations

import textwrap

from .summary import Json
from .text import counted, printable, ranks_text, size_text, table, time_text

TOTALS = ["Ranks", "Calls", "Bytes", "Time"]


def totals(row: Json) -> list[str]:
    return [
        str(row["ranks"]),
        f"{row['calls']:,}",
        size_text(row["bytes"]),
        time_text(row["max_seconds"]),
    ]


def job_lines(job: Json) -> list[str]:
    lines = [
        f"ompi-nccl report of {', '.join(job['programs'])}: "
        f"{counted(job['size'], 'rank')} on {counted(len(job['hosts']), 'host')}"
    ]
    if job["missing_ranks"]:
        lines.append(
            f"  No records from {ranks_text(job['missing_ranks'])}: "
            "put 'ompi-nccl run' before mpirun, "
            "and give --report-dir a folder that all nodes share."
        )
    if job["unfinished_ranks"]:
        lines.append(f"  MPI was not finalized on {ranks_text(job['unfinished_ranks'])}.")
    if job["dropped_calls"]:
        lines.append(f"  Left out for lack of space: {counted(job['dropped_calls'], 'call')}.")
    return lines


def tables(report: Json) -> list[str]:
    if not report["sites"]:
        return ["", "No collective finished."]
    by_collective = [
        [row["collective"], row["route"], *totals(row)] for row in report["collectives"]
    ]
    by_site = [
        [row["site"], row["collective"], row["route"], *totals(row)] for row in report["sites"]
    ]
    return [
        "Calls and bytes are summed over the ranks; time is that of the slowest rank.",
        "",
        *table(["Collective", "Route", *TOTALS], by_collective, left=2),
        "",
        *table(["Call site", "Collective", "Route", *TOTALS], by_site, left=3),
    ]


def slow_routes(report: Json) -> list[str]:
    """Sites with the same reason come together, and share its remedy."""
    by_remedy: dict[str, list[str]] = {}
    for row in report["sites"]:
        if row["route"] == "staged" and row["reason"]:
            by_remedy.setdefault(row["remedy"], []).append(
                f"{row['site']}: {row['reason']}, staged through the host "
                f"({row['collective']}, {counted(row['calls'], 'call')})"
            )
    return [
        line
        for remedy, sites in by_remedy.items()
        for line in sites + textwrap.wrap(remedy, 96, initial_indent="  ", subsequent_indent="  ")
    ]


def waits(report: Json) -> list[str]:
    rows = [row for row in report["sites"] if "max_waited_seconds" in row]
    return [
        f"{row['site']}: {time_text(row['max_waited_seconds'])} of {time_text(row['max_seconds'])} "
        f"({row['collective']}, {row['route']}, {counted(row['calls'], 'call')})"
        for row in sorted(rows, key=lambda row: -row["max_waited_seconds"])
    ]


def section(title: str, lines: list[str]) -> list[str]:
    return ["", title, *(f"  {line}" for line in lines)] if lines else []


def report_text(report: Json) -> str:
    failed = [
        f"{row['site']}: {row['collective']}, {counted(row['errors'], 'call')}"
        for row in report["sites"]
        if row["errors"]
    ]
    unfinished = [
        f"{row['site']}: {row['collective']} on {ranks_text(row['ranks'])}"
        for row in report["unfinished"]
    ]
    lines = [
        *(line for job in report["jobs"] for line in job_lines(job)),
        *tables(report),
        *section("Slow routes", slow_routes(report)),
        *section("Waited for the default stream", waits(report)),
        *section("Ended with an MPI error", failed),
        *section("Begun and never finished", unfinished),
    ]
    return "".join(printable(line) + "\n" for line in lines)
