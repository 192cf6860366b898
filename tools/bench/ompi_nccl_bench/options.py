"""The command line."""

from __future__ import annotations

import argparse
import math
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Callable, TypeVar

from ompi_nccl.errors import UserError

from .collectives import CALLS
from .launch import PMLS
from .plan import CONTENDERS, UCC
from .sizes import parse_sizes
from .suites import SUITE_GROUPS, SUITES

Value = TypeVar("Value")
PROGRAM = "ompi-nccl-bench"

USAGE = """%(prog)s [SUITE...] [OPTION...]
       %(prog)s tune [OPTION...]
       %(prog)s node [OPTION...]
       %(prog)s cluster [OPTION...]
       %(prog)s show CSV... [OPTION...]
       %(prog)s plot CSV... --output PICTURE [OPTION...]"""

SUITE_LIST = "\n".join(
    [
        "suites (default: sweep on 4 ranks, and nccl):",
        *(f"  {name:19}{suite.title}" for name, suite in SUITES.items()),
        f"  {'messages':19}The seven from ping-pong to buffered, and queues",
        f"  {'exchanges':19}Those eight, neighbor, pool and host-messages",
        f"  {'one-sided':19}put-get, allocated, fence and host-windows",
        f"  {'several-gpus':19}peer, unattended, threads, stream and replay",
        f"  {'pitfalls':19}mixed, busy, whole-gpu, fresh, arena, outstanding and rotation",
        f"  {'crossover':19}The three crossover suites",
        f"  {'cluster':19}The five cluster suites; as the first word, it also writes an archive",
        f"  {'all':19}All but the cluster suites",
        f"  {'targets':19}All but those and the crossover suites",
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


def release_prefix(text: str) -> Path:
    if not Path(text, "bin/ompi-nccl").is_file():
        raise UserError(f"{text} has no bin/ompi-nccl; name an installed prefix or unpacked bundle")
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
        type=names(CALLS, {"all": CALLS}),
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
        help="run under a private MPS daemon; loopback means only the jobs in which one GPU"
        " poses as several. Where MPS is installed the default is both for device messages, and"
        " loopback for the other suites",
    )
    add(
        "--pml",
        choices=tuple(PMLS),
        default="",
        help="run this installation's Open MPI on that PML, even on a node without a fast network"
        " (default: Open MPI chooses)",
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
        "--time-limit",
        type=checked(positive),
        default=math.inf,
        metavar="SECONDS",
        help="leave out those repetitions of the jobs that would end later than this",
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
        "Times MPI calls on GPU buffers with ompi-nccl, beside its baselines and peers.",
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
    parser.add_argument(
        "--ucc", type=checked(ucc_pack), metavar="DIR", help="an Open MPI with UCC and UCX"
    )
    parser.add_argument(
        "--release",
        type=checked(release_prefix),
        metavar="PREFIX",
        help="another installation of ompi-nccl for the same Open MPI, to race against this one",
    )
    add_selection(parser)
    add_launching(parser)
    add_format(parser)
    return parser


def tune_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        f"{PROGRAM} tune",
        description="Measures from which size the GPU routes beat staging through the host, and up"
        " to which the peer route beats NCCL, and writes that as an MCA parameter file.",
    )
    parser.add_argument("-o", "--output", metavar="FILE", help="default: standard output")
    add_selection(parser)
    add_launching(parser)
    parser.set_defaults(ucc=None, release=None)
    return parser


def node_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        f"{PROGRAM} node",
        description="Checks and times all that runs between the GPUs of this node, with one rank on"
        " each, and writes the results into a file that you can send to the project.",
    )
    add = parser.add_argument
    add("-o", "--output", default="ompi-nccl-node.zip", metavar="FILE", help="%(default)s")
    add("-n", "--ranks", type=checked(rank_counts), default=(), help="default: all GPUs")
    add_launching(parser)
    parser.set_defaults(ucc=None, release=None, timeout=120)
    return parser


def cluster_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        f"{PROGRAM} cluster",
        description="Checks and times all that runs between nodes, with one rank on each GPU, and"
        " writes the results into a file that you can send to the project. Without --nodes, this"
        " machine poses as several.",
    )
    add = parser.add_argument
    add("-o", "--output", default="ompi-nccl-cluster.zip", metavar="FILE", help="%(default)s")
    add_selection(parser)
    add_launching(parser)
    parser.set_defaults(ucc=None, release=None, timeout=120)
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
