"""The command and environment of each contender's mpirun."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ompi_nccl.environment import COMPONENT_PATH, mca_variable

from .collectives import CALLS
from .model import RELEASE, Race, Setup
from .plan import FROM_PACK, element_count

PATH_VARIABLE = mca_variable(COMPONENT_PATH)
THRESHOLDS = ("OMPI_MCA_coll_nccl_nccl_min_bytes", "OMPI_MCA_coll_nccl_scratch_min_bytes")

# conda-forge's Open MPI leaves CUDA off, and one that was built without it refuses this.
CUDA_ON = {"OMPI_MCA_opal_cuda_support": "1"}
PACK_ON = {
    **CUDA_ON,
    "OMPI_MCA_osc": "sm",  # all that the worker's barrier needs; osc/ucx only prints errors
}
UCC_ON = {**PACK_ON, "OMPI_MCA_coll_ucc_enable": "1", "OMPI_MCA_coll_ucc_priority": "100"}
# Without "any", pml/ucx declines a node that has no InfiniBand card.
ANY_UCX = {"OMPI_MCA_pml_ucx_tls": "any", "OMPI_MCA_pml_ucx_devices": "any"}
UCX_ON = {**PACK_ON, "OMPI_MCA_pml": "ucx", **ANY_UCX}
UCX_ON_ONE_NODE = {
    **ANY_UCX,
    "OMPI_MCA_opal_common_ucx_tls": "any",
    "OMPI_MCA_opal_common_ucx_devices": "any",
    "UCX_NET_DEVICES": "lo",
}
# For --pml: what each needs on one node, unless the user has set it.
PMLS = {
    "ob1": {"OMPI_MCA_osc": "^ucx"},
    "ucx": UCX_ON_ONE_NODE,
    # mtl/ofi declines tcp unless asked for it, and windows may need osc/ucx.
    "cm": {**UCX_ON_ONE_NODE, "OMPI_MCA_opal_common_ofi_provider_include": "tcp"},
}
# Posed nodes reach each other by TCP on the loopback device, whatever else the machine has.
POSED = {
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_osc": "^ucx",
    "OMPI_MCA_btl_tcp_if_include": "lo",
    "NCCL_SOCKET_IFNAME": "lo",
    "NCCL_IB_DISABLE": "1",
    "UCX_TLS": "tcp,self,cuda_copy",  # for --pml ucx, which would see through the host names
}
# A job with a rank for each node puts them so, in Open MPI 4 and in later ones.
BY_NODE = ("OMPI_MCA_rmaps_base_mapping_policy", "PRTE_MCA_rmaps_default_mapping_policy")
# UCC ranks TL/CUDA and TL/NCCL above TL/UCP, which takes what they cannot do.
STACKS = {
    "plugin": {},
    RELEASE: {},
    "stock": {},
    "no-accelerator": {"OMPI_MCA_accelerator": "null"},
    "ucx": UCX_ON,
    "ucc-ucp": {**UCC_ON, "UCC_CL_BASIC_TLS": "ucp"},
    "ucc-cuda": {**UCC_ON, "UCC_CL_BASIC_TLS": "ucp,cuda"},
    "ucc-nccl": {**UCC_ON, "UCC_CL_BASIC_TLS": "ucp,nccl"},
}


def without_plugin_folders(environment: Mapping[str, str]) -> dict[str, str]:
    """Keeps the user's other components."""
    kept = {name: value for name, value in environment.items() if name != PATH_VARIABLE}
    folders = [
        folder
        for folder in environment.get(PATH_VARIABLE, "").split(":")
        if folder and not os.path.exists(os.path.join(folder, "mca_coll_nccl.so"))
    ]
    return {**kept, PATH_VARIABLE: ":".join(folders)} if folders else kept


def plugins_off(environment: Mapping[str, str]) -> dict[str, str]:
    """Undoes `ompi-nccl env`."""
    return {
        name: value
        for name, value in without_plugin_folders(environment).items()
        if not name.startswith("OMPI_MCA_coll_nccl_")
    }


def pack_variables(pack: Path, environment: Mapping[str, str]) -> dict[str, str]:
    def first(folder: Path, variable: str) -> str:
        return ":".join(filter(None, [str(folder), environment.get(variable)]))

    return {
        **dict.fromkeys(("OPAL_PREFIX", "PMIX_PREFIX", "PRTE_PREFIX"), str(pack)),
        "PATH": first(pack / "bin", "PATH"),
        "LD_LIBRARY_PATH": first(pack / "lib", "LD_LIBRARY_PATH"),
    }


