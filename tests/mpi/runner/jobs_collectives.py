"""Jobs that check what collectives compute, and that they complete."""

from __future__ import annotations

from typing import Any

from .job import (
    ACROSS_HOSTS,
    APART,
    ASAN,
    BOTH_ROUTES,
    BY_MESSAGES,
    GRAPHS,
    PAIRS,
    PEER,
    ROUND_ROBIN,
    SHARED,
    TWO_DEVICES,
    UNEVEN,
    Job,
    Layout,
    devices,
    enlarged,
    host_ids,
    namespaces,
    nccl,
    on,
    one_gpu,
)

WINDOWS = nccl(scratch_size="48k")
CHUNKED = enlarged(1100, 15)  # staged reductions are cut into chunks of 1 MiB
SMALL = nccl(nccl_min_bytes="1G")  # so that every call counts as that
SIXTEEN = Layout("ids2x8", [rank // 8 for rank in range(16)], [0] * 16)


def drawn(name: str, layout: Layout, seed: int, more: str = "", **options: Any) -> Job:
    return Job(
        f"property-{name}{layout.name}",
        f"property --seed={seed} --cases=150 {more}",
        layout,
        real_arguments="" if "--cases" in more else "--cases=300",
        **options,
    )


SMOKE = [
    *on((one_gpu(1),), "smoke", "smoke --route=any", route="any", driver="sim"),
    *on((one_gpu(2),), "smoke", "smoke --point-to-point", quick=True),
    Job(
        "smoke-defaults-reach-nccl",
        "smoke --route=nccl",
        host_ids(0, 1),
        thresholds=True,
        env={"NCCL_DEBUG": "INFO", "NCCL_DEBUG_SUBSYS": "COLL"},
        prints=["NCCL INFO AllReduce: .*count 1048576 ", "NCCL INFO Broadcast: "],
        quick=True,
    ),
]

PROPERTY = [
    drawn("", SHARED, 1, "--cases=400", quick=True, sanitizers=ASAN),
    drawn("", one_gpu(2), 2),
    drawn("", one_gpu(7), 3),
    drawn("", APART, 4, quick=True),
    drawn("", PAIRS, 5, quick=True, sanitizers=ASAN),
    drawn("", ROUND_ROBIN, 6),
    drawn("", UNEVEN, 7),
    drawn("", TWO_DEVICES, 8),
    drawn("", devices(0, 1, 2, 3), 9),
    drawn("messages-", UNEVEN, 25, "--cases=100", **BY_MESSAGES),
    drawn("windows-", one_gpu(3), 10, mca=WINDOWS, sanitizers=ASAN),
    drawn("windows-", UNEVEN, 11, "--cases=100", mca=WINDOWS, sanitizers=ASAN),
    drawn("graphs-", SHARED, 24, GRAPHS, mca=WINDOWS, sanitizers=ASAN),
    drawn("shareable-", SHARED, 27, "--shareable", sanitizers=ASAN),
    drawn("shareable-", PAIRS, 28, "--shareable --cases=100"),
    drawn("forced-shared-", one_gpu(3), 14, mca=nccl(route="shared"), thresholds=True),
    drawn("forced-shared-", PAIRS, 15, mca=nccl(route="shared"), driver="sim"),
    drawn("forced-nccl-", one_gpu(3), 16, mca=nccl(route="nccl"), thresholds=True),
    drawn("forced-staged-", SHARED, 17, CHUNKED, mca=nccl(route="staged"), sanitizers=ASAN),
    drawn(
        "no-kernels-",
        one_gpu(3),
        23,
        "--cases=60 --bytes=20000 --gpu-percent=0",
        env={"ONC_SIM_FAIL": "cuModuleLoadData"},
        route="any",
        says=["kernels could not be loaded"],
        driver="sim",
    ),
    drawn("defaults-", SHARED, 18, "--gpu-percent=30", thresholds=True),
    drawn("defaults-", PAIRS, 19, "--cases=100 --bytes=1000000 --gpu-percent=5", thresholds=True),
    drawn("small-", APART, 26, f"--bytes=40000 {GRAPHS}", mca=SMALL, route="any", sanitizers=ASAN),
    drawn("", one_gpu(16), 20, "--cases=100", driver="real"),
    drawn("", SIXTEEN, 21, "--cases=40 --gpu-percent=40"),
]

OTHER_COMMUNICATORS = "collectives intercommunicator size-one neighbours"
ON_THE_WORLD = "collectives dense empty derived-types memory-kinds host-on-one-rank host-interlude"

NAMED = [
    *on((SHARED,), "reductions", "reductions", quick=True, sanitizers=ASAN),
    *on((APART, ROUND_ROBIN), "reductions", "reductions every-op stream-order same-bits"),
    *on((one_gpu(2),), "reductions-staged", "reductions stream-order", mca=nccl(route="staged")),
    *on((APART,), "reductions-small", "reductions recurring", thresholds=True),
    *on((PAIRS,), "requests-small", "requests", mca=SMALL, route="nccl"),
    *on((APART,), "requests-small", "requests", mca=SMALL, route="staged", sanitizers=ASAN),
    *on((SHARED,), "reductions-graphs", f"reductions stream-order same-bits {GRAPHS}"),
    *on((SHARED, APART, ROUND_ROBIN), "collectives", ON_THE_WORLD),
    *on((one_gpu(5),), "collectives-communicators", OTHER_COMMUNICATORS, sanitizers=ASAN),
    *on((SHARED, APART, PAIRS), "pitfalls", "pitfalls"),
    *on((APART,), "pitfalls-small", "pitfalls allgatherv-of-unlike-types", thresholds=True),
    *on((one_gpu(2),), "unagreed", "unagreed", thresholds=True),
    *on((one_gpu(3),), "handover", "handover"),
    Job(
        "trace-states",
        "smoke",
        one_gpu(2),
        mca=nccl(verbose=10),
        says=["Allreduce .*: engine -> wire up", "Allreduce .*: shared -> await kernel"],
    ),
    *on(BOTH_ROUTES, "requests", "requests", sanitizers=ASAN),
    *on((APART,), "requests", "requests"),
    *on((one_gpu(3),), "requests-staged", "requests", mca=nccl(route="staged"), sanitizers=ASAN),
    *on((SHARED, APART, ROUND_ROBIN), "progress", "progress --unprimed"),
    *on((APART,), "progress-messages", "progress --unprimed", **BY_MESSAGES),
    *on((one_gpu(3),), "progress-staged", "progress --unprimed", mca=nccl(route="staged")),
]

NEIGHBORS = "neighbors topologies among-others one-array same-buffer spare-room --unprimed"
# Blocks go as messages from 8 KiB, or from 512 KiB where ranks share a GPU without MPS.
LONG, LONGER = enlarged(8), enlarged(512)

NEIGHBORHOODS = [
    *on((SHARED,), "neighbors", NEIGHBORS, quick=True, sanitizers=ASAN),
    *on((one_gpu(2), one_gpu(6)), "neighbors", NEIGHBORS),
    *on((SHARED,), "neighbors-windows", f"{NEIGHBORS} {GRAPHS}", mca=WINDOWS, sanitizers=ASAN),
    *on((PAIRS,), "neighbors", f"{NEIGHBORS} {LONGER}", route="messages", sanitizers=ASAN),
    *on((devices(0, 1, 2),), "neighbors", f"{NEIGHBORS} {LONGER}", route="messages"),
    *on((APART,), "neighbors-staged", f"{NEIGHBORS} --count=300 --words=1000", route="staged"),
    *on((APART,), "neighbors-strict", "neighbors topologies", mca=nccl(strict=1), route="messages"),
    *on((one_gpu(5),), "between-groups", f"neighbors between-groups {LONGER}", ob1=True),
    *on(
        (APART,),
        "dense-by-messages",
        f"neighbors dense {LONG}",
        mca=nccl(library="libmissing.so"),
        says=["NCCL missing"],
        ob1=True,
        sanitizers=ASAN,
    ),
]

LARGE = [
    *on((one_gpu(2), host_ids(0, 1)), "large", "large", driver="real"),
    *on((one_gpu(2), host_ids(0, 1)), "large-shrunk", "large --stripe-kib=64", driver="sim"),
    *on(
        (namespaces(16, 4),),
        "scale",
        "scale",
        # In 5.0.7, coll/monitoring can crash when han's communicators are freed.
        mca={"pml_monitoring_enable": 1, "coll": "^han"},
        broken_in=6,  # pml/monitoring of 6.0.0rc2 crashes in MPI_Init
        ob1=True,
        **ACROSS_HOSTS,
    ),
    drawn("", namespaces(2, 2), 22, **ACROSS_HOSTS),
    *on(
        (namespaces(2, 2),),
        "neighbors",
        f"{NEIGHBORS} {LONGER}",
        route="messages",
        **ACROSS_HOSTS,
    ),
]


def bfloat16(name: str, layout: Layout, words: str, **options: Any) -> Job:
    return Job(f"bfloat16-{name}{layout.name}", f"bfloat16 {words}", layout, **options)


def bfloat16_in_order(name: str, layout: Layout, way: str, more: str, **options: Any) -> Job:
    says = [f"stream order by {way}; .* return at once"]
    words = f"stream-order {more}"
    return bfloat16(f"enqueue-{name}", layout, words, mca=nccl(verbose=1), says=says, **options)


BY_NODE: dict[str, Any] = {
    "mca": nccl(library="libmissing.so"),
    "says": ["NCCL missing"],
    "route": "staged",
}
ON_ITS_OWN = "property between-groups --host --stepwise --cases=60"

BFLOAT16 = [
    bfloat16("", SHARED, "property between-groups local --seed=1", quick=True, sanitizers=ASAN),
    bfloat16("", one_gpu(1), "property --seed=2 --cases=40", route="any"),
    bfloat16("peer-", one_gpu(6), "property --seed=3 --cases=60", mca=PEER),
    bfloat16("", APART, "property --seed=4"),
    bfloat16("windows-", UNEVEN, "property --seed=5 --count=30000", mca=WINDOWS, sanitizers=ASAN),
    bfloat16("staged-", one_gpu(3), "property long --seed=6", mca=nccl(route="staged")),
    bfloat16("host-", one_gpu(3), "property long-overlap --host --cases=20 --count=600000"),
    bfloat16("by-node-", PAIRS, "property long --seed=7 --long=2200000", **BY_NODE),
    bfloat16("defaults-", APART, "property --seed=8 --cases=60", thresholds=True, **BY_MESSAGES),
    bfloat16("busy-", one_gpu(3), "busy", alone=True),
    bfloat16("busy-by-node-", PAIRS, "busy", alone=True, **BY_NODE),
    bfloat16_in_order("", one_gpu(3), "our kernels", "--count=200000", mps=True),
    bfloat16_in_order("", APART, "NCCL", "--seed=2"),
    bfloat16_in_order("long-", APART, "NCCL", "--seed=3 --cases=2 --long=2200000"),
    bfloat16("refusals-", one_gpu(2), "refusals", says=["MPIX_BFLOAT16_SUM was given another"]),
    bfloat16(
        "unchecked-",
        one_gpu(2),
        "predefined-op",
        mca={"mpi_param_check": 0},
        says=["use MPIX_BFLOAT16_SUM"],
    ),
    bfloat16("no-plugin-", SHARED, ON_ITS_OWN, no_plugins=True, noisy=True),
    bfloat16(
        "one-without-plugin-",
        SHARED,
        ON_ITS_OWN,
        rank_env={2: {"OMPI_MCA_coll": "^nccl"}},
        noisy=True,
    ),
    bfloat16(
        "wrong-type-",
        one_gpu(1),
        "wrong-type",
        no_plugins=True,
        fails=True,
        says=["Use MPIX_BFLOAT16"],
    ),
]

JOBS = [*SMOKE, *PROPERTY, *NAMED, *NEIGHBORHOODS, *LARGE, *BFLOAT16]
