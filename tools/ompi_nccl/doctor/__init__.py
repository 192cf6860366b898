"""`ompi-nccl doctor`: runs the helper program, and says what its facts mean."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from ..environment import mca_variable, plugins_on
from ..installation import Installation
from ..text import counted, ranks_text
from .facts import Rank, add_send_routes, parse_facts
from .finding import NOTE, PROBLEM, Finding
from .job import gpu_of, judge_self_test, placement, rank_map
from .machine import judge_machine, plugins
from .program import judge_command

SELF_TEST_SECONDS = 60


def gather(command: list[str], environment: dict[str, str]) -> tuple[list[Rank], list[Finding]]:
    with tempfile.TemporaryDirectory(prefix="ompi-nccl-doctor-") as traces:
        done = subprocess.run(
            command,
            env={**environment, mca_variable("coll_nccl_trace_dir"): traces},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            close_fds=False,  # a launcher may have left one open for MPI
            check=False,
        )
        ranks, other_lines = parse_facts(done.stdout.decode(errors="replace"))
        add_send_routes(ranks, Path(traces))
    for line in other_lines:
        print(line, file=sys.stderr)
    if done.returncode == 0:
        return ranks, []
    ending = f"signal {-done.returncode}" if done.returncode < 0 else f"status {done.returncode}"
    remedy = (
        "Read the messages above. If they are Open MPI's, check that 'mpirun -np 2' starts any "
        "MPI program here, and that Open MPI's libraries are on LD_LIBRARY_PATH if it has moved."
    )
    return ranks, [Finding(PROBLEM, "Self-test", f"{command[0]} ended with {ending}", remedy)]


def launcher_on_path(installation: Installation) -> list[Finding]:
    found = shutil.which("mpirun")
    if not found:
        folder = os.path.dirname(installation.ompi_info())
        return [Finding(NOTE, "mpirun", "there is none on PATH", f"Add {folder} to PATH.")]
    answer = subprocess.run([found, "--version"], capture_output=True, text=True, check=False)
    version = answer.stdout.partition("\n")[0]
    if version.endswith(" " + installation.ompi_version):
        return []
    return [
        Finding(
            PROBLEM,
            "mpirun",
            f"{found} is '{version}', not Open MPI {installation.ompi_version}",
            f"Put {os.path.dirname(installation.ompi_info())} first on PATH, or build ompi-nccl "
            "again with --with-ompi set to the Open MPI that you use.",
        )
    ]


def show(findings: list[Finding]) -> None:
    for finding in findings:
        print(*finding.lines(), sep="\n", flush=True)


def conclude(findings: list[Finding]) -> int:
    problems = sum(finding.level == PROBLEM for finding in findings)
    print(f"\n{counted(problems, 'problem')} found." if problems else "\nNo problems found.")
    return 1 if problems else 0


def examine_machine(installation: Installation, helper: str, environment: dict[str, str]) -> int:
    ranks, findings = gather([helper], environment)
    for rank in ranks:
        findings += judge_machine(rank, installation, several_gpus=False, sharing=False)
    findings += launcher_on_path(installation)
    show(findings)
    if any(rank.all("gpu") for rank in ranks):
        # An exclusive GPU takes one rank only, unless MPS serves it.
        alone = len(ranks[0].all("gpu")) == 1 and ranks[0].one("gpu")[-2:] == ["1", "0"]
        mpirun = os.path.join(os.path.dirname(installation.ompi_info()), "mpirun")
        options = ["--oversubscribe", "--bind-to", "none", "--allow-run-as-root"]
        options += ["--timeout", str(3 * SELF_TEST_SECONDS), "-np", "1" if alone else "2"]
        ranks, crash = gather([mpirun, *options, helper, "job"], environment)
        # Only a running job shows whether the user's parameters exclude a plug-in.
        in_job = plugins(ranks[0], installation) if ranks else []
        tested = [finding for finding in in_job if finding not in findings]
        tested += judge_self_test(ranks) + crash
        show(tested)
        findings += tested
    return conclude(findings)


def judge_hosts(ranks: list[Rank], installation: Installation) -> list[Finding]:
    """Each finding once, with the ranks that it is about unless that is all of them."""
    gpus = [gpu for gpu in map(gpu_of, ranks) if gpu]
    several, sharing = len(set(gpus)) > 1, len(set(gpus)) < len(gpus)
    ranks_by_finding: dict[Finding, list[int]] = {}
    for rank in ranks:
        for finding in judge_machine(rank, installation, several, sharing):
            ranks_by_finding.setdefault(finding, []).append(rank.number)
    findings = [
        finding._replace(text=f"{finding.text} ({ranks_text(numbers)})")
        if len(numbers) < len(ranks)
        else finding
        for finding, numbers in ranks_by_finding.items()
    ]
    versions = {rank.one("nccl")[0] for rank in ranks if rank.one("nccl")}
    if len(versions) > 1:
        remedy = "Load the same NCCL on every node."
        findings.append(Finding(PROBLEM, "NCCL", "the ranks have different versions", remedy))
    return findings


def examine_job(installation: Installation, helper: str, environment: dict[str, str]) -> int:
    ranks, crash = gather([helper, "job"], environment)
    if not ranks:  # only rank 0 is told anything
        show(crash)
        return 1 if crash else 0
    findings = [*judge_hosts(ranks, installation), *placement(ranks)]
    findings += judge_self_test(ranks) + crash
    show(findings)
    print("", *rank_map(ranks), sep="\n")
    return conclude(findings)


def examine_program(installation: Installation, command: list[str]) -> int:
    findings = judge_command(command, plugins_on(installation, {}))
    show(findings)
    return conclude(findings)


def examine(installation: Installation) -> int:
    helper = os.path.join(installation.libexecdir, "doctor")
    environment = {**os.environ, **plugins_on(installation, {})}
    environment.setdefault(mca_variable("coll_nccl_fail_after"), str(SELF_TEST_SECONDS))
    if "PMIX_RANK" in os.environ or "PMI_RANK" in os.environ:
        return examine_job(installation, helper, environment)
    return examine_machine(installation, helper, environment)
