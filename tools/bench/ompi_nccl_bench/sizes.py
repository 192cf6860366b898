"""Message sizes as people write and read them."""

from __future__ import annotations

import re

from ompi_nccl.errors import UserError

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
UNITS = {"": 1, "k": KIB, "m": MIB, "g": GIB}
SMALLEST, LARGEST = 16, GIB


def parse_size(text: str) -> int:
    match = re.fullmatch(r"(\d{1,12})\s*(?:([kmg])i?)?b?", text.strip().lower())
    if not match:
        raise UserError(f"'{text}' is not a size; write it like 16, 64k or 256M")
    size = int(match[1]) * UNITS[match[2] or ""]
    if not SMALLEST <= size <= LARGEST or size % SMALLEST:
        raise UserError(f"the size '{text}' must be a multiple of 16 bytes from 16 to 1G")
    return size


def geometric(first: int, last: int, factor: int) -> tuple[int, ...]:
    return (first, *geometric(first * factor, last, factor)) if first <= last else ()


def parse_sizes(text: str) -> tuple[int, ...]:
    """Reads a list of sizes and FIRST:LAST[:FACTOR] ranges."""
    sizes: set[int] = set()
    for item in text.split(","):
        first, *rest = item.split(":", 2)
        last = rest[0] if rest else first
        factor = rest[1] if len(rest) > 1 else "4"
        if not factor.isdecimal() or int(factor) < 2 or parse_size(first) > parse_size(last):
            raise UserError(f"'{item}' is not a rising range; write it like 16:1M or 16:1M:2")
        sizes.update(geometric(parse_size(first), parse_size(last), int(factor)))
    return tuple(sorted(sizes))


def format_size(size: int) -> str:
    for unit, name in ((GIB, "GiB"), (MIB, "MiB"), (KIB, "KiB")):
        if size and size % unit == 0:
            return f"{size // unit} {name}"
    return f"{size} B"
