"""`run --report`: what it says of known jobs."""

import json
import re
import shutil

from harness import SUM_BYTES, Setup, ToolTest, is_open_mpi_5, mpirun, sites_in, workload


class Report(ToolTest):
    def setUp(self):
        super().setUp()
        self.use_gpu()

    def report_of(self, *command, status=0, **variables):
        done = self.tool("run", "-o", "report.json", *command, status=status, **variables)
        return self.load("report.json"), sites_in(done.stdout)

    def test_json_counts_every_call_at_its_line(self):
        report, sites = self.report_of(*mpirun(3), *workload("routes"))
        self.assert_fields(report, format="ompi-nccl-report", version=1, unfinished=[])
        job = self.only(report["jobs"], programs=["workload"], size=3)
        self.assert_fields(job, missing_ranks=[], unfinished_ranks=[], dropped_calls=0)
        for name, call, route, calls in (
            ("sum", "MPI_Allreduce", "shared", 30),
            ("user", "MPI_Allreduce", "staged", 9),
            ("host", "MPI_Bcast", "pass", 6),
        ):
            totals = dict(ranks=3, calls=calls, bytes=calls * SUM_BYTES, errors=0)
            row = self.only(report["sites"], site=sites[name])
            self.assert_fields(row, collective=call, route=route, function="routes", **totals)
            self.assertTrue(0 < row["max_seconds"] < row["seconds"] <= 3 * row["max_seconds"])
            self.assertEqual(bool(row["remedy"]), route == "staged")
            self.only(report["collectives"], collective=call, route=route, **totals)
        self.assertEqual([path.name for path in self.folder.iterdir()], ["report.json"])

    def test_text_gives_reason_and_remedy_once(self):
        done = self.tool("run", "--report", *mpirun(), *workload("routes"))
        sites = sites_in(done.stdout)
        self.assertEqual(done.stderr.count("ompi-nccl report of workload: 2 ranks on 1 host"), 1)
        self.assertRegex(done.stderr, rf"{sites['sum']} +MPI_Allreduce +shared +2 +20 +80 KiB ")
        self.assertRegex(
            done.stderr, rf"{sites['user']}: user-defined op, staged through the host.*\n    \w"
        )

    def test_text_leads_with_what_can_be_mended(self):
        steps = workload("routes", "messages", "window") if is_open_mpi_5() else workload("routes")
        _, sites = self.report_of(*mpirun(), *steps)
        text = self.tool("report", "report.json").stdout
        parts = re.split(r"\n\n(?=\S)", text)[1:]
        sections = dict(part.split("\n", 1) for part in parts)
        self.assertEqual(next(iter(sections)), "Slow routes")
        self.assertEqual(re.findall(r"workload.c:\d+", sections["Slow routes"]), [sites["user"]])
        self.assertGreater(text.index(sites["host"]), text.index("Calls on host memory"))
        self.assertLess(text.rindex(sites["sum"]), text.index("Calls on host memory"))
        for name in sites.keys() & {"small", "fetch"}:
            self.assertIn(f"{sites[name]}: small ", sections["Staged, with nothing to mend"])

    def test_set_up_is_told_apart(self):
        for route in ("shared", "nccl") if Setup.sim_lib else ("shared",):
            job = mpirun(coll_nccl_route="auto" if route == "shared" else route)
            report, sites = self.report_of(*job, *workload("routes"))
            row = self.only(report["sites"], site=sites["sum"], route=route, calls=20)
            self.assertIn(row["set_up_calls"], range(2, 7))
            self.assertTrue(0 < row["max_set_up_seconds"] < row["set_up_seconds"] < row["seconds"])
            self.assertTrue(0 < row["max_steady_seconds"] < row["max_seconds"])
            self.assertNotIn("set_up_calls", self.only(report["sites"], site=sites["host"]))

    def test_text_ranks_sites_without_their_set_up(self):
        report, sites = self.report_of(*mpirun(), *workload("routes"))
        for name, steady, set_up in ("sum", 1, 9), ("user", 2, 3):
            self.only(report["sites"], site=sites[name]).update(
                set_up_calls=2,
                max_seconds=steady + set_up,
                max_steady_seconds=steady,
                max_set_up_seconds=set_up,
            )
        self.write("edited.json", json.dumps(report))
        rows = rf" +{sites['user']} .* 2.00 s +3.00 s\n +{sites['sum']} .* 1.00 s +9.00 s"
        self.assertRegex(self.tool("report", "edited.json").stdout, rf"Time +Set-up\n{rows}")

    def test_messages_are_counted_at_their_senders(self):
        report, sites = self.report_of(*mpirun(), *workload("messages"))
        totals = dict(collective="MPI_Send", ranks=1, calls=1)
        self.only(report["sites"], site=sites["large"], route="direct", bytes=4 << 20, **totals)
        self.only(report["sites"], site=sites["small"], reason="small message", bytes=8, **totals)
        self.assertEqual(report["unfinished"], [])

    def test_sends_say_how_long_they_waited(self):
        report, sites = self.report_of(*mpirun(), *workload("held"))
        row = self.only(report["sites"], site=sites["held"], collective="MPI_Send", calls=1)
        self.assertTrue(0 < row["waited_seconds"] == row["max_waited_seconds"] <= row["seconds"])
        waits = self.tool("report", "report.json").stdout.partition("Waited for the default")[2]
        self.assertIn(f"{sites['held']}: ", waits)

    def test_one_sided_calls_are_counted_at_their_origins(self):
        self.need_open_mpi_5()
        report, sites = self.report_of(*mpirun(), *workload("window"))
        self.only(report["sites"], site=sites["put"], route="direct", bytes=1024, ranks=1)
        self.only(report["sites"], site=sites["fetch"], reason="small atomic operation", calls=1)
        self.assertEqual(report["unfinished"], [])

    def test_run_under_mpirun_reports_once_and_says_what_to_do(self):
        said = self.start(*mpirun(3), "ompi-nccl", "run", "--report", *workload("routes")).stderr
        self.assertEqual(said.count("ompi-nccl report of"), 1)
        self.assertEqual(said.count("only rank 0 is covered"), 1)

    def test_nccl_route(self):
        self.use_simulator()
        report, sites = self.report_of(*mpirun(coll_nccl_route="nccl"), *workload("routes"))
        self.only(report["sites"], site=sites["sum"], route="nccl", calls=20)

    def test_sites_without_debug_information(self):
        for strip, pattern in ("--strip-debug", r"routes\+0x"), ("--strip-all", r'a"\\xff\+0x'):
            program = str(self.folder / 'a"\udcff')
            shutil.copy(Setup.programs / "workload", program)
            self.start("strip", strip, program)
            report, _ = self.report_of(*mpirun(), program, "routes")
            row = self.only(report["sites"], route="shared")
            self.assertRegex(row["site"], f"^{pattern}[0-9a-f]+$")
            self.assert_fields(row, file=None, line=None, object=f'{self.folder}/a"\\xff')

    def test_killed_job_shows_where_it_waited(self):
        report, sites = self.report_of(*mpirun(), *workload("crash"), status=137)
        self.assertEqual(report["jobs"][0]["unfinished_ranks"], [0, 1])
        self.only(report["collectives"], collective="MPI_Allreduce", calls=2)
        self.only(report["unfinished"], site=sites["stuck"], collective="MPI_Ibcast", ranks=[0])
        text = self.tool("report", "report.json").stdout
        self.assertIn(f"{sites['stuck']}: MPI_Ibcast on rank 0", text)

    def test_threads_lose_no_call(self):
        report, _ = self.report_of(*mpirun(), *workload("threads"))
        self.only(report["collectives"], collective="MPI_Allreduce", calls=2 * 4 * 25)

    def test_jobs_in_a_row_add_up(self):
        job = " ".join(mpirun() + workload("routes"))
        report, sites = self.report_of("sh", "-c", f"{job} && {job}")
        self.assertEqual(len(report["jobs"]), 2)
        self.only(report["sites"], site=sites["sum"], ranks=4, calls=40)

    def test_spawned_job(self):
        report, sites = self.report_of(*mpirun(1), *workload("spawn"))
        self.assertEqual([job["size"] for job in report["jobs"]], [1, 2])
        self.only(report["sites"], site=sites["scan"], ranks=3, calls=3)

    def test_sessions_opened_twice(self):
        self.need_open_mpi_5()
        report, sites = self.report_of(*mpirun(), *workload("--sessions"))
        self.only(report["jobs"], size=2, unfinished_ranks=[])
        self.only(report["sites"], site=sites["scan"], ranks=2, calls=4)

    def test_unwritable_folder_is_said_once(self):
        done = self.tool("run", *mpirun(coll_nccl_report_dir="/dev/null/x"), *workload("overlap"))
        self.assertEqual(done.stderr.count("cannot write a report into /dev/null/x"), 1)
        self.assertIn("coll_nccl_report_dir", done.stderr)

    def test_command_without_mpi(self):
        self.assertIn("no rank left records", self.tool("run", "-o", "out.json", "true").stderr)
        self.assert_fields(self.load("out.json"), jobs=[], sites=[])
