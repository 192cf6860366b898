"""ompi_info explains every parameter and counter, and the manual agrees with it."""

import re
from pathlib import Path

from harness import ToolTest, mpirun, workload

SOURCE = Path(__file__).resolve().parents[2]


class Parameters(ToolTest):
    def explained(self, framework, component, kind):
        query = ["--parsable", "--level", "9", "--param", framework, component]
        listing = self.tool("run", "ompi_info", *query).stdout
        names = set(re.findall(rf":{kind}:{framework}_{component}_(\w+):", listing))
        helps = set(re.findall(rf":{kind}:{framework}_{component}_(\w+):help:.{{15}}", listing))
        self.assertEqual(names, helps)
        return names

    def source(self, name):
        if not (SOURCE / name).exists():
            self.skipTest("needs the source tree")
        return SOURCE / name

    def test_every_collective_setting_is_a_parameter(self):
        struct = self.source("collectives/call/settings.h").read_text().partition("typedef struct")
        given = struct[2].partition("/* Derived from the parameters. */")[0]
        fields = re.findall(r"^    [\w ]+[ *](\w+);", given, re.MULTILINE)
        self.assertIn("priority", fields)
        self.assertEqual(self.explained("coll", "nccl", "param"), set(fields))

    def test_accelerator_parameters(self):
        self.need_open_mpi_5()
        self.assertLessEqual(
            {"verbose", "select_device"}, self.explained("accelerator", "cuda", "param")
        )

    def test_types(self):
        query = ["--parsable", "--level", "9", "--param", "coll", "nccl"]
        self.write(
            f"{self.home}/.openmpi/mca-params.conf",
            "coll_nccl_route = Staged\r\n"
            "coll_nccl_strict =\u00a0True\n"
            "coll_nccl_pinned_limit = 2G\n",
        )
        done = self.tool("run", "ompi_info", *query)
        self.assertEqual(done.stderr, "")
        for name, kind, value in (
            ("priority", "int", "95"),
            ("route", "int", "staged"),
            ("strict", "bool", "true"),
            ("pinned_limit", "size_t", 2 << 30),
        ):
            self.assertIn(f":coll_nccl_{name}:type:{kind}\n", done.stdout)
            self.assertIn(f":coll_nccl_{name}:value:{value}\n", done.stdout)
        self.assertIn(":coll_nccl_route:enumerator:value:0:auto\n", done.stdout)

    def test_every_rank_may_report_a_bad_value(self):
        self.need_open_mpi_5()
        self.use_gpu()
        wrong = ["env", "OMPI_MCA_coll_nccl_warn_after=soon", *workload("overlap")]
        done = self.tool("run", *mpirun(1), *workload("overlap"), ":", "-np", "2", *wrong)
        self.assertEqual(done.stderr.count('"soon" is not a valid value'), 1, done.stderr)

    def test_counters(self):
        wanted = {"mapped_bytes", "device_bytes", "pinned_bytes", "comms", "late_launches"} | {
            f"{route}_{measure}{shape}"
            for route in ("pass", "shared", "peer", "nccl", "messages", "staged")
            for measure in ("calls", "bytes", "seconds")
            for shape in ("", "_by_collective")
        }
        self.assertEqual(self.explained("coll", "nccl", "pvar"), wanted)

    def test_manual_is_up_to_date(self):
        self.need_open_mpi_5()
        self.start(str(self.source("tools/update-parameters-page")), "--check")
