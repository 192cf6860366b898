"""What a job is: a program, where its ranks run, its settings and what it must print."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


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
    prints: Sequence[str] = ()  # patterns that standard output must match
    fails: bool = False  # mpirun must exit with an error
    route: str | None = None  # for TEST_ROUTE, where layout and settings do not tell
    thresholds: bool = False  # keep the default size thresholds, which stage small messages
    driver: str | None = None  # "sim" or "real", for a job that needs that one
    since: int = 4  # the first release of Open MPI that has what it tests
    broken_in: int | None = None  # a release in which a fault of its own stops the job
    ob1: bool = False  # it needs pml/ob1 of Open MPI 5 or later, and no UCX or UCC beside it
    beyond_ucx: bool = False  # UCX with CUDA fails it by itself; see docs/testing.md
    no_driver: bool = False  # leave the simulated driver off the library path
    no_plugins: bool = False  # run on Open MPI as it is, which shows that the test is fair
    recorder: bool = False  # load coll/recorder below the plug-in
    mpirun_options: Sequence[str] = ()
    real_arguments: str = ""  # added on a real GPU
    mps: bool = False  # its routes are those of a GPU under MPS, so it gets that on either driver
    alone: bool = False  # needs the card to itself: runs after the others, without MPS
    exits_in_kernel: bool = False  # which faults all clients of MPS, so it gets its own daemon
    leaves_no_files: bool = False  # in /dev/shm; such a job runs alone on either driver
    own_shm: bool = False  # gets a small /dev/shm of its own, which it may fill
    reopens_session: bool = False  # which sometimes fails in Open MPI, so it gets a second try
    on_request: bool = False  # runs only when a glob names it
    quick: bool = False  # part of --quick
    sanitizers: Sequence[str] = ()  # the --sanitizer modes that run it
    seconds: int = 120

    @property
    def needs(self) -> str | None:
        return "sim" if any(self.layout.devices) else self.driver

    def runs_on(self, release: int, below: str | None) -> bool:
        has_ob1 = release >= 5 and below in (None, "han")
        needs_ob1 = self.ob1 or self.route == "messages" or "--with-ft" in self.mpirun_options
        if self.beyond_ucx and below == "ucx-cuda":
            return False
        return self.since <= release != self.broken_in and (not needs_ob1 or has_ob1)

    @property
    def expected_route(self) -> str:
        """How device buffers should travel on MPI_COMM_WORLD."""
        forced = str(self.mca.get("coll_nccl_route", "auto")).lower()
        if self.route:
            return self.route
        if forced == "staged" or (forced == "shared" and self.layout.gpus > 1):
            return "staged"
        if forced == "peer":
            return "peer"
        if forced == "auto" and self.thresholds:
            return "any"
        return "nccl" if forced == "nccl" or self.layout.gpus > 1 else "shared"


def nccl(**parameters: object) -> dict[str, object]:
    """MCA parameters of the collectives plug-in, by their short names."""
    return {f"coll_nccl_{name}": value for name, value in parameters.items()}


def enlarged(kib: int, percent: int = 100) -> str:
    """Arguments that lengthen the blocks of that share of a program's trials."""
    return f"--enlarge={kib << 10} --enlarge-percent={percent}"


def on(layouts: Sequence[Layout], name: str, command: str, **options: Any) -> list[Job]:
    """One job for each layout."""
    return [Job(f"{name}-{layout.name}", command, layout, **options) for layout in layouts]


SHARED = one_gpu(4)
APART = host_ids(0, 1, 2)
PAIRS = host_ids(0, 0, 1, 1)
ROUND_ROBIN = host_ids(0, 1, 0, 1)
UNEVEN = host_ids(0, 1, 1, 2, 1)
TWO_DEVICES = devices(0, 1, 1, 0)
BOTH_ROUTES = (SHARED, PAIRS)
ASAN = ("address",)
GRAPHS = "--repeats=18"  # a launch becomes a graph after 16
PEER = nccl(route="peer")
# Unlike the shared route, this one never hands the launch to a late rank, which would map buffers.
FIXED_LAUNCHER = PEER
NO_HOOKS = {"accelerator_cuda_hooks": "false"}
NVLINK = {"ONC_SIM_NVLINK": 16}
# One rank is enough to make all agree by messages, as they do across nodes.
BY_MESSAGES: dict[str, Any] = {"rank_env": {1: {"OMPI_MCA_coll_nccl_vote_in_memory": 0}}}
# mpirun sometimes warns that a daemon started before it could set its process group.
ACROSS_HOSTS: dict[str, Any] = {"driver": "sim", "noisy": True}
