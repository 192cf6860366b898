"""The command line's grammar and help."""

from __future__ import annotations

import argparse
from typing import NoReturn

EXAMPLES = """examples:
  ompi-nccl run mpirun -np 4 ./solver
  ompi-nccl run --report --trace solver.json mpirun -np 4 ./solver
  eval "$(ompi-nccl env)"
  mpirun -np 4 ompi-nccl doctor
  ompi-nccl doctor mpirun -np 4 python3 solver.py

'ompi-nccl COMMAND --help' lists a command's options."""


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        _, found, format_name = message.partition("ignored explicit argument ")
        if found and message.startswith("argument --report:"):
            message = f"{format_name} is not a report format; use --report=text or --report=json"
        self.exit(2, f"{self.prog}: {message}\nTry '{self.prog} --help'.\n")


def add_settings(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--params",
        metavar="FILE",
        action="append",
        default=[],
        help="set the MCA parameters in FILE, such as the one that 'tune' writes",
    )
    parser.add_argument(
        "--strict", action="store_true", help="make staging through the host an MPI error"
    )
    parser.add_argument(
        "--report-dir", metavar="DIR", help="keep each rank's totals in DIR, which all nodes share"
    )
    parser.add_argument("--trace-dir", metavar="DIR", help="keep each rank's calls in DIR")


def add_results(parser: argparse.ArgumentParser, stream: str) -> None:
    # Spelt out, because an optional value would swallow the command in `--report mpirun`.
    for name, format_name, explanation in (
        ("--report", "", f"print calls, bytes, time and route per call site on {stream}"),
        ("--report=text", "text", "the same, as text whatever the name of the output file"),
        ("--report=json", "json", "the same, as JSON"),
    ):
        parser.add_argument(
            name, dest="report", action="store_const", const=format_name, help=explanation
        )
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        help="write the report to FILE (- is standard output; *.json implies JSON)",
    )
    parser.add_argument("--trace", metavar="FILE", help="write a trace that Perfetto opens")


def make_parser(version: str) -> Parser:
    parser = Parser(
        prog="ompi-nccl",
        description="Run MPI programs with their collectives on the GPU, and see what they did.",
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=version)
    commands = parser.add_subparsers(dest="name", metavar="COMMAND", required=True)

    def add_command(name: str, summary: str) -> argparse.ArgumentParser:
        description = summary[0].upper() + summary[1:] + "."
        return commands.add_parser(name, help=summary, description=description, allow_abbrev=False)

    run = add_command("run", "run a command, such as mpirun, with the plug-ins on")
    add_settings(run)
    add_results(run, "standard error")
    run.add_argument("command", nargs=argparse.REMAINDER, help="the command and its arguments")
    add_settings(add_command("env", "print the settings of 'run' as shell commands"))
    report = add_command("report", "summarise a folder of records, or print a JSON report again")
    add_results(report, "standard output")
    report.add_argument("path", help="the folder of --report-dir or --trace-dir, or a JSON report")
    doctor = add_command("doctor", "check this machine, a job under mpirun, or a program")
    doctor.add_argument(
        "command",
        nargs=argparse.REMAINDER,
        help="run this command, and check that its program gives MPI device buffers",
    )
    add_command("tune", "measure size thresholds and write them to a parameter file")
    return parser
