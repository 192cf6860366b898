"""The command line."""

from __future__ import annotations

import argparse
import os
import shlex

from .environment import from_parameter_files, mca_variable, plugins_on
from .errors import UserError, warn
from .installation import Installation
from .process import become


def main(installation: Installation, arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="ompi-nccl", allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"ompi-nccl {installation.version}")
    commands = parser.add_subparsers(dest="name", required=True)
    for name in "run", "env":
        sub = commands.add_parser(name, allow_abbrev=False)
        sub.add_argument("--params", action="append", default=[])
        sub.add_argument("--strict", action="store_true")
        if name == "run":
            sub.add_argument("command", nargs=argparse.REMAINDER)
    try:
        if arguments[:1] == ["tune"]:
            become([os.path.join(installation.bindir, "ompi-nccl-bench"), *arguments], {})
        options = parser.parse_args(arguments)
        settings = from_parameter_files(options.params)
        if options.strict:
            settings[mca_variable("coll_nccl_strict")] = "1"
        variables = plugins_on(installation, settings)
        if options.name == "run":
            become(options.command[options.command[:1] == ["--"] :], variables)
        for name, value in variables.items():
            print(f"export {name}={shlex.quote(value)}")
    except UserError as error:
        warn(str(error))
        return error.status
    return 0
