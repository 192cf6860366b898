"""Names the source line of a call site. GNU binutils finds those of compiled code."""

from __future__ import annotations

import os
import re
import subprocess
from functools import lru_cache
from typing import NamedTuple

from .records import PythonLine, Site, as_text

# Compiled code that only passes on a call from Python.
BINDINGS = re.compile(rb"/(site-packages/|dist-packages/|mpi4py/|libffi[.-])")


class Place(NamedTuple):
    label: str  # solver.c:212, else solve+0x4f, else solver+0x11a3
    file: str | None
    line: int | None
    function: str | None
    object: str | None
    via: str | None = None  # the line in a Python package that made the call for the user's


def output_of(*command: str | bytes) -> list[str]:
    """Nothing where the tool or the file is missing: the caller then has a plainer name."""
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    except (OSError, ValueError):
        return []
    return as_text(done.stdout).split("\n")[:-1]


@lru_cache(maxsize=None)
def functions_in(path: bytes) -> list[tuple[int, int, str]]:
    """The start, size and name of each function; a stripped library keeps those it exports."""
    command = ("nm", "--demangle", "--print-size", "--defined-only")
    lines = output_of(*command, "--", path) or output_of(*command, "--dynamic", "--", path)
    matches = (re.fullmatch(r"([0-9a-f]+) ([0-9a-f]+) [TtWwi] (.*)", line) for line in lines)
    return [(int(match[1], 16), int(match[2], 16), match[3]) for match in matches if match]


@lru_cache(maxsize=None)
def place_at(path: bytes, address: int) -> Place:
    if not path:
        return Place("unknown", None, None, None, None)
    name = as_text(path)
    function, *rest = output_of("addr2line", "-Cf", "-e", path, hex(address)) or [""]
    source = re.fullmatch(r"(.*):([1-9]\d*)(?: \(discriminator \d+\))?", "\n".join(rest), re.DOTALL)
    if source:
        label = f"{os.path.basename(source[1])}:{source[2]}"
        return Place(label, source[1], int(source[2]), function, name)
    for start, size, function in functions_in(path):
        if start <= address < start + size:
            return Place(f"{function}+{address - start:#x}", None, None, function, name)
    return Place(f"{os.path.basename(name)}+{address:#x}", None, None, None, name)


def label_of(line: PythonLine) -> str:
    return f"{os.path.basename(line.file)}:{line.number}"


def place_of(site: Site) -> Place:
    line = site.own_line or site.library_line
    if not line:
        return place_at(site.object_path, site.address)
    # Compiled code of the user's own is nearer to the call than the Python that ran it.
    if not BINDINGS.search(site.object_path):
        compiled = place_at(site.object_path, site.address)
        if compiled.line:
            return compiled
    via = label_of(site.library_line) if site.own_line and site.library_line else None
    name = as_text(site.object_path) or None
    return Place(label_of(line), line.file, line.number, line.function, name, via)
