"""Runs one job and judges what it did."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
import signal
import subprocess
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

from .command import Setup, command_line
from .job import Job

SKIPPED = 77
STALE_SESSION = "A system call failed during shared memory initialization"
SHARED_MEMORY = Path("/dev/shm")
NEVER_SAID = r"^FAILED on rank|^simulator:|(ERROR|WARNING): \w+Sanitizer|runtime error:"
# UCX keeps freed buffers mapped, which makes us stage; its streams outlive a green context; and
# osc/ucx speaks of each access outside a dynamic window.
BESIDE_UCX_WITH_CUDA = (
    r"^ompi-nccl: .*CUDA IPC refused.\n.*ALREADY_MAPPED.*\n.*\n.*\n"
    r"|^.*ucp_disconnect_nb.* Input/output error\n"
    r"|^.*Dynamic window index not found.*\n"
)


@dataclass(frozen=True)
class Outcome:
    job: Job
    verdict: str  # "passed", "failed" or "skipped"
    reason: str = ""
    seconds: float = 0
    transcript: str = ""


def processes() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def end(process: subprocess.Popen[bytes]) -> None:
    """Asks the ranks where they are, then ends everything in the job's own session."""
    for number, seconds in ((signal.SIGUSR1, 1), (signal.SIGTERM, 5)):
        process.send_signal(number)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(seconds)
    for pid in processes():
        with contextlib.suppress(ProcessLookupError):
            if os.getsid(pid) == process.pid:
                os.kill(pid, signal.SIGKILL)
    process.wait()


def launch(words: list[str], seconds: float) -> tuple[int | None, str, str]:
    """Returns the exit status, which is None after a timeout, and both outputs."""
    with tempfile.TemporaryDirectory(prefix="onc-") as folder:
        out, err = Path(folder, "out"), Path(folder, "err")
        with out.open("wb") as stdout, err.open("wb") as stderr:
            process = subprocess.Popen(
                words,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                env={**os.environ, "TMPDIR": folder},
                start_new_session=True,
            )
        try:
            status = process.wait(seconds)
        except subprocess.TimeoutExpired:
            status = None
        finally:
            if process.poll() is None:
                end(process)
        return status, out.read_text(errors="replace"), err.read_text(errors="replace")


def abandoned_files(before: set[Path]) -> list[Path]:
    """New files in /dev/shm, leaving out those that some other program has mapped."""
    new = set(SHARED_MEMORY.iterdir()) - before
    for pid in processes():
        with contextlib.suppress(OSError):
            maps = Path(f"/proc/{pid}/maps").read_text(errors="replace")
            new = {path for path in new if str(path) not in maps}
    return sorted(path for path in new if path.exists())


def complaint(job: Job, status: int | None, stdout: str, stderr: str) -> str:
    if status is None:
        return "timed out"
    if found := re.search(f"({NEVER_SAID}).*", stderr, re.MULTILINE):
        return found.group()
    if (status != 0) != job.fails:
        return f"exit status {status}"
    for pattern in (*job.says, *job.says_once):
        times = len(re.findall(pattern, stderr, re.MULTILINE))
        if times == 0 or (times > 1 and pattern in job.says_once):
            return f"standard error matches '{pattern}' {times} times"
    for pattern in job.prints:
        if not re.search(pattern, stdout):
            return f"standard output does not match '{pattern}'"
    if stderr and not (job.says or job.says_once or job.noisy or job.fails):
        return "standard error should be empty"
    return ""


def attempt(job: Job, setup: Setup) -> Outcome:
    words = command_line(job, setup, os.environ.get("LD_LIBRARY_PATH", ""))
    files = set(SHARED_MEMORY.iterdir())
    start = time.monotonic()
    status, stdout, stderr = launch(words, job.seconds * setup.patience)
    seconds = time.monotonic() - start
    transcript = f"$ {shlex.join(words)}\n{stdout}{stderr}"
    if status == SKIPPED:
        reason = re.search("^skipped: (.*)", stdout, re.MULTILINE)
        return Outcome(job, "skipped", reason.group(1) if reason else "", seconds, transcript)
    if setup.below == "ucx-cuda":
        stderr = re.sub(BESIDE_UCX_WITH_CUDA, "", stderr, flags=re.MULTILINE)
    problem = complaint(job, status, stdout, stderr)
    if not problem and job.leaves_no_files and (left := abandoned_files(files)):
        problem = "left " + ", ".join(map(str, left))
    return Outcome(job, "failed" if problem else "passed", problem, seconds, transcript)


def execute(job: Job, setup: Setup) -> Outcome:
    first = attempt(job, setup)
    if (
        first.verdict != "failed"
        or not job.reopens_session
        or STALE_SESSION not in first.transcript
    ):
        return first
    second = attempt(job, setup)
    return replace(second, reason=second.reason or "at the second try, after Open MPI's own fault")
