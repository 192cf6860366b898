"""A private MPS daemon, under which processes use the GPU at once instead of in turns."""

from __future__ import annotations

import contextlib
import os
import subprocess
import tempfile
from collections.abc import Iterator

CONTROL = "nvidia-cuda-mps-control"
FOLDERS = ("CUDA_MPS_PIPE_DIRECTORY", "CUDA_MPS_LOG_DIRECTORY")


@contextlib.contextmanager
def private_mps() -> Iterator[None]:
    """Jobs started inside are its clients."""
    outside = dict(os.environ)
    with tempfile.TemporaryDirectory(prefix="onc-mps-") as folder:
        os.environ.update(dict.fromkeys(FOLDERS, folder))
        subprocess.run([CONTROL, "-d"], check=True)
        try:
            yield
        finally:
            subprocess.run([CONTROL], input=b"quit -t 10\n", check=False, timeout=60)
            os.environ.clear()
            os.environ.update(outside)
