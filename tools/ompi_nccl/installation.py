"""Where this install is, and what the Open MPI behind it is set to."""

from __future__ import annotations

import os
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
        """The ompi_info of the Open MPI that we were built for, also after that has moved."""
        candidates = [self.configured_ompi_info, "ompi_info"]
        if os.environ.get("OPAL_PREFIX"):
            candidates.insert(0, os.path.join(os.environ["OPAL_PREFIX"], "bin", "ompi_info"))
        for candidate in candidates:
            if found := shutil.which(candidate):
                return found
        raise UserError(
            f"Open MPI is no longer at {self.configured_ompi_info} and no ompi_info is on PATH; "
            "load Open MPI's module, or set OPAL_PREFIX to where it is now"
        )


def chosen_base_parameters(ompi_info: str) -> dict[str, str]:
    """The mca_base_* parameters that the environment or a parameter file has set."""
    listing = subprocess.run(
        [ompi_info, "--parsable", "--param", "mca", "base", "--level", "9"],
        # Opening the components would take time, and none of them has a say in this.
        env={**os.environ, "OMPI_MCA_mca_base_component_disable_dlopen": "1"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=False,
    )
    facts: dict[str, dict[str, str]] = {}
    for line in os.fsdecode(listing.stdout).splitlines():
        if line.startswith("mca:mca:base:param:"):
            name, fact, text = line.split(":", 6)[4:]
            facts.setdefault(name, {})[fact] = text.strip('"')
    if not facts:
        raise UserError(f"{ompi_info} does not work: {os.fsdecode(listing.stderr).strip()}")
    return {name: fact["value"] for name, fact in facts.items() if fact["source"] != "default"}
