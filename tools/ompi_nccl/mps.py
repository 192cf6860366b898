"""A private MPS daemon, under which processes use the GPU at once instead of in time slices."""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from .errors import UserError

MPS_CONTROL = "nvidia-cuda-mps-control"
FOLDER_VARIABLES = ("CUDA_MPS_PIPE_DIRECTORY", "CUDA_MPS_LOG_DIRECTORY")


def start_daemon() -> None:
    log = Path(os.environ["CUDA_MPS_LOG_DIRECTORY"], "start.log")
    # The daemon inherits the output, so a pipe would never reach its end.
    with log.open("w") as output:
        status = subprocess.call(
            [MPS_CONTROL, "-d"], stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
    if status:
        reason = log.read_text(errors="replace").strip()
        raise UserError(f"{MPS_CONTROL} -d failed ({reason}); run without MPS (see --mps)")


def stop_daemon() -> None:
    with suppress(subprocess.TimeoutExpired):
        subprocess.run([MPS_CONTROL], input=b"quit -t 10\n", timeout=30, check=False)


def restart_private_mps() -> None:
    """A client that was killed during a kernel leaves the server unfit for the next one."""
    stop_daemon()
    start_daemon()


def restore_environment(saved: dict[str, str]) -> None:
    os.environ.clear()
    os.environ.update(saved)


@contextmanager
def private_mps() -> Iterator[None]:
    """Only processes that are started inside the block are the daemon's clients."""
    with ExitStack() as cleanup:
        folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="onc-mps-"))
        cleanup.callback(restore_environment, dict(os.environ))
        os.environ.update(dict.fromkeys(FOLDER_VARIABLES, folder))
        start_daemon()
        cleanup.callback(stop_daemon)
        yield
