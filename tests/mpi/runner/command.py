"""The command line and environment that start a job."""

from __future__ import annotations

import atexit
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from .job import Job

HOSTS_SCRIPT = Path(__file__).with_name("hosts.sh")
RACES = Path(__file__).with_name("races.supp")
OWN_SHM_SCRIPT = Path(__file__).with_name("own-shm.sh")

MPI_ENVIRONMENT = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    # Left to choose, ranks whose types differ pick different Allgatherv algorithms and hang.
    "OMPI_MCA_coll_tuned_use_dynamic_rules": "1",
    "OMPI_MCA_coll_tuned_allgatherv_algorithm": "ring",
    "NCCL_SOCKET_IFNAME": "lo",
    "NCCL_IB_DISABLE": "1",
}
OFI = {
    "OMPI_MCA_pml": "cm",
    "OMPI_MCA_mtl": "ofi",
    "OMPI_MCA_osc": "^ucx",
    # libfabric 2.6 gives a message to a receive that names its sender, although one from
    # MPI_ANY_SOURCE was posted earlier.
    "TEST_UNMIXED_SOURCES": "1",
    "TEST_NO_MATCHED_RECEIVES": "1",  # in messages_property: mtl/ofi does not unpack them
}
# For --below. Open MPI takes UCX without a fast network, and han on one node, only if told to.
BELOW = {
    "ucx": {
        "OMPI_MCA_pml": "ucx",
        "OMPI_MCA_pml_ucx_tls": "any",
        "OMPI_MCA_pml_ucx_devices": "any",
        "UCX_TLS": "self,posix",
    },
    # With UCX's own CUDA transports and osc/ucx, as on InfiniBand. It needs a real GPU.
    "ucx-cuda": {
        "OMPI_MCA_opal_cuda_support": "1",
        "OMPI_MCA_pml": "ucx",
        "OMPI_MCA_pml_ucx_tls": "any",
        "OMPI_MCA_pml_ucx_devices": "any",
        "OMPI_MCA_opal_common_ucx_tls": "any",
        "OMPI_MCA_opal_common_ucx_devices": "any",
        "OMPI_MCA_osc": "^rdma,sm",
        "UCX_NET_DEVICES": "lo",
    },
    # mtl/ofi takes the tcp provider only under ofi_rxm: the bare one opens no endpoint for it.
    "ofi-tcp": {
        **OFI,
        "OMPI_MCA_opal_common_ofi_provider_include": "tcp;ofi_rxm",
        "FI_PROVIDER": "tcp,ofi_rxm",
        "FI_TCP_IFACE": "lo",
    },
    "ofi-shm": {
        **OFI,
        "OMPI_MCA_opal_common_ofi_provider_include": "shm",
        "FI_PROVIDER": "shm",
        # It offers to take device memory even in a libfabric without CUDA, and then fails to.
        "OMPI_MCA_mtl_ofi_disable_hmem": "1",
    },
    "ucc": {
        "OMPI_MCA_coll_ucc_enable": "1",
        "OMPI_MCA_coll_ucc_priority": "70",
        "UCC_TLS": "self,ucp",
        "UCX_TLS": "self,posix",
    },
    "han": {"OMPI_MCA_coll_han_priority": "70"},
}
# mtl/ofi asks for a provider that reaches other nodes, even in a job on one. Preloaded, this takes
# FI_REMOTE_COMM out of its request. The symbol's version is the one that conda-forge's build links.
LOCAL_FABRIC = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>

struct hints { void *next; uint64_t caps; };

int fi_getinfo(uint32_t version, char *node, char *port, uint64_t flags, struct hints *hints,
               void *found)
{
    static _Thread_local int depth; /* the old version calls the newest, and so comes back here */
    __typeof__(fi_getinfo) *real =
        depth++ ? dlsym(RTLD_NEXT, "fi_getinfo") : dlvsym(RTLD_NEXT, "fi_getinfo", "FABRIC_1.3");
    if (hints)
        hints->caps &= ~(1ULL << 52);
    int result = real(version, node, port, flags, hints, found);
    depth--;
    return result;
}
"""
NO_THRESHOLDS = {"coll_nccl_nccl_min_bytes": 0, "coll_nccl_scratch_min_bytes": 0}

# Open MPI leaks at exit and is not instrumented, so only what our own code does is judged.
SANITIZER_ENVIRONMENT = {
    "address": {
        "ASAN_OPTIONS": "detect_leaks=0:protect_shadow_gap=0",
        "UBSAN_OPTIONS": "print_stacktrace=1:halt_on_error=1",
    },
    "thread": {
        "TSAN_OPTIONS": f"ignore_noninstrumented_modules=1:halt_on_error=1:suppressions='{RACES}'",
        "PMIX_MCA_gds": "hash",  # the other store needs an address that the sanitizer has taken
    },
}


@dataclass(frozen=True)
class Setup:
    """What the runner's options say about every job."""

    driver: str
    programs: Path
    sim_lib: Path | None
    sanitizer: str | None
    wrapper: str
    arguments: str
    patience: float
    below: str | None
    release: int  # of Open MPI


