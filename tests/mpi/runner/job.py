"""What a job is: a program, where its ranks run, its settings and what it must print."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Layout:
    """Each rank's NCCL host id and device. Ranks that have both in common share a GPU."""

    name: str
    host_ids: Sequence[int]
    devices: Sequence[int]
    hosts: int = 1  # more are made as network namespaces

    @property
    def ranks(self) -> int:
        return len(self.host_ids)

    @property
    def gpus(self) -> int:
        return len(set(zip(self.host_ids, self.devices))) * self.hosts

    def environment(self, rank: int) -> dict[str, str]:
        settings = {}
        if any(self.host_ids):
            settings["NCCL_HOSTID"] = f"test-host-{self.host_ids[rank]}"
        if any(self.devices):
            settings["TEST_DEVICE"] = str(self.devices[rank])
        return settings


def one_gpu(ranks: int) -> Layout:
    return Layout(f"shared{ranks}", [0] * ranks, [0] * ranks)


def host_ids(*ids: int) -> Layout:
    """One card that NCCL takes for several, reached over loopback sockets."""
    return Layout("ids" + "".join(map(str, ids)), ids, [0] * len(ids))


def devices(*ordinals: int) -> Layout:
    """Several devices, which only the simulated driver is asked for."""
    return Layout("devices" + "".join(map(str, ordinals)), [0] * len(ordinals), ordinals)


def namespaces(hosts: int, ranks_per_host: int) -> Layout:
    ranks = hosts * ranks_per_host
    return Layout(f"hosts{hosts}x{ranks_per_host}", [0] * ranks, [0] * ranks, hosts)


@dataclass(frozen=True)
class Job:
    name: str
    command: str  # a program and its arguments
    layout: Layout
    mca: Mapping[str, object] = field(default_factory=dict)
    env: Mapping[str, object] = field(default_factory=dict)
    rank_env: Mapping[int, Mapping[str, object]] = field(default_factory=dict)
    # Standard error must match each pattern in `says`, and each in `says_once` exactly once.
    # With neither it must be empty, unless the job is `noisy` or `fails`.
    says: Sequence[str] = ()
    says_once: Sequence[str] = ()
    noisy: bool = False
    fails: bool = False  # mpirun must exit with an error
    route: str | None = None  # for TEST_ROUTE, where layout and settings do not tell
    thresholds: bool = False  # keep the default size thresholds, which stage small messages
    driver: str | None = None  # "sim" or "real", for a job that needs that one
    real_arguments: str = ""  # added on a real GPU
    alone: bool = False  # runs after the others, with no MPS daemon
    leaves_no_files: bool = False  # in /dev/shm; for a job that runs alone
    quick: bool = False  # part of --quick
    sanitizers: Sequence[str] = ()  # the --sanitizer modes that run it
    seconds: int = 120

    @property
    def needs(self) -> str | None:
        return "sim" if any(self.layout.devices) else self.driver

    @property
    def expected_route(self) -> str:
        """How device buffers should travel on MPI_COMM_WORLD."""
        forced = str(self.mca.get("coll_nccl_route", "auto")).lower()
        if self.route:
            return self.route
        if forced == "staged" or (forced == "shared" and self.layout.gpus > 1):
            return "staged"
        if forced == "auto" and self.thresholds:
            return "any"
        return "nccl" if forced == "nccl" or self.layout.gpus > 1 else "shared"
