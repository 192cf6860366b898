"""The files of --params: lines of `name = value`, as in Open MPI's own parameter files."""

from __future__ import annotations

import difflib
import os
import re
import unicodedata
from pathlib import Path

from .errors import UserError, warn
from .installation import list_parameters
from .text import printable

PREFIXES = ("coll_nccl_", "accelerator_cuda_", "osc_cuda_")
LATIN_1_NO_BREAK_SPACE = b"\xa0".decode(errors="surrogateescape")


def value_in(text: str) -> str:
    """Without quotes, or a comment after a plain word. A bare path or list may contain a #."""
    if quoted := re.fullmatch(r"""(["'])(.*?)\1\s*(#.*)?""", text):
        return quoted[2]
    word = re.fullmatch(r"([^\s/]+)\s+#.*", text)
    return word[1] if word else text


def read_parameter_file(path: str) -> dict[str, str]:
    try:
        # A path in a value may be in any encoding, and reaches the job with the same bytes.
        text = Path(path).read_text(encoding="utf-8-sig", errors="surrogateescape")
    except OSError as error:
        raise UserError(f"cannot read the parameter file {path}: {error.strerror}") from error
    if "\0" in text:
        raise UserError(f"{path} is not text in UTF-8, but perhaps UTF-16; save it as UTF-8")
    parameters = {}
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip() or line.lstrip().startswith(("#", "//")):
            continue
        setting = re.fullmatch(r"\s*([A-Za-z0-9_]+)\s*=\s*(.*?)\s*", line)
        if not setting:
            expected = "expected 'name = value' or a # comment, in UTF-8"
            raise UserError(f"{path}:{number}: {expected}, not '{printable(line)}'")
        value = value_in(setting[2])
        for end in value[:1] + value[-1:]:
            if unicodedata.category(end) == "Cf" or end == LATIN_1_NO_BREAK_SPACE:
                raise UserError(
                    f"{path}:{number}: '{printable(value)}' has an invisible character; delete it"
                )
        parameters[setting[1]] = os.fsdecode(value.encode(errors="surrogateescape"))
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
