"""How each suite compares its contenders, and the figures that the plug-ins aim for."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Callable, Optional

from ompi_nccl.text import counted

from .allocators import PIECES, PLAIN
from .collectives import TRAFFIC
from .model import RELEASE, release_column
from .plan import UCC
from .results import Row, Table
from .sizes import KIB, MIB
from .suites import CUDA_IN_USE, CUDA_UNUSED

Figure = Callable[[Row, Table], Optional[float]]
PEERS = ("stock", "by-hand", *UCC)
# A time may exceed the release's by the larger of these.
RELEASE_PERCENT, RELEASE_MICROSECONDS = 3, 0.3


def no_limit(row: Row, table: Table) -> None:
    return None


@dataclass(frozen=True)
class Comparison:
    heading: str
    figure: Figure
    limit: Figure = no_limit
    at_least: bool = False  # the limit is a lower one
    unit: str = ""

    def misses(self, figure: float, limit: float) -> bool:
        return figure < limit if self.at_least else figure > limit


def best(row: Row, contenders: tuple[str, ...]) -> float | None:
    return min((value for name in contenders if (value := row.value(name))), default=None)


def ratio(contender: str, *baselines: str) -> Figure:
    def figure(row: Row, table: Table) -> float | None:
        value, baseline = row.value(contender), best(row, baselines)
        return value / baseline if value is not None and baseline else None

    return figure


def difference(contender: str, baseline: str) -> Figure:
    def figure(row: Row, table: Table) -> float | None:
        value, other = row.value(contender), row.value(baseline)
        return None if value is None or other is None else value - other

    return figure


def only(applies: Callable[[Row, Table], bool], figure: Figure) -> Figure:
    return lambda row, table: figure(row, table) if applies(row, table) else None


def always(limit: float) -> Figure:
    return lambda row, table: limit


def by_size(*steps: tuple[int, float | None]) -> Figure:
    """Each limit holds from its size up to the next one."""
    return lambda row, table: next((x for size, x in reversed(steps) if row.size >= size), None)


def set_up_limit(row: Row, table: Table) -> float | None:
    if row.size > 0:
        return None
    return 1.1 if row.collective == "MPI_Win_create" else 1.05


def plugin_value(row: Row, table: Table) -> float | None:
    return row.value("plugin")


def share_of_copy_bandwidth(row: Row, table: Table) -> float | None:
    copy = next((other for other in table.rows if other.collective == "device copy"), None)
    time, copy_time = row.value("plugin"), copy and copy.value("plugin")
    if not (copy and copy_time and time) or row.collective not in TRAFFIC or row.size < MIB:
        return None
    traffic = TRAFFIC[row.collective](table.first.ranks) * row.size
    return 100 * (traffic / time) / (2 * copy.size / copy_time)


def queued_limit(row: Row, table: Table) -> float:
    """Without MPS it is the blocking call itself, and only noise parts them."""
    return 1 if table.first.mps else 1.02


def overlap(column: str, limit: Figure = no_limit) -> Comparison:
    def percent(row: Row, table: Table) -> float | None:
        exposed = ratio(column, "alone")(row, table)
        return None if exposed is None else 100 * max(0, 1 - exposed)

    return Comparison("overlap", percent, limit, True, "%")


def host_message_limit(row: Row, table: Table) -> float:
    return {CUDA_UNUSED: 0.1, CUDA_IN_USE: 0.2}.get(row.case.partition(",")[0], 0.3)


def over_case(baseline: Callable[[Row], str]) -> Figure:
    """The plug-in's time over its time in another case of the same size."""

    def figure(row: Row, table: Table) -> float | None:
        others = (other for other in table.rows if other is not row and other.size == row.size)
        time = next((o.value("plugin") for o in others if o.case == baseline(row)), None)
        value = row.value("plugin")
        return value / time if value is not None and time else None

    return figure


def calls_in(row: Row) -> int:
    return int("".join(filter(str.isdecimal, row.case)) or 0)


