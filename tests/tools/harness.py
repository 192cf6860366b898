"""What the tests share: a private home and working directory, and ways to start things."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import tempfile
import unittest
from functools import lru_cache
from pathlib import Path
from typing import Any

TIMEOUT = 120
SUM_BYTES = 4096  # of each call in workload.c
SOLVER = Path(__file__).with_name("solver.py")


class Setup:
    programs: Path
    sim_lib: Path | None
    pythons: list[str]


def mpirun(ranks: int = 2, **parameters: object) -> list[str]:
    command = ["mpirun", "--timeout", str(TIMEOUT), "--oversubscribe", "--bind-to", "none"]
    for name, value in {"mpi_yield_when_idle": 1, **parameters}.items():
        command += ["--mca", name, str(value)]
    return [*command, "-np", str(ranks)]


def workload(*arguments: str) -> list[str]:
    return [str(Setup.programs / "workload"), *arguments]


def solver(*steps: str) -> list[str]:
    return [Setup.pythons[0], str(SOLVER), *steps]


def sites_in(output: str) -> dict[str, str]:
    """Where workload.c says that its calls are."""
    return {name: f"workload.c:{line}" for name, line in re.findall(r"site (\w+) (\d+)", output)}


@lru_cache(maxsize=None)
def is_open_mpi_5() -> bool:
    return "Open MPI 4." not in subprocess.check_output(["ompi-nccl", "--version"], text=True)


@lru_cache(maxsize=None)
def has_mpi4py() -> bool:
    probe = [Setup.pythons[0], "-c", "from mpi4py import __version__ as v; exit(v < '4')"]
    return subprocess.run(probe, capture_output=True, check=False).returncode == 0


@lru_cache(maxsize=None)
def open_mpi_libraries() -> str:
    listing = subprocess.check_output(["ompi_info", "--parsable", "--path", "libdir"], text=True)
    return listing.strip().split(":", 2)[2]


@lru_cache(maxsize=None)
def has_real_gpu() -> bool:
    return subprocess.getoutput("nvidia-smi -L").startswith("GPU")


class ToolTest(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = self.new_folder()
        self.home = self.new_folder()  # apart, since other software leaves caches there
        self.environment = {
            **{
                k: v
                for k, v in os.environ.items()
                if not k.startswith(("OMPI_MCA_", "PMIX_MCA_mca_"))
            },
            "HOME": str(self.home),
            "OMPI_ALLOW_RUN_AS_ROOT": "1",
            "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        }
        self.environment.setdefault("ASAN_OPTIONS", "detect_leaks=0")  # Open MPI leaks

    def new_folder(self) -> Path:
        folder = Path(tempfile.mkdtemp(prefix="ompi-nccl-test-")).resolve()
        self.addCleanup(shutil.rmtree, folder)
        return folder

    def prepend(self, variable: str, folder: object) -> None:
        path = [str(folder), self.environment.get(variable)]
        self.environment[variable] = ":".join(filter(None, path))

    def use_mpi4py(self) -> None:
        if not has_mpi4py():
            self.skipTest("needs mpi4py 4; give --python an interpreter that has it")
        self.prepend("LD_LIBRARY_PATH", open_mpi_libraries())

    def use_gpu(self) -> None:
        if Setup.sim_lib:
            self.prepend("LD_LIBRARY_PATH", Setup.sim_lib)
        elif not has_real_gpu():
            self.skipTest("no GPU")

    def use_simulator(self, **settings: object) -> None:
        if not Setup.sim_lib:
            self.skipTest("needs the simulated driver")
        self.use_gpu()
        self.environment.update({f"ONC_SIM_{k.upper()}": str(v) for k, v in settings.items()})

    def need_open_mpi_5(self) -> None:
        if not is_open_mpi_5():
            self.skipTest("needs Open MPI 5")

    def start(
        self, *command: str, status: int | None = 0, **variables: str
    ) -> subprocess.CompletedProcess[str]:
        """Runs a command to its end, and checks its exit status unless that is None."""
        done = subprocess.run(
            command,
            cwd=self.folder,
            env={**self.environment, **variables},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="backslashreplace",
            timeout=TIMEOUT + 30,
            check=False,
        )
        if status is not None:
            self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        self.assertNotIn("Traceback", done.stderr)
        return done

    def tool(
        self, *arguments: str, status: int | None = 0, **variables: str
    ) -> subprocess.CompletedProcess[str]:
        return self.start("ompi-nccl", *arguments, status=status, **variables)

    def write(self, name: str, text: str, mode: int = 0o644) -> Path:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(mode)
        return path

    def load(self, name: str) -> Any:
        return json.loads((self.folder / name).read_text(encoding="utf-8"))

    def only(self, rows: list[Any], **wanted: object) -> Any:
        """The one row that has these fields."""
        found = [row for row in rows if wanted.items() <= row.items()]
        self.assertEqual(len(found), 1, f"{wanted} in {rows}")
        return found[0]

    def assert_fields(self, row: Any, **wanted: object) -> None:
        self.assertEqual({name: row[name] for name in wanted}, wanted)
