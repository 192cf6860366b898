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
from .parameter_files import read_parameter_file, warn_of_unknown
from .process import become


def job_variables(installation: Installation, options: argparse.Namespace) -> dict[str, str]:
    files = [(path, read_parameter_file(path)) for path in options.params]
    settings = from_parameter_files(files)
    if options.strict:
        settings[mca_variable("coll_nccl_strict")] = "1"
    for kind, folder in ("report", options.report_dir), ("trace", options.trace_dir):
        if folder:
            os.makedirs(folder, exist_ok=True)
            settings[mca_variable(f"coll_nccl_{kind}_dir")] = os.path.abspath(folder)
    variables = plugins_on(installation, settings)
    warn_of_unknown(files, installation.ompi_info(), variables)
    return variables


def report_format(options: argparse.Namespace) -> str | None:
    if options.report is None and options.output is None:
        return None
    return options.report or ("json" if (options.output or "").endswith(".json") else "text")


def place_in_job() -> tuple[str, str, str]:
    """The launcher that started this process, its rank, and the number of ranks."""
    get = os.environ.get
    if "PMIX_RANK" in os.environ and "OMPI_COMM_WORLD_RANK" not in os.environ:
        return "srun", get("PMIX_RANK", "0"), get("SLURM_STEP_NUM_TASKS", "1")
    return "mpirun", get("OMPI_COMM_WORLD_RANK", "0"), get("OMPI_COMM_WORLD_SIZE", "1")


def command_in(options: argparse.Namespace) -> list[str]:
    words: list[str] = options.command
    return words[1:] if words[:1] == ["--"] else words


def run(installation: Installation, options: argparse.Namespace) -> int:
    command = command_in(options)
    if not command or not command[0]:
        raise UserError("run needs a command, as in: ompi-nccl run mpirun -np 4 ./app")
    variables = job_variables(installation, options)
    launcher, rank, ranks = place_in_job()
    if rank != "0" or not (report_format(options) or options.trace):
        become(command, variables)
    if ranks != "1":
        warn(
            f"{launcher} started this once for each rank, so only rank 0 is covered. "
            f"To cover all, write: ompi-nccl run [OPTION...] {launcher} ..."
        )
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


def doctor(installation: Installation, options: argparse.Namespace) -> int:
    from .doctor import examine, examine_program

    command = command_in(options)
    if command and not command[0]:
        raise UserError("the command is empty; try: ompi-nccl doctor mpirun -np 4 ./app")
    return examine_program(installation, command) if command else examine(installation)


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