def assignments(settings: Mapping[str, object]) -> list[str]:
    return [f"{name}={value}" for name, value in settings.items()]


@cache
def local_fabric() -> str:
    folder = tempfile.mkdtemp(prefix="onc-")
    atexit.register(shutil.rmtree, folder)
    library = f"{folder}/local_fabric.so"
    command = ["cc", "-shared", "-fPIC", "-o", library, "-xc", "-", "-ldl"]
    subprocess.run(command, input=LOCAL_FABRIC, text=True, check=True)
    return library


def job_environment(job: Job, setup: Setup, library_path: str) -> dict[str, object]:
    settings: dict[str, object] = {**MPI_ENVIRONMENT, "TEST_ROUTE": job.expected_route}
    below = "ofi-tcp" if setup.below == "ofi-shm" and job.layout.hosts > 1 else setup.below
    if below:
        settings.update(BELOW[below])
        if job.layout.hosts > 1:
            settings["UCX_TLS"] = "self,tcp"
            settings["FI_TCP_IFACE"] = "eth0"  # as hosts.sh names it
    if below == "ofi-shm":
        settings["LD_PRELOAD"] = local_fabric()
    if setup.sim_lib and not job.no_driver:
        settings["LD_LIBRARY_PATH"] = f"{setup.sim_lib}:{library_path}".rstrip(":")
    if setup.sim_lib and job.mps:
        settings["ONC_SIM_MPS"] = 1
    if any(job.layout.devices):
        settings["ONC_SIM_DEVICES"] = max(job.layout.devices) + 1
    if setup.sanitizer:
        settings.update(SANITIZER_ENVIRONMENT[setup.sanitizer])
    if setup.release == 6 and ("thread" in job.sanitizers or "threads" in job.command.split()):
        # Its btl/sm can hang if several threads send while it sets up a fast box.
        settings["OMPI_MCA_btl_sm_fbox_max"] = 0
    parameters = {**({} if job.thresholds else NO_THRESHOLDS), **job.mca}
    if job.recorder:
        # Libtool keeps the component in .libs until it is installed.
        in_build = setup.programs / ".libs"
        folder = in_build if in_build.is_dir() else setup.programs
        parameters["mca_base_component_path"] = f"{folder}:SYSTEM_DEFAULT:USER_DEFAULT"
        settings["PMIX_MCA_mca_base_component_path"] = ":"  # or PMIx searches them too
    settings.update({f"OMPI_MCA_{name}": value for name, value in parameters.items()})
    return {**settings, **job.env}


def program_words(job: Job, setup: Setup) -> list[str]:
    real_arguments = job.real_arguments if setup.driver == "real" else ""
    program, *arguments = shlex.split(f"{job.command} {real_arguments} {setup.arguments}")
    return [*shlex.split(setup.wrapper), str(setup.programs / program), *arguments]


def rank_words(job: Job, setup: Setup) -> list[str]:
    program = program_words(job, setup)
    # conda-forge's mpirun, once it has been moved, replaces this variable unless told to pass it.
    count = ["-x", "LD_LIBRARY_PATH", "-np"] if setup.below else ["-np"]
    settings = [
        assignments({**job.layout.environment(rank), **job.rank_env.get(rank, {})})
        for rank in range(job.layout.ranks)
    ]
    if not any(settings):
        return [*count, str(job.layout.ranks), *program]
    return [word for own in settings for word in (":", *count, "1", "env", *own, *program)][1:]


def command_line(job: Job, setup: Setup, library_path: str) -> list[str]:
    words = ["env", *assignments(job_environment(job, setup, library_path))]
    if not job.no_plugins:
        words += ["ompi-nccl", "run"]
    if job.own_shm:
        words.append(str(OWN_SHM_SCRIPT))
    if job.layout.hosts > 1:
        per_host = job.layout.ranks // job.layout.hosts
        words += [str(HOSTS_SCRIPT), "start", str(job.layout.hosts), str(per_host)]
    words += ["mpirun", "--oversubscribe", "--bind-to", "none", *job.mpirun_options]
    return [*words, *rank_words(job, setup)]
