"""Where this install is, and what the Open MPI behind it is set to."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from typing import NamedTuple

from .errors import UserError


class Installation(NamedTuple):
    version: str
    bindir: str
    plugindir: str
    libexecdir: str
    ompi_version: str
    configured_ompi_info: str

    @property
    def has_accelerator(self) -> bool:
        """Whether it was built for Open MPI 5: 4.1 has no such framework."""
        return not self.ompi_version.startswith("4.")

    def ompi_info(self) -> str:
        return open_mpi_program("ompi_info", self.configured_ompi_info)


def open_mpi_program(name: str, configured: str) -> str:
    """That program of the Open MPI that we were built for, also after Open MPI has moved."""
    candidates = [configured, name]
    if os.environ.get("OPAL_PREFIX"):
        candidates.insert(0, os.path.join(os.environ["OPAL_PREFIX"], "bin", name))
    for candidate in candidates:
        if found := shutil.which(candidate):
            return found
    raise UserError(
        f"Open MPI is no longer at {configured} and no {name} is on PATH; "
        "load Open MPI's module, or set OPAL_PREFIX to where it is now"
    )


def list_parameters(
    ompi_info: str, selection: list[str], variables: dict[str, str]
) -> tuple[dict[str, dict[str, str]], str]:
    """Each parameter's facts, such as its value and source; and what ompi_info complained of."""
    listing = subprocess.run(
        [ompi_info, "--parsable", *selection, "--level", "9"],
        env={**os.environ, **variables},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=False,
    )
    facts: dict[str, dict[str, str]] = {}
    pattern = r"^mca:[^:]+:[^:]+:param:([^:]+):([^:]+):(.*)"
    for name, fact, text in re.findall(pattern, os.fsdecode(listing.stdout), re.MULTILINE):
        facts.setdefault(name, {})[fact] = text.strip('"')
    return facts, os.fsdecode(listing.stderr).strip()


def chosen_base_parameters(ompi_info: str) -> dict[str, str]:
    """The mca_base_* parameters that the environment or a parameter file has set."""
    # Opening the components would take time, and none of them has a say in this.
    no_components = {"OMPI_MCA_mca_base_component_disable_dlopen": "1"}
    facts, complaint = list_parameters(ompi_info, ["--param", "mca", "base"], no_components)
    if not facts:
        raise UserError(f"{ompi_info} does not work: {complaint}")
    return {name: fact["value"] for name, fact in facts.items() if fact["source"] != "default"}
