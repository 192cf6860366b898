"""What shows while the job runs: log lines, NVTX ranges and MPI_T counters."""

import re
from collections import defaultdict

from harness import SUM_BYTES, Setup, ToolTest, mpirun, workload


class Live(ToolTest):
    def setUp(self):
        super().setUp()
        self.use_gpu()

    def test_log_has_a_begin_and_an_end_line(self):
        log = self.tool("run", *mpirun(coll_nccl_verbose=2), *workload("routes", "overlap")).stderr
        for rank in 0, 1:
            begun = re.findall(rf"^ompi-nccl: rank {rank}: begin #(\d+) (\w+)", log, re.MULTILINE)
            ended = re.findall(rf"^ompi-nccl: rank {rank}: end #(\d+) (\w+)", log, re.MULTILINE)
            self.assertEqual(len(begun), 19)
            self.assertCountEqual(begun, ended)
        self.assertIn('begin #1 MPI_Allreduce, 4096 bytes on "MPI_COMM_WORLD"', log)
        self.assertIn("end #11 MPI_Allreduce, route staged (user-defined op), ", log)
        self.assertNotIn("\x1b", log)
        quieter = self.tool("run", *mpirun(coll_nccl_verbose=1), *workload("routes")).stderr
        self.assertNotIn("begin #", quieter)

    def test_nvtx_ranges_only_when_asked(self):
        spy = {"NVTX_INJECTION64_PATH": str(Setup.programs / "nvtx_spy.so")}
        output = self.tool("run", *mpirun(coll_nccl_nvtx=1), *workload("overlap"), **spy).stdout
        self.assertEqual(output.count("nvtx domain ompi-nccl"), 2)
        started = re.findall(r"nvtx start (\d+) MPI_I?[aA]llreduce 4096", output)
        self.assertEqual(len(started), 8)
        self.assertCountEqual(started, re.findall(r"nvtx end (\d+)", output))
        self.assertNotIn("nvtx", self.tool("run", *mpirun(), *workload("overlap"), **spy).stdout)

    def test_counters_count_while_started(self):
        output = self.tool("run", *mpirun(), *workload("counters")).stdout
        counters = defaultdict(list)
        for name, value in re.findall(r"counter coll_nccl_(\w+) (\S+)", output):
            counters[name].append(float(value))
        allreduce, bcast = 0, 6
        for route, calls, kind in (
            ("shared", 10, allreduce),
            ("staged", 3, allreduce),
            ("pass", 2, bcast),
        ):
            self.assertEqual(counters[f"{route}_calls"], [calls])
            self.assertEqual(counters[f"{route}_bytes"], [calls * SUM_BYTES])
            self.assertGreater(counters[f"{route}_seconds"][0], 0)
            for measure in "calls", "bytes", "seconds":
                row = counters[f"{route}_{measure}_by_collective"]
                self.assertEqual([row[kind]], counters[f"{route}_{measure}"])
                self.assertEqual(sum(row), row[kind])
        self.assertEqual(counters["nccl_calls"], [0])
        self.assertEqual(counters["comms"], [0])
        self.assertGreater(counters["pinned_bytes"][0], 0)
