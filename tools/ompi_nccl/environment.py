"""The environment that switches the plug-ins on.

All of it is MCA variables, which mpirun and srun carry to the other nodes by themselves.
"""

from __future__ import annotations

import os

from .errors import UserError
from .installation import Installation, chosen_base_parameters

COMPONENT_PATH = "mca_base_component_path"
LOAD_ERRORS = "mca_base_component_show_load_errors"

# Open MPI replaces these words itself, so they are right on every node and after a move.
DEFAULT_COMPONENT_PATH = "SYSTEM_DEFAULT:USER_DEFAULT"

# These link the CUDA driver, and would complain on every rank of a node that has none.
STOCK_CUDA_COMPONENTS = "btl/smcuda,rcache/gpusm,rcache/rgpusm"


def mca_variable(parameter: str) -> str:
    return "OMPI_MCA_" + parameter


def from_parameter_files(files: list[tuple[str, dict[str, str]]]) -> dict[str, str]:
    """A later file wins over an earlier one, and the environment over all, as in Open MPI."""
    return {
        mca_variable(name): value
        for _, parameters in files
        for name, value in parameters.items()
        if mca_variable(name) not in os.environ
    }


def plugins_on(installation: Installation, settings: dict[str, str]) -> dict[str, str]:
    """`settings` and the variables that put the plug-ins ahead of the user's components."""
    plugindir = installation.plugindir
    if not os.path.isdir(plugindir):
        raise UserError(f"the plug-ins are not in {plugindir}; run 'make install' again")
    if ":" in plugindir:
        raise UserError(f"Open MPI cannot search {plugindir}; move it to a path without a colon")

    chosen = {
        mca_variable(name): value
        for name, value in chosen_base_parameters(installation.ompi_info()).items()
    }
    chosen.update(settings)
    folders = (chosen.get(mca_variable(COMPONENT_PATH)) or DEFAULT_COMPONENT_PATH).split(":")
    others = [folder for folder in folders if folder != plugindir]
    variables = {**settings, mca_variable(COMPONENT_PATH): ":".join([plugindir, *others])}

    if installation.has_accelerator:
        # Unless PMIx has a path of its own, Open MPI 5 hands it ours, and it warns of a
        # "bad prefix" for each file there. An empty list adds nothing to its usual folders.
        pmix_path = "PMIX_MCA_" + COMPONENT_PATH
        variables[pmix_path] = os.environ.get(pmix_path) or ":"
        variables[mca_variable(LOAD_ERRORS)] = chosen.get(
            mca_variable(LOAD_ERRORS), "^" + STOCK_CUDA_COMPONENTS
        )
    return variables
