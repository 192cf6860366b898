"""The commands. Those that every job does not need are imported late, to start jobs sooner."""

from __future__ import annotations

import argparse
import os
import shlex
import signal
import sys
from pathlib import Path

from .environment import from_parameter_files, mca_variable, plugins_on
from .errors import UserError, warn
from .installation import Installation
from .options import make_parser
from .process import become


def job_variables(installation: Installation, options: argparse.Namespace) -> dict[str, str]:
    settings = from_parameter_files(options.params)
    if options.strict:
        settings[mca_variable("coll_nccl_strict")] = "1"
    for kind, folder in ("report", options.report_dir), ("trace", options.trace_dir):
        if folder:
            os.makedirs(folder, exist_ok=True)
            settings[mca_variable(f"coll_nccl_{kind}_dir")] = os.path.abspath(folder)
    return plugins_on(installation, settings)


def report_format(options: argparse.Namespace) -> str | None:
    if options.report is None and options.output is None:
        return None
    return options.report or ("json" if (options.output or "").endswith(".json") else "text")


def run(installation: Installation, options: argparse.Namespace) -> int:
    command = options.command[1:] if options.command[:1] == ["--"] else options.command
    if not command or not command[0]:
        raise UserError("run needs a command, as in: ompi-nccl run mpirun -np 4 ./app")
    variables = job_variables(installation, options)
    if not report_format(options) and not options.trace:
        become(command, variables)
    from .results import Wanted, run_and_collect

    wanted = Wanted(report_format(options), options.output, options.trace)
    return run_and_collect(command, variables, wanted)


def env(installation: Installation, options: argparse.Namespace) -> int:
    for name, value in job_variables(installation, options).items():
        sys.stdout.buffer.write(os.fsencode(f"export {name}={shlex.quote(value)}\n"))
    return 0


def report(_: Installation, options: argparse.Namespace) -> int:
    from .results import Wanted, show_saved

    format_name = report_format(options) or (None if options.trace else "text")
    show_saved(Path(options.path), Wanted(format_name, options.output, options.trace))
    return 0


def doctor(installation: Installation, _: argparse.Namespace) -> int:
    from .doctor import examine

    return examine(installation)


def main(installation: Installation, arguments: list[str]) -> int:
    try:
        if arguments[:1] == ["tune"]:
            become([os.path.join(installation.bindir, "ompi-nccl-bench"), *arguments], {})
        version = f"ompi-nccl {installation.version} for Open MPI {installation.ompi_version}"
        options = make_parser(version).parse_args(arguments)
        commands = {"run": run, "env": env, "report": report, "doctor": doctor}
        return commands[options.name](installation, options)
    except UserError as error:
        warn(str(error))
        return error.status
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    except OSError as error:
        warn(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        return 2
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