def growth(name: Callable[[int, Row], str]) -> Comparison:
    """`name` gives the case of a number of calls."""
    figure = over_case(lambda row: name(calls_in(row) // 10, row))
    limit = only(lambda row, _: calls_in(row) >= 100_000, always(12))
    return Comparison("over a tenth as many", figure, limit)


def against(contender: str, baseline: str, limit: Figure = no_limit) -> Comparison:
    return Comparison(f"{contender}/{baseline}", ratio(contender, baseline), limit)


def extra_time(contender: str, baseline: str, limit: float) -> Comparison:
    return Comparison(f"{contender}-{baseline}", difference(contender, baseline), always(limit))


def speed_up(limit: Figure = no_limit) -> Comparison:
    return Comparison("stock/plugin", ratio("stock", "plugin"), limit, at_least=True)


def kinds_limit(row: Row, table: Table) -> float:
    return 20 if row.size >= 16 * MIB and row.case != "pinned" else 1


def has_more_peers_than_stock(row: Row, table: Table) -> bool:
    return best(row, PEERS[1:]) is not None


BEST_PEER = Comparison(
    "plugin/best peer", only(has_more_peers_than_stock, ratio("plugin", *PEERS)), always(1.05)
)


def under_mps(limit: Figure) -> Figure:
    return only(lambda _, table: table.first.mps, limit)


def on_shared_gpu(limit: Figure) -> Figure:
    return under_mps(only(lambda _, table: table.first.gpus == 1, limit))


def on_one_card(limit: Figure) -> Figure:
    """The floor is one GPU's kernel, and so no floor where there are several."""
    return under_mps(only(lambda _, table: table.first.loopback, limit))


MESSAGE_PEERS = [against("plugin", "stock", always(1.05)), against("plugin", "ucx", always(1.1))]


def exchange_targets(*steps: tuple[int, float | None], needs_mps: bool = True) -> list[Comparison]:
    """Without MPS, switches between processes hide the distance from the floor."""
    limit = under_mps(by_size(*steps)) if needs_mps else by_size(*steps)
    return [against("plugin", "floor", limit), *MESSAGE_PEERS]


def is_halo_or_long(row: Row, table: Table) -> bool:
    return row.collective == "halo" or row.size >= MIB


COMPARISONS = {
    "memory": [
        Comparison(
            "against its cap",
            plugin_value,
            lambda row, table: 256 if "duplicates" in row.case else 128,
        )
    ],
    "sweep": [
        against("plugin", "floor", by_size((0, 1.25), (16 * MIB, 1.10), (256 * MIB, 1.03))),
        speed_up(),
        BEST_PEER,
    ],
    "dense": [
        Comparison("latency", only(lambda row, _: row.size <= 4 * KIB, plugin_value), always(25)),
        Comparison(
            "of copy bandwidth", share_of_copy_bandwidth, by_size((64 * MIB, 80)), True, "%"
        ),
        speed_up(always(1)),
        BEST_PEER,
    ],
    "forms": [extra_time("nonblocking", "blocking", 3), extra_time("persistent", "blocking", 0)],
    "overlap": [overlap("exposed", by_size((256 * MIB, 90)))],
    "vector": [against("plugin", "packed", always(2))],
    "user-op": [against("plugin", "by-hand", always(1.1))],
    "types": [
        against(name, "float32", by_size((256 * MIB, 1.15)))
        for name in ("float16", "int8", "float64", "misaligned")
    ],
    "kinds": [speed_up(kinds_limit)],
    "step": [
        against("plugin", "barrier", only(lambda _, table: not table.first.mps, always(1))),
        speed_up(),
    ],
    "nccl": [
        *(against(name, "nccl", by_size((0, 1.15), (MIB, 1.05))) for name in ("plugin", "forced")),
        BEST_PEER,
    ],
    "two-level": [against("plugin", "nccl", by_size((16 * MIB, 1.15)))],
    "peer": [
        against("plugin", "floor", on_one_card(by_size((0, 1.25), (MIB, 1.6), (16 * MIB, 1.25))))
    ],
    "unattended": [overlap("exposed")],
    "threads": [Comparison("multiple-single", difference("multiple", "single"))],
    "stream": [
        Comparison("blocking/graph", ratio("blocking", "graph"), on_shared_gpu(always(3)), True),
        against("queued", "blocking", queued_limit),
    ],
    "host": [
        Comparison(
            "plugin-no-accelerator",
            only(lambda row, _: row.size < MIB, difference("plugin", "no-accelerator")),
            always(0.3),
        ),
        against("plugin", "no-accelerator", by_size((MIB, 1.05))),
        against("plugin", "stock", always(1)),
    ],
    "host-only": [
        Comparison(
            "plugin-stock",
            only(lambda row, _: row.size > 0, difference("plugin", "stock")),
            always(0.2),
        ),
        against("plugin", "stock", set_up_limit),
    ],
    "host-messages": [
        Comparison(
            "plugin-no-accelerator",
            difference("plugin", "no-accelerator"),
            host_message_limit,
        )
    ],
    "ping-pong": exchange_targets((0, 1.3), (MIB + 1, None), (64 * MIB, 1.1)),
    "halo": exchange_targets((0, 4), (64 * KIB + 1, None), (MIB, 1.4)),
    "faces": exchange_targets((0, 3)),
    "burst": [against("plugin", "by-hand", under_mps(always(1))), *MESSAGE_PEERS],
    "computing": [overlap("plugin"), *MESSAGE_PEERS],
    "kernel-after": [Comparison("latency", plugin_value, under_mps(always(100))), *MESSAGE_PEERS],
    "buffered": [against("plugin", "by-hand"), *MESSAGE_PEERS],
    "queues": [growth(lambda calls, row: f"{calls:,} {row.case.split()[-1]}"), *MESSAGE_PEERS],
    "neighbor": exchange_targets((0, 1.25), needs_mps=False),
    "pool": exchange_targets((MIB, 3.5)),
    "put-get": [
        against("plugin", "floor", under_mps(by_size((0, 1.3), (MIB + 1, None), (64 * MIB, 1.1))))
    ],
    "allocated": [against("plugin", "cuMemcpy", by_size((0, None), (64 * MIB, 1.5)))],
    "fence": [against("plugin", "messages", under_mps(always(1))), against("plugin", "floor")],
    "host-windows": [against("plugin", "stock", always(1.05))],
    "mixed": [against("plugin", "apart"), speed_up(always(1))],
    "busy": [speed_up(always(1))],
    "whole-gpu": [against("plugin", "stock")],
    "fresh": [speed_up(always(1))],
    "arena": [against("plugin", "small allocation", always(1.05))],
    "outstanding": [growth(lambda calls, _: counted(calls, "call"))],
    "rotation": [Comparison("over 1 buffer", over_case(lambda _: counted(1, "buffer")))],
    "expandable": [
        against(column, PLAIN, under_mps(by_size((64 * MIB, 1.1)))) for column in PIECES
    ],
    "pool-calls": [against("plugin", PLAIN, under_mps(always(3)))],
    "pool-messages": [against("plugin", PLAIN, under_mps(always(2)))],
    "pool-window": [against("plugin", PLAIN, under_mps(always(3)))],
    "managed": [against("plugin", "by-hand", under_mps(always(3))), speed_up(always(1))],
    "short-lived": [against("plugin", "by-hand", under_mps(always(2))), speed_up(always(1))],
    "crossover-scratch": [against("scratch", "staged")],
    "crossover-nccl": [against("nccl", "staged")],
    "replay": [],
    "crossover-peer": [against("peer", "nccl")],
    "cluster-calls": [
        Comparison("plugin/better", ratio("plugin", "stock", "nccl"), always(1.05)),
        extra_time("plugin", "host", 30),
    ],
    "cluster-messages": [
        against("plugin", "pinned", only(is_halo_or_long, always(1.35))),
        against("plugin", "stock", always(1.05)),
    ],
    "cluster-host": [against("plugin", "stock", always(1.05))],
    "cluster-requests": [overlap("exposed")],
    "cluster-puts": [
        Comparison(
            "over a quarter as many",
            over_case(lambda row: f"{calls_in(row) // 4:,} Puts"),
            always(4.8),
        )
    ],
}


def against_release(column: str) -> Comparison:
    theirs = release_column(column)

    def percent_more(row: Row, table: Table) -> float | None:
        value, baseline = row.value(column), row.value(theirs)
        return 100 * (value - baseline) / abs(baseline) if value is not None and baseline else None

    def limit(row: Row, table: Table) -> float | None:
        baseline = row.value(theirs)
        if not baseline or table.first.unit != "us":
            return None
        return max(RELEASE_PERCENT, 100 * RELEASE_MICROSECONDS / abs(baseline))

    return Comparison(f"{column} over {RELEASE}", percent_more, limit, unit="%")


def job_spread(row: Row, table: Table) -> float | None:
    spreads = [row.spread(name) for name in row.cells if release_column(name) in row.cells]
    spreads += [row.spread(name) for name in row.cells if name.startswith(RELEASE)]
    return max((100 * spread for spread in spreads if spread is not None), default=None)


def release_comparisons(table: Table) -> dict[str, Comparison]:
    """By each column that the release ran too."""
    columns = table.contenders()
    return {name: against_release(name) for name in columns if release_column(name) in columns}


def comparisons_of(table: Table) -> list[Comparison]:
    own, release = COMPARISONS.get(table.first.suite, []), release_comparisons(table).values()
    return [*own, *release, Comparison("job spread", job_spread, unit="%")] if release else own
