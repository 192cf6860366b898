"""Reports and traces name the line of Python that made a call."""

from __future__ import annotations

import re
import shutil
from pathlib import Path
from typing import Any

from harness import SOLVER, Setup, ToolTest, mpirun, sites_in, solver

AWKWARD = Path(__file__).with_name("awkward.py")
FRAMEWORK = """from mpi4py import MPI
def share(buffer):
    _broadcast(buffer)
def _broadcast(buffer):
    MPI.COMM_WORLD.Bcast([buffer, MPI.BYTE])
"""


def marked_lines(path: Path) -> dict[str, int]:
    found = (re.search(r"# site (\w+)$", line) for line in path.read_text().splitlines())
    return {match[1]: number for number, match in enumerate(found, 1) if match}


class Mpi4py(ToolTest):
    lines = marked_lines(SOLVER)

    def setUp(self) -> None:
        super().setUp()
        self.use_mpi4py()
        self.use_gpu()
        framework = self.write("site-packages/framework.py", FRAMEWORK)
        self.prepend("PYTHONPATH", framework.parent)

    def sites_of(self, *command: str) -> Any:
        self.tool("run", "-o", "report.json", "--trace", "trace.json", *mpirun(), *command)
        return self.load("report.json")["sites"]

    def test_each_call_is_at_its_line(self) -> None:
        sites = self.sites_of(*solver("allocate", "switch_on", "reduce", "send", "use_framework"))
        for name, call in ("reduce", "MPI_Allreduce"), ("send", "MPI_Send"):
            line = self.lines[name]
            row = self.only(sites, site=f"solver.py:{line}", collective=call)
            self.assert_fields(row, file=str(SOLVER), line=line, function=name)
            self.assertNotIn("via", row)
        text = self.tool("report", "report.json").stdout
        slices = [event["args"] for event in self.load("trace.json")["traceEvents"]]
        for name in "first", "second":
            place = dict(site=f"solver.py:{self.lines[name]}", via="framework.py:5")
            self.only(sites, **place, function="use_framework", calls=2)
            self.assertEqual(sum(place.items() <= each.items() for each in slices), 2)
            self.assertRegex(text, f"{place['site']} via framework.py:5 +MPI_Bcast ")

    def test_installed_program_is_placed_in_its_package(self) -> None:
        self.write("bin/launcher", "import framework\nframework.share(bytearray(8))\n")
        row = self.only(self.sites_of(Setup.pythons[0], "bin/launcher"), collective="MPI_Bcast")
        self.assert_fields(row, site="framework.py:5", function="_broadcast")
        self.assertNotIn("via", row)

    def test_file_names_stay_text(self) -> None:
        name = 'a "b",\n\\é€\U0001f600\udcff.py'
        self.write(name, "from mpi4py import MPI\nMPI.COMM_WORLD.Bcast(bytearray(8))\n")
        spelt = name.replace("\udcff", "\\xff")
        row = self.only(self.sites_of(Setup.pythons[0], name), site=f"{spelt}:2")
        self.assertEqual(row["file"], f"{self.folder}/{spelt}")
        events = self.load("trace.json")["traceEvents"]
        self.assertEqual({e["args"]["site"] for e in events if e["ph"] == "X"}, {f"{spelt}:2"})
        self.assertIn(spelt.replace("\n", "\\n"), self.tool("report", "report.json").stdout)


class Interpreters(ToolTest):
    """Each Python that was given to the runner."""

    def run_awkward(self, python: str, binding: Path) -> tuple[dict[int, Any], str]:
        """The sites by their bytes in each call, and the output."""
        command = [*mpirun(), python, str(AWKWARD), str(binding)]
        output = self.tool("run", "-o", "report.json", "--trace", "t.json", *command).stdout
        self.assertEqual(self.load("report.json")["jobs"][0]["unfinished_ranks"], [])
        calls = [e["args"] for e in self.load("t.json")["traceEvents"] if e["ph"] == "X"]
        sites: dict[int, Any] = {call["bytes"]: set() for call in calls}
        for call in calls:
            sites[call["bytes"]].add(call["site"])
        return sites, output

    def test_awkward_frames_and_threads(self) -> None:
        binding = self.folder / "binding.so"
        shutil.copy(Setup.programs / "binding.so", binding)
        self.start("strip", "--strip-debug", str(binding))
        lines = marked_lines(AWKWARD)
        names = ["unlocked", "locked", "constructor", "destructor", "generator", "thread", "atexit"]
        for python in Setup.pythons:
            with self.subTest(python):
                version = self.start(python, "-VV").stdout
                is_known = re.match(r"Python 3\.(9|1[0-5])\.(?!.*free-threading)", version)
                sites, _ = self.run_awkward(python, binding)
                (compiled,) = sites[20]
                self.assertRegex(compiled, r"^broadcast\+0x")
                expected = {size: {compiled} for size in (20, 21, 22)}
                for size, name in enumerate(names, 1):
                    expected[size] = {f"awkward.py:{lines[name]}" if is_known else compiled}
                self.assertEqual(sites, expected)

    def test_compiled_code_with_lines_keeps_them(self) -> None:
        sites, output = self.run_awkward(Setup.pythons[0], Setup.programs / "binding.so")
        line = sites_in(output)["compiled"].partition(":")[2]
        self.assertEqual(set().union(*sites.values()), {f"binding.c:{line}"})