def race_argument(race: Race, first_id: int) -> str:
    collective = {"collective": race.collective} if race.collective in CALLS else {}
    entries = (
        {"id": number, "count": element_count(entry, race.size), **collective, **entry.fields}
        for number, entry in enumerate(race.entries, first_id)
    )
    return "/".join(",".join(f"{key}={value}" for key, value in e.items()) for e in entries)


@dataclass(frozen=True)
class Launcher:
    ompi_nccl: str
    worker: str
    mpirun: str
    mpirun_options: tuple[str, ...]
    ucc_pack: Path | None
    budget_us: float
    nodes: int = 1
    release: Path | None = None  # the other installation's prefix
    pml: str = ""  # a key of PMLS
    built_with_cuda: bool = False  # this installation's Open MPI

    def own_mpi_variables(self, environment: Mapping[str, str]) -> dict[str, str]:
        needs = dict(CUDA_ON if self.built_with_cuda else {})
        if self.pml and self.nodes == 1:
            needs.update(PMLS[self.pml])
        unset = {name: value for name, value in needs.items() if name not in environment}
        return {**unset, "OMPI_MCA_pml": self.pml} if self.pml else unset

    def variables(self, setup: Setup, environment: Mapping[str, str]) -> dict[str, str]:
        crowded = setup.ranks > len(os.sched_getaffinity(0)) * self.nodes
        variables = {**STACKS[setup.stack], "OMPI_MCA_mpi_yield_when_idle": str(int(crowded))}
        if setup.route == "staged":
            # Unlike a forced route, this stages just as a threshold does.
            variables.update(dict.fromkeys(THRESHOLDS, "4G"))
            variables["OMPI_MCA_coll_nccl_peer_max_bytes"] = "0"
        elif setup.route:
            variables["OMPI_MCA_coll_nccl_route"] = setup.route
        if setup.posed:
            variables.update(POSED)
        elif setup.ranks == setup.nodes > 1:
            variables.update(dict.fromkeys(BY_NODE, "node"))
        if setup.threads:
            variables["OMPI_MPI_THREAD_LEVEL"] = "3"
        if setup.stack in FROM_PACK and self.ucc_pack:
            variables.update(pack_variables(self.ucc_pack, environment))
        else:
            variables.update(self.own_mpi_variables(environment))
        return variables

    def posing_options(self, setup: Setup) -> list[str]:
        slots = setup.ranks // setup.nodes
        hosts = ",".join(f"posed-node{node}:{slots}" for node in range(setup.nodes))
        agent = str(Path(self.worker).with_name("pose-as-node"))
        # Left attached: mpirun can miss the exit of an agent that detaches at once, and then hangs.
        return [
            *("--host", hosts, "--leave-session-attached"),
            *("--mca", "plm_rsh_agent", agent, "--mca", "plm_rsh_no_tree_spawn", "1"),
        ]

    def start(
        self, setup: Setup, arguments: list[str], environment: Mapping[str, str]
    ) -> tuple[list[str], dict[str, str]]:
        """The command line and the whole environment that run the worker."""
        command = [self.mpirun]
        if setup.stack == "plugin":
            command = [self.ompi_nccl, "run", self.mpirun]
        elif setup.stack == RELEASE and self.release:
            command = [str(self.release / "bin/ompi-nccl"), "run", self.mpirun]
            environment = without_plugin_folders(environment)
        else:
            environment = plugins_off(environment)
        if setup.stack in FROM_PACK and self.ucc_pack:
            command = [str(self.ucc_pack / "bin/mpirun")]
        if os.geteuid() == 0:
            command.append("--allow-run-as-root")
        variables = self.variables(setup, environment)
        # mpirun carries only its own variables to other nodes unasked.
        passed = [name for name in variables if name.startswith("UC")]
        # conda-forge's mpirun, once it has been moved, replaces this one unless told to pass it.
        if "LD_LIBRARY_PATH" in environment and setup.stack not in FROM_PACK:
            passed.append("LD_LIBRARY_PATH")
        exports = [word for name in passed for word in ("-x", name)]
        command += self.posing_options(setup) if setup.posed else []
        command += [*self.mpirun_options, *exports, "-np", str(setup.ranks), self.worker]
        return command + arguments, {**environment, **variables}

    def worker_arguments(self, setup: Setup, races: list[Race]) -> list[str]:
        # Only NCCL goes by this on posed nodes without the plug-ins, and every rank is to call it.
        ranks_per_gpu = 1 if setup.posed and setup.stack == "stock" else setup.ranks_per_gpu
        arguments = [setup.cuda, str(ranks_per_gpu), f"{self.budget_us:.0f}"]
        first_id = 0
        for race in races:
            arguments.append(race_argument(race, first_id))
            first_id += len(race.entries)
        return arguments
