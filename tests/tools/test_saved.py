"""`report`: folders of records and saved reports, whole or not."""

import json
import struct
from pathlib import Path

from harness import ToolTest, mpirun, workload


class Records(ToolTest):
    def setUp(self):
        """Starts the job as a batch script does."""
        super().setUp()
        self.use_gpu()
        job = " ".join(mpirun() + workload("routes"))
        self.start("sh", "-c", f'eval "$(ompi-nccl env --report-dir r --trace-dir r)" && {job}')
        (self.second_rank,) = self.folder.glob("r/*-rank1-*.report")

    def test_folder_and_saved_report_print_alike(self):
        text = self.tool("report", "r").stdout
        self.assertRegex(text, r"MPI_Allreduce +shared +2 +20 ")
        self.tool("report", "r", "-o", "saved.json", "--trace", "trace.json")
        self.assertEqual(self.tool("report", "saved.json").stdout, text)
        again = self.tool("report", "--report=json", "saved.json").stdout
        self.assertEqual(json.loads(again), self.load("saved.json"))
        self.assertEqual(sum(e["ph"] == "X" for e in self.load("trace.json")["traceEvents"]), 30)

    def test_run_keeps_records_and_ignores_older_ones(self):
        self.tool("run", "--report-dir", "r", "-o", "new.json", *mpirun(3), *workload("routes"))
        self.assertEqual([job["size"] for job in self.load("new.json")["jobs"]], [3])
        self.tool("report", "r", "-o", "all.json")
        self.assertEqual([job["size"] for job in self.load("all.json")["jobs"]], [2, 3])

    def test_waits_add_up_by_site(self):
        self.assertNotIn("Waited", self.tool("report", "r").stdout)
        # A file's last record is the last call site's. It ends in the wait and two more fields.
        for rank, nanoseconds in enumerate((2_000_000, 5_000_000)):
            (path,) = self.folder.glob(f"r/*-rank{rank}-*.report")
            path.write_bytes(path.read_bytes()[:-24] + struct.pack("=3Q", nanoseconds, 0, 0))
        self.tool("report", "r", "-o", "saved.json")
        report = self.load("saved.json")
        waits = dict(collective="MPI_Bcast", waited_seconds=0.007, max_waited_seconds=0.005)
        self.only(report["collectives"], **waits)
        site = self.only(report["sites"], **waits)["site"]
        self.assertEqual(sum("waited_seconds" in row for row in report["sites"]), 1)
        text = self.tool("report", "saved.json").stdout
        self.assertIn(f"Waited for the default stream\n  {site}: 5.00 ms of ", text)

    def test_lost_and_damaged_files(self):
        whole = self.second_rank.read_bytes()
        self.second_rank.write_bytes(whole[:-5])
        self.assertIn("is damaged", self.tool("report", "r").stderr)
        self.second_rank.write_bytes(whole[:8] + b"\x09" + whole[9:])
        self.assertIn("format version 9", self.tool("report", "r", status=2).stderr)
        self.second_rank.write_bytes(b"")
        done = self.tool("report", "r")
        self.assertIn("it is left out", done.stderr)
        self.assertIn("No records from rank 1", done.stdout)


class EarlierReleases(ToolTest):
    """Records in format 1, that of 0.1.0 and 0.2.0, and what the tool of the time made of them."""

    saved = Path(__file__).with_name("format1")

    def test_records_open_whole(self):
        done = self.tool("report", str(self.saved), "-o", "report.json", "--trace", "trace.json")
        self.assertEqual(done.stderr, "")
        for name in "report.json", "trace.json":
            self.assertEqual(self.load(name), json.loads((self.saved / name).read_bytes()))

    def test_report_opens_whole(self):
        report = self.saved / "report.json"
        text = self.tool("report", str(report)).stdout
        # The sections have moved since, but every line of them is still there.
        lines = [line.split() for line in text.splitlines()]
        for line in (self.saved / "report.txt").read_text().splitlines():
            self.assertIn(line.split(), lines)
        self.assertRegex(text, "(?s)Slow routes.*user-defined op.*nothing to mend.*small message")
        again = self.tool("report", "--report=json", str(report)).stdout
        self.assertEqual(json.loads(again), json.loads(report.read_bytes()))


class BadInput(ToolTest):
    def test_each_is_refused_by_name(self):
        for text, words in (
            ('{"format": "ompi-nccl-report", "version": 2}', "format version 2"),
            ('{"format": "ompi-nccl-report", "version": 1, "sites": [1]}', "is damaged"),
            ("[]", "not a report"),
            ("{", "not JSON"),
            ("[" * 200_000, "nested too deeply"),
        ):
            self.write("input", text)
            self.assertIn(words, self.tool("report", "input", status=2).stderr)
        self.assertIn("No such file", self.tool("report", "absent", status=2).stderr)
        self.assertIn("holds no report records", self.tool("report", ".", status=2).stderr)
