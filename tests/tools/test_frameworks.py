"""A report and the doctor tell when a process used CUDA and gave MPI only host memory."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from harness import ToolTest, mpirun, solver

NOTICE = "used CUDA, but MPI never saw a device buffer"


class HostOnly(ToolTest):
    def setUp(self) -> None:
        super().setUp()
        self.use_mpi4py()
        self.use_gpu()

    def ranks_of(self, steps: str, status: int = 0, **parameters: object) -> tuple[Any, Any]:
        """Those that get the notice, and those that had device buffers."""
        command = [*mpirun(2, **parameters), *solver(*steps.split())]
        self.tool("run", "-o", "report.json", *command, status=status)
        (job,) = self.load("report.json")["jobs"]
        self.text = self.tool("report", "report.json").stdout
        self.assertEqual(NOTICE in self.text, "host_only_ranks" in job)
        return job.get("host_only_ranks"), job.get("device_ranks")

    def assert_names_the_page(self, text: str) -> None:
        (path,) = re.findall(r"/\S+/frameworks\.md", text)
        self.assertIn("PYLOPS_MPI_CUDA_AWARE", Path(path).read_text())

    def test_notice_leads_the_report(self) -> None:
        self.assertEqual(self.ranks_of("allocate reduce"), ([0, 1], None))
        self.assertRegex(self.text, rf"^.*\n\nNo device buffers\n.*: ranks 0-1 {NOTICE}")
        self.assert_names_the_page(self.text)

    def test_context_that_is_not_current(self) -> None:
        self.assertEqual(self.ranks_of("make_context send"), ([0, 1], None))

    def test_context_that_is_gone_by_the_end(self) -> None:
        self.assertEqual(self.ranks_of("allocate send release"), ([0, 1], None))

    def test_killed_job(self) -> None:
        self.assertEqual(self.ranks_of("allocate reduce die", status=137), ([0, 1], None))

    def test_rank_that_only_receives_is_served(self) -> None:
        self.assertEqual(self.ranks_of("allocate reduce switch_on send"), (None, [0, 1]))

    def test_only_the_ranks_concerned(self) -> None:
        self.assertEqual(self.ranks_of("allocate switch_on_rank_0 reduce send"), ([1], [0]))

    def test_program_without_cuda(self) -> None:
        self.assertEqual(self.ranks_of("reduce"), (None, None))

    def test_report_does_not_start_cuda(self) -> None:
        job = [*mpirun(), *solver("reduce", "say_if_cuda_is_started")]
        if "CUDA is started" in self.tool("run", *job).stdout:
            self.skipTest("CUDA is started here without a report too, as UCX does")
        self.assertNotIn("CUDA is started", self.tool("run", "--report", *job).stdout)

    def test_counting_gpus_is_not_using_them(self) -> None:
        self.assertEqual(self.ranks_of("count_gpus reduce"), (None, None))

    def test_doctor(self) -> None:
        output = self.tool("doctor", *mpirun(), *solver("allocate", "send"), status=1).stdout
        self.assertRegex(output, f"PROBLEM +Program .*ranks 0-1 {NOTICE}")
        self.assert_names_the_page(output)
        output = self.tool("doctor", *mpirun(), *solver("allocate", "switch_on", "send")).stdout
        self.assertRegex(output, "^ok +Program .*ranks 0-1 gave MPI device buffers\n\nNo problems")
        output = self.tool("doctor", "--", *mpirun(), *solver("send")).stdout
        self.assertRegex(output, "^note +Program .*no rank used CUDA")
        self.assertEqual(list(self.folder.iterdir()), [])


class BadCommand(ToolTest):
    def test_doctor_says_what_is_wrong(self) -> None:
        output = self.tool("doctor", "sh", "-c", "exit 3", status=1).stdout
        self.assertRegex(output, "(?s)no rank left records.*sh ended with status 3")
        self.assertIn("cannot run absent", self.tool("doctor", "absent", status=127).stderr)
        self.assertIn("the command is empty", self.tool("doctor", "", status=2).stderr)
