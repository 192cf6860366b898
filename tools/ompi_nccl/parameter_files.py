"""The files of --params: lines of `name = value`, as in Open MPI's own parameter files."""

from __future__ import annotations

import codecs
import difflib
import os
import re
from pathlib import Path

from .errors import UserError, warn
from .installation import list_parameters

PREFIXES = ("coll_nccl_", "accelerator_cuda_", "osc_cuda_")


def value_in(text: str) -> str:
    """Without quotes, or a comment after a plain word. A bare path or list may contain a #."""
    if quoted := re.fullmatch(r"""(["'])(.*?)\1\s*(#.*)?""", text):
        return quoted[2]
    word = re.fullmatch(r"([^\s/]+)\s+#.*", text)
    return word[1] if word else text


def read_parameter_file(path: str) -> dict[str, str]:
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise UserError(f"cannot read the parameter file {path}: {error.strerror}") from error
    if content.startswith(codecs.BOM_UTF8):
        content = content[len(codecs.BOM_UTF8) :]
    parameters = {}
    for number, line in enumerate(os.fsdecode(content).splitlines(), 1):
        if setting := re.fullmatch(r"\s*(\w+)\s*=\s*([^\0]*?)\s*", line, re.ASCII):
            parameters[setting[1]] = value_in(setting[2])
        elif line.strip() and not line.lstrip().startswith(("#", "//")):
            raise UserError(f"{path}:{number}: expected 'name = value' or a # comment, in UTF-8")
    return parameters


def warn_of_unknown(
    files: list[tuple[str, dict[str, str]]], ompi_info: str, on: dict[str, str]
) -> None:
    """Open MPI ignores them in silence. `on` has the variables that load the plug-ins."""
    ours = [(path, name) for path, names in files for name in names if name.startswith(PREFIXES)]
    if not ours:
        return
    known, _ = list_parameters(ompi_info, ["--internal", "--param", "all", "all"], on)
    for path, name in ours:
        if name not in known:
            similar = difflib.get_close_matches(name, known, 1, 0.85)
            advice = f"did you mean {similar[0]}?" if similar else "see docs/parameters.md"
            warn(f"{path}: this installation has no parameter {name}; {advice}")
