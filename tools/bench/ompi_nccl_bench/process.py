"""Child processes that cannot outlive or stall the benchmark."""

from __future__ import annotations

import os
import select
import signal
import subprocess
import time
from contextlib import suppress
from typing import Callable

from ompi_nccl.process import cannot_run

GRACE_SECONDS = 5


def stop(process: subprocess.Popen[bytes]) -> None:
    """Asks first, because mpirun then ends its ranks, which are in other process groups."""
    process.terminate()
    try:
        process.wait(GRACE_SECONDS)
    except subprocess.TimeoutExpired:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def follow(
    command: list[str], environment: dict[str, str], timeout: float, take: Callable[[str], bool]
) -> str:
    """Hands each line of output to `take`, and returns what went wrong, if anything.

    `take` says whether the line was progress. A command with none for `timeout` is stopped.
    """
    try:
        process = subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    except OSError as error:
        raise cannot_run(command, error) from error
    with process:
        assert process.stdout
        try:
            if not read_lines(process.stdout.fileno(), timeout, take):
                return f"no progress for {timeout:g} s (--timeout)"
            status = process.wait()
            return f"exit status {status}" if status else ""
        finally:
            stop(process)


def read_lines(descriptor: int, timeout: float, take: Callable[[str], bool]) -> bool:
    """False if time ran out before the end of the file."""
    pending = b""
    deadline = time.monotonic() + timeout
    while (left := deadline - time.monotonic()) > 0 and select.select([descriptor], [], [], left)[
        0
    ]:
        chunk = os.read(descriptor, 1 << 16)
        if not chunk:
            return True
        *lines, pending = (pending + chunk).split(b"\n")
        for line in lines:
            if take(line.decode(errors="replace")):
                deadline = time.monotonic() + timeout
    return False
