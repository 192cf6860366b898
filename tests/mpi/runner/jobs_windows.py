"""Jobs on one-sided communication."""

from __future__ import annotations

from typing import Any

from .job import NO_HOOKS, ACROSS_HOSTS, ASAN, Job, Layout, devices, namespaces, nccl, one_gpu

THREE = one_gpu(3)
TWO_HOSTS: dict[str, Any] = {"layout": namespaces(2, 2), **ACROSS_HOSTS}
COUNTING: dict[str, Any] = {
    # osc/monitoring would keep the plug-in out, and coll/monitoring can crash above han.
    "mca": {"pml_monitoring_enable": 1, "osc": "^monitoring,ucx", "coll": "^han"},
    "broken_in": 6,  # pml/monitoring of 6.0.0rc2 crashes in MPI_Init
    "ob1": True,
}


def cases(name: str, arguments: str, layout: Layout = THREE, **options: Any) -> Job:
    return Job(f"accelerator-windows-{name}", f"windows {arguments}", layout, since=5, **options)


def served(name: str, arguments: str, layout: Layout = THREE, **options: Any) -> Job:
    command = f"windows_served {arguments}"
    return Job(f"accelerator-windows-served-{name}", command, layout, since=5, **options)


def rounds(name: str, seed: int, count: int = 6, more: str = "--late", **options: Any) -> Job:
    return Job(
        f"accelerator-windows-random-{name}",
        f"windows_property --seed={seed} --rounds={count} {more}",
        options.pop("layout", THREE),
        real_arguments="--largest=30000",
        since=5,
        **options,
    )


def failing(name: str, seed: int, fault: str) -> Job:
    return rounds(name, seed, env={"ONC_SIM_FAIL": fault}, driver="sim")


JOBS: list[Job] = [
    cases("direct", "together unmaps order mixed-order host", quick=True, sanitizers=ASAN),
    # Without a network card, osc/ucx needs the target's help to lock it.
    cases("absent", "absent", ob1=True, sanitizers=ASAN),
    cases("beside", "beside", beyond_ucx=True),
    cases("counter", "counter --draws=500", one_gpu(4), real_arguments="--draws=10000"),
    cases("engine", "table allocated", sanitizers=ASAN),
    cases("allocated-hosts", "allocated", **TWO_HOSTS),
    cases("edges", "range epoch attach attached-atomics", sanitizers=ASAN),
    cases("threads", "contended threads", sanitizers=("address", "thread")),
    cases(
        "unmapped",
        "counter contended threads together attach order long --staged --draws=100",
        env={"ONC_SIM_FAIL": "cuIpcGetMemHandle"},
        driver="sim",
        sanitizers=ASAN,
    ),
    cases("hosts", "counter contended attach order --draws=100", **TWO_HOSTS),
    cases("attached-atomics", "attached-atomics", **TWO_HOSTS),
    served("pool", "many scratch chain types unflushed kernels counter", sanitizers=ASAN),
    served(
        "declined",
        "scratch --declined",
        env={"ONC_SIM_FAIL": "cuIpcOpenMemHandle"},
        driver="sim",
        sanitizers=ASAN,
    ),
    # On one node, osc/ucx gets the accumulates that are out of range, and hangs after the first.
    served("errors", "errors", ob1=True, sanitizers=ASAN),
    served("mps", "many chain types counter", mps=True),
    served("scratch", "scratch", mps=True, sanitizers=ASAN),
    served("origin-holds", "whole-gpu", one_gpu(2), alone=True, mps=True),
    served("target-holds", "whole-gpu --target-holds", one_gpu(2), alone=True),
    served("threads", "threads", sanitizers=("address", "thread")),
    served("failing", "download", driver="sim", noisy=True, sanitizers=ASAN),
    served("counted", "many local --count-messages", sanitizers=ASAN, **COUNTING),
    served("hosts", "chain types errors unflushed kernels counter", sanitizers=ASAN, **TWO_HOSTS),
    served("counted-hosts", "many --count-messages", **TWO_HOSTS, **COUNTING),
    cases(
        "strict",
        "strict",
        mca=nccl(strict=1),
        says_once=["strict mode forbids.\nReason: no kernel for this datatype or memory"],
    ),
    # The variable replaces the list of exclusions in which Debian has osc/ucx.
    cases("one-without", "host", rank_env={1: {"OMPI_MCA_osc": "^cuda,ucx"}}, ob1=True),
    rounds("late", 1, 12, sanitizers=ASAN),
    rounds("early", 2, more="", layout=one_gpu(4)),
    rounds("shareable", 3, more="--late --shareable"),
    rounds("mps", 10, more="--late --largest=30000", mps=True, sanitizers=ASAN),
    rounds("alone", 4, layout=one_gpu(1)),
    rounds("devices", 5, 12, layout=devices(0, 1, 1)),
    rounds("hosts", 6, 8, more="--late --apart --largest=400", **TWO_HOSTS),
    rounds("no-hooks", 7, mca=NO_HOOKS),
    failing("import-refused", 8, "cuIpcOpenMemHandle:rank=1"),
    failing("no-kernels", 9, "cuModuleLoadData"),
]
