"""Numbers, lists and tables for people to read."""

from __future__ import annotations

from itertools import groupby
from typing import Iterable, Sequence


def printable(text: str) -> str:
    """A name with a control character in it must not move the terminal's cursor."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def size_text(size: float) -> str:
    for power, unit in reversed(list(enumerate(["KiB", "MiB", "GiB", "TiB"], 1))):
        if size >= 1024**power:
            return f"{size / 1024**power:.4g} {unit}"
    return f"{size:.0f} B"


def time_text(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.2f} s"
    return f"{seconds * 1e3:.2f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.1f} us"


def ranks_text(ranks: Sequence[int]) -> str:
    """Such as "rank 3" or "ranks 0-2,5"; `ranks` is sorted."""
    runs = []
    for _, pairs in groupby(enumerate(ranks), key=lambda pair: pair[1] - pair[0]):
        first, *rest = (rank for _, rank in pairs)
        runs.append(f"{first}-{rest[-1]}" if rest else str(first))
    return ("rank " if len(ranks) == 1 else "ranks ") + ",".join(runs)


def table(headings: Sequence[str], rows: Iterable[Sequence[str]], left: int) -> list[str]:
    """The first `left` columns are aligned left, and the rest right."""
    cells = [[printable(cell) for cell in row] for row in (headings, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells)]
    return [
        "  ".join(
            cell.ljust(width) if column < left else cell.rjust(width)
            for column, (cell, width) in enumerate(zip(row, widths))
        ).rstrip()
        for row in cells
    ]
