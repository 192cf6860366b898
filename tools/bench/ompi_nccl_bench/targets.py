"""How each suite compares its contenders, and the figures that the plug-ins aim for."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Callable, Optional

from .collectives import TRAFFIC
from .plan import UCC
from .results import Row, Table
from .sizes import KIB, MIB

Figure = Callable[[Row, Table], Optional[float]]
PEERS = ("stock", "by-hand", *UCC)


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


def plugin_value(row: Row, table: Table) -> float | None:
    return row.value("plugin")


def share_of_copy_bandwidth(row: Row, table: Table) -> float | None:
    copy = next((other for other in table.rows if other.collective == "device copy"), None)
    time, copy_time = row.value("plugin"), copy and copy.value("plugin")
    if not (copy and copy_time and time) or row.collective not in TRAFFIC or row.size < MIB:
        return None
    traffic = TRAFFIC[row.collective](table.first.ranks) * row.size
    return 100 * (traffic / time) / (2 * copy.size / copy_time)


def overlap_percent(row: Row, table: Table) -> float | None:
    exposed = ratio("exposed", "alone")(row, table)
    return None if exposed is None else 100 * max(0, 1 - exposed)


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
    "overlap": [Comparison("overlap", overlap_percent, by_size((256 * MIB, 90)), True, "%")],
    "vector": [against("plugin", "packed", always(2))],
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
    "host": [
        against("plugin", "no-accelerator", by_size((0, 2), (MIB, 1.05))),
        against("plugin", "stock", always(1)),
    ],
    "host-only": [
        Comparison(
            "plugin-stock",
            only(lambda row, _: row.size > 0, difference("plugin", "stock")),
            always(0.2),
        ),
        against("plugin", "stock", only(lambda row, _: row.size == 0, always(1.05))),
    ],
    "crossover-scratch": [against("scratch", "staged")],
    "crossover-nccl": [against("nccl", "staged")],
}
