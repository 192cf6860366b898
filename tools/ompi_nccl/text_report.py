"""Prints a JSON report as text, with what can be mended first."""

from __future__ import annotations

import re
import textwrap

from . import frameworks
from .summary import Json
from .text import counted, printable, ranks_text, size_text, table, time_text

# How the plug-ins begin a remedy that asks nothing of the user. Saved reports have only the words.
NOTHING_TO_MEND = ("This is the faster way", "This happens only")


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


def site_text(row: Json) -> str:
    # The parameters of a C++ function can fill several lines.
    site = re.sub(r"(?<=\w)\(.*\)(?=\+0x[0-9a-f]+$)", "", row["site"])
    return f"{site} via {row['via']}" if "via" in row else site


def advice(text: str) -> list[str]:
    return textwrap.wrap(
        text,
        96,
        initial_indent="  ",
        subsequent_indent="  ",
        break_long_words=False,
        break_on_hyphens=False,
    )


def steady_seconds(row: Json) -> float:
    seconds: float = row["max_steady_seconds" if "set_up_calls" in row else "max_seconds"]
    return seconds


def slowest_first(rows: list[Json]) -> list[Json]:
    return sorted(rows, key=steady_seconds, reverse=True)


def totals_table(headings: list[str], rows: list[Json]) -> list[str]:
    """`headings` are those of the columns that come before the route."""
    has_set_up = any("set_up_calls" in row for row in rows)
    cells = []
    for row in slowest_first(rows):
        names = [site_text(row), row["collective"]] if "site" in row else [row["collective"]]
        counts = [str(row["ranks"]), f"{row['calls']:,}", size_text(row["bytes"])]
        times = ["-" if row.get("set_up_calls") == row["calls"] else time_text(steady_seconds(row))]
        if has_set_up:
            times.append(time_text(row["max_set_up_seconds"]) if "set_up_calls" in row else "-")
        cells.append([*names, row["route"], *counts, *times])
    totals = ["Ranks", "Calls", "Bytes", "Time", *["Set-up"] * has_set_up]
    return table([*headings, "Route", *totals], cells, left=len(headings) + 1)


def tables(report: Json, on_host: bool) -> list[str]:
    collectives, sites = (
        [row for row in report[name] if (row["route"] == "pass") == on_host]
        for name in ("collectives", "sites")
    )
    if not sites:
        return []
    return [
        *totals_table(["Collective"], collectives),
        "",
        *totals_table(["Call site", "Collective"], sites),
    ]


def legend(report: Json) -> list[str]:
    if not report["sites"]:
        return ["", "No collective finished."]
    lines = ["", "Calls and bytes are summed over the ranks; time is that of the slowest rank."]
    if any("set_up_calls" in row for row in report["sites"]):
        lines.append("Calls that did one-time work are timed under Set-up, and not under Time.")
    return lines


def unused_gpus(report: Json) -> list[str]:
    lines = [
        f"{', '.join(job['programs'])}: {frameworks.notice(job['host_only_ranks'])}"
        for job in report["jobs"]
        if "host_only_ranks" in job
    ]
    return lines + advice(frameworks.REMEDY) if lines else []


def staged(report: Json, mendable: bool) -> list[str]:
    """Sites with the same reason come together, and share its remedy."""
    by_remedy: dict[str, list[str]] = {}
    for row in slowest_first(report["sites"]):
        if row["route"] == "staged" and row["reason"]:
            by_remedy.setdefault(row["remedy"], []).append(
                f"{site_text(row)}: {row['reason']}, staged through the host "
                f"({row['collective']}, {counted(row['calls'], 'call')})"
            )
    return [
        line
        for remedy, sites in by_remedy.items()
        if remedy.startswith(NOTHING_TO_MEND) != mendable
        for line in sites + advice(remedy)
    ]


def waits(report: Json) -> list[str]:
    rows = [row for row in report["sites"] if "max_waited_seconds" in row]
    return [
        f"{site_text(row)}: "
        f"{time_text(row['max_waited_seconds'])} of {time_text(row['max_seconds'])} "
        f"({row['collective']}, {row['route']}, {counted(row['calls'], 'call')})"
        for row in sorted(rows, key=lambda row: -row["max_waited_seconds"])
    ]


def section(title: str, lines: list[str]) -> list[str]:
    return ["", title, *(line and f"  {line}" for line in lines)] if lines else []


def report_text(report: Json) -> str:
    failed = [
        f"{site_text(row)}: {row['collective']}, {counted(row['errors'], 'call')}"
        for row in report["sites"]
        if row["errors"]
    ]
    unfinished = [
        f"{site_text(row)}: {row['collective']} on {ranks_text(row['ranks'])}"
        for row in report["unfinished"]
    ]
    lines = [
        *(line for job in report["jobs"] for line in job_lines(job)),
        *section("Begun and never finished", unfinished),
        *section("Ended with an MPI error", failed),
        *section("No device buffers", unused_gpus(report)),
        *section("Slow routes", staged(report, mendable=True)),
        *section("Waited for the default stream", waits(report)),
        *section("Calls on device memory", tables(report, on_host=False)),
        *section("Staged, with nothing to mend", staged(report, mendable=False)),
        *section("Calls on host memory", tables(report, on_host=True)),
        *legend(report),
    ]
    return "".join(printable(line) + "\n" for line in lines)
