"""The command line."""

from __future__ import annotations

import argparse
import math
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Callable, TypeVar

from .collectives import COLLECTIVES
from .model import UserError
from .plan import CONTENDERS, UCC
from .sizes import parse_sizes
from .suites import SUITE_GROUPS, SUITES

Value = TypeVar("Value")
PROGRAM = "ompi-nccl-bench"

USAGE = """%(prog)s [SUITE...] [OPTION...]
       %(prog)s tune [OPTION...]
       %(prog)s show CSV... [OPTION...]
       %(prog)s plot CSV... --output PICTURE [OPTION...]"""

SUITE_LIST = "\n".join(
    [
        "suites (default: sweep on 4 ranks, and nccl):",
        *(f"  {name:19}{suite.title}" for name, suite in SUITES.items()),
        f"  {'crossover':19}Both crossover suites",
        f"  {'targets':19}All but those two",
        f"  {'all':19}Every suite",
    ]
)


def checked(parse: Callable[[str], Value]) -> Callable[[str], Value]:
    def convert(text: str) -> Value:
        try:
            return parse(text)
        except (UserError, ValueError) as error:
            raise argparse.ArgumentTypeError(str(error)) from error

    return convert


def names(
    valid: tuple[str, ...], groups: Mapping[str, tuple[str, ...]]
) -> Callable[[str], tuple[str, ...]]:
    def parse(text: str) -> tuple[str, ...]:
        chosen: list[str] = []
        for word in text.lower().split(","):
            if word not in (*valid, *groups):
                raise UserError(f"'{word}' is not one of {', '.join([*valid, *groups])}")
            chosen += groups.get(word, [word])
        return tuple(dict.fromkeys(chosen))

    return checked(parse)


def rank_counts(text: str) -> tuple[int, ...]:
    if not all(word.isdecimal() and int(word) >= 2 for word in text.split(",")):
        raise UserError(f"'{text}' is not a list of rank counts of 2 or more, such as 2,4,8")
    return tuple(sorted({int(word) for word in text.split(",")}))


def positive(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise UserError(f"'{text}' is not a positive number")
    return float(text)


def count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise UserError(f"'{text}' is not a whole number of 1 or more")
    return int(text)


def ucc_pack(text: str) -> Path:
    if not Path(text, "bin/mpirun").is_file():
        raise UserError(f"{text} has no bin/mpirun; unpack what tools/bench/pack-ucc writes there")
    return Path(text).resolve()


suite_names = names(tuple(SUITES), SUITE_GROUPS)


def add_selection(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-n", "--ranks", type=checked(rank_counts), default=(), help="such as 2,4,8")
    add(
        "--sizes",
        type=checked(parse_sizes),
        default=(),
        help="bytes per rank, such as 16,64k,1M, or FIRST:LAST[:FACTOR] (factor 4)",
    )
    add(
        "--collectives",
        type=names(COLLECTIVES, {"all": COLLECTIVES}),
        default=(),
        help="such as allreduce,alltoallv, or all",
    )


def add_launching(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--mps",
        nargs="?",
        const="on",
        choices=("on", "off", "both", "loopback"),
        help="run under a private MPS daemon; the default, where MPS is installed, is loopback:"
        " only the jobs in which one GPU poses as several",
    )
    add(
        "--mpirun-options",
        type=checked(shlex.split),
        default="--oversubscribe --bind-to none",
        metavar="OPTIONS",
        help="write --mpirun-options='...' (default: %(default)s)",
    )
    add("--nodes", type=checked(count), default=1, help="how many those options name")
    add("--budget", type=checked(positive), default=30, metavar="MS", help="for each point (30)")
    add(
        "--jobs",
        type=checked(count),
        default=0,
        metavar="N",
        help="give the median of this many jobs (default: 1 to 15, by suite)",
    )
    add(
        "--timeout",
        type=checked(positive),
        default=30,
        metavar="SECONDS",
        help="stop a job that gives no result for this long (30)",
    )
    add("--csv", metavar="FILE", help="also write each result to FILE as it comes")
    add("-v", "--verbose", action="store_true", help="show each mpirun and what it prints")


def add_format(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--format", choices=("table", "markdown", "csv"), default="table")


def run_parser(version: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        PROGRAM,
        USAGE,
        "Times MPI collectives on GPU buffers with ompi-nccl, beside its baselines and peers.",
        SUITE_LIST,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("suites", nargs="*", type=suite_names, metavar="SUITE", help="see below")
    parser.add_argument("--version", action="version", version=f"{PROGRAM} {version}")
    parser.add_argument(
        "--contenders",
        type=names(CONTENDERS, {"ucc": UCC}),
        help=f"some of {', '.join(CONTENDERS)}; ucc is the last three",
    )
    parser.add_argument("--ucc", type=checked(ucc_pack), metavar="DIR", help="an Open MPI with UCC")
    add_selection(parser)
    add_launching(parser)
    add_format(parser)
    return parser


def tune_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        f"{PROGRAM} tune",
        description="Measures from which size the GPU routes beat staging through the host,"
        " and writes that as an MCA parameter file.",
    )
    parser.add_argument("-o", "--output", metavar="FILE", help="default: standard output")
    add_selection(parser)
    add_launching(parser)
    parser.set_defaults(ucc=None)
    return parser


def saved_results_parser(command: str) -> argparse.ArgumentParser:
    purpose = "Prints saved results." if command == "show" else "Draws saved results."
    parser = argparse.ArgumentParser(f"{PROGRAM} {command}", description=purpose)
    parser.add_argument("files", nargs="+", metavar="CSV")
    parser.add_argument("--suites", type=suite_names, default=(), help="such as sweep,nccl")
    add_selection(parser)
    if command == "show":
        add_format(parser)
    else:
        parser.add_argument("-o", "--output", required=True, metavar="PICTURE", help=".svg or .png")
    return parser
