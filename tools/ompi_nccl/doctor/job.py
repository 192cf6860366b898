"""Judges a job: where its ranks are, and how its collectives and messages ran."""

from __future__ import annotations

from collections import defaultdict
from typing import Iterator

from ..text import ranks_text, size_text, table
from .facts import Rank
from .finding import NOTE, OK, PROBLEM, Finding


def gpu_of(rank: Rank) -> tuple[str, str] | None:
    """As the plug-in tells GPUs apart: NCCL_HOSTID stands in for the host."""
    host, host_id = rank.one("host")
    return (host_id or host, rank.one("uses")[1]) if rank.one("uses") else None


def rank_map(ranks: list[Rank]) -> list[str]:
    rows = []
    for rank in ranks:
        cores, nodes = rank.one("binding") or ["?", "?"]
        device, bus_id, gpu_nodes = rank.one("uses") or ["", "", "-"]
        gpu = f"{device} ({bus_id})" if device else "none"
        routes = dict.fromkeys(route for _, _, route, _ in rank.all("test"))
        rows.append(
            [str(rank.number), rank.host, cores, nodes, gpu, gpu_nodes, ", ".join(routes) or "-"]
        )
    headings = ["Rank", "Host", "Cores", "NUMA", "GPU", "GPU's NUMA", "Route"]
    return table(headings, rows, left=len(headings))


def numbers_in(ranges: str) -> set[int]:
    bounds = (part.split("-") for part in ranges.split(",") if part)
    return {number for pair in bounds for number in range(int(pair[0]), int(pair[-1]) + 1)}


def is_far_from_gpu(rank: Rank) -> bool:
    if not rank.one("binding") or not rank.one("uses"):
        return False
    own, near_gpu = numbers_in(rank.one("binding")[1]), numbers_in(rank.one("uses")[2])
    return bool(own and near_gpu and own.isdisjoint(near_gpu))


def kept_from_other_gpus(ranks: list[Rank]) -> list[int]:
    with_gpu = [rank for rank in ranks if rank.one("uses")]
    used = defaultdict(set)
    for rank in with_gpu:
        # CUDA writes bus ids in upper case, and the list of permitted GPUs in lower case.
        used[rank.host].add(rank.one("uses")[1].lower())
    return [
        rank.number
        for rank in with_gpu
        if (permitted := {bus_id for (bus_id,) in rank.all("may_open")})
        and not used[rank.host] <= permitted
    ]


def placement(ranks: list[Rank]) -> Iterator[Finding]:
    if confined := kept_from_other_gpus(ranks):
        yield Finding(
            PROBLEM,
            "Placement",
            f"a device cgroup keeps {ranks_text(confined)} from the other ranks' GPUs, so data "
            "between them goes through host memory",
            "Under Slurm, replace --gpus-per-task and --gpu-bind by --gpus-per-node and set "
            "accelerator_cuda_select_device=nearest, or add --gres-flags=allow-task-sharing.",
        )
    if far := [rank.number for rank in ranks if is_far_from_gpu(rank)]:
        yield Finding(
            NOTE,
            "Placement",
            f"the GPU of {ranks_text(far)} is on another NUMA node than the cores",
            "Set accelerator_cuda_select_device to give each rank its nearest GPU, or change "
            "mpirun's --map-by.",
        )
    without = [rank.number for rank in ranks if not gpu_of(rank)]
    if 0 < len(without) < len(ranks):
        yield Finding(
            PROBLEM,
            "Placement",
            f"no GPU for {ranks_text(without)}, so the others stage through the host",
            "Give every rank a GPU, or keep those without one out of the communicator.",
        )


def failures(ranks: list[Rank]) -> Iterator[Finding]:
    ranks_by_failure = defaultdict(list)
    for rank in ranks:
        texts = [f"{call} returned {error}" for call, error in rank.all("cuda_error")]
        texts += [f"{call}: {result}" for call, _, _, result in rank.all("test") if result != "ok"]
        texts += [f"a message {way}: {end}" for way, _, end in rank.all("message") if end != "ok"]
        for text in dict.fromkeys(texts):
            ranks_by_failure[text].append(rank.number)
    for text, numbers in ranks_by_failure.items():
        yield Finding(
            PROBLEM,
            "Self-test",
            f"{text} on {ranks_text(numbers)}",
            "Check with nvidia-smi that the GPU is healthy, has free memory and is not in "
            "exclusive mode. OMPI_MCA_coll_nccl_verbose=1 and NCCL_DEBUG=WARN show more.",
        )


def routes(rank: Rank) -> Iterator[Finding]:
    by_call = defaultdict(list)
    for call, size, route, _ in rank.all("test"):
        by_call[call].append((size_text(int(size)), route))
    for call, taken in by_call.items():
        text = f"{call}: " + ", ".join(f"{size} {route}" for size, route in taken)
        largest_route = taken[-1][1]
        if largest_route == "none":
            yield Finding(
                PROBLEM,
                "Route",
                f"{call} did not reach the plug-in",
                "Raise coll_nccl_priority above that of the other coll components.",
            )
        elif largest_route == "staged":
            yield Finding(
                PROBLEM,
                "Route",
                text,
                "Large messages should stay on the GPU. The plug-in says why they did not on "
                "standard error; set OMPI_MCA_coll_nccl_verbose=1 if it was silent.",
            )
        else:
            yield Finding(OK, "Route", text)


def message(rank: Rank, way: str, text: str) -> Finding:
    """The verdict on a message that arrived; `way` is also the name of its communicator."""
    if rank.one("mpi_ft_enable") == ["1"]:
        remedy = "Run without --with-ft ulfm to keep messages on the GPU."
        return Finding(NOTE, "Messages", f"{text}, left to Open MPI under ULFM", remedy)
    if rank.send_routes is None:
        return Finding(OK, "Messages", f"{text}, right")
    route = rank.send_routes.get(way)
    if not route:
        remedy = "See the limits in docs/messages.md."
        return Finding(NOTE, "Messages", f"{text}, left to Open MPI", remedy)
    if way == "within the node" and rank.one("accelerator_cuda_ipc") == ["0"]:
        remedy = "Unset accelerator_cuda_ipc to copy from one rank's buffer to the other's."
        return Finding(NOTE, "Messages", f"{text}, {route.name} as between nodes", remedy)
    if route.reason:
        return Finding(NOTE, "Messages", f"{text}, staged: {route.reason}", route.remedy or "")
    return Finding(OK, "Messages", f"{text}, {route.name}")


def messages(rank: Rank) -> Iterator[Finding]:
    if not rank.one("pml"):
        return
    pml = f"pml/{rank.one('pml')[0]}"
    if not rank.one("message"):
        yield Finding(
            NOTE,
            "Messages",
            f"{pml}: none was tried, since a rank with a GPU lacks our accelerator/cuda",
            "Without it, a device buffer can crash the PML.",
        )
    for way, size, _ in rank.all("message"):
        yield message(rank, way, f"{pml}: {size_text(int(size))} {way}")


def judge_self_test(ranks: list[Rank]) -> list[Finding]:
    tested = [rank for rank in ranks if rank.all("test") and gpu_of(rank)]
    if not tested:
        return []
    passed = Finding(OK, "Self-test", f"right results on {ranks_text([r.number for r in ranks])}")
    return list(failures(ranks)) or [passed, *routes(tested[0]), *messages(tested[0])]
