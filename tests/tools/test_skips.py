"""A run in which every test was skipped is not a pass, in any of the runners."""

from pathlib import Path

from harness import ToolTest

SOURCE = Path(__file__).resolve().parents[2]
SKIPPED = 77
NOTHING = "Nothing was tested"


class Runners(ToolTest):
    def mpi_run(self, *jobs, status):
        """With a `smoke` that skips on two ranks and passes on one."""
        self.write("lib/libcuda.so.1", "")
        self.write("smoke", '#!/bin/sh\n[ "$OMPI_COMM_WORLD_SIZE" = 1 ] || exit 77\n', 0o755)
        options = ("--driver=sim", "--sim-lib=lib", "--programs=.")
        return self.start(str(SOURCE / "tests/mpi/run"), *options, *jobs, status=status).stdout

    def test_mpirun_jobs_that_all_skip(self):
        output = self.mpi_run("smoke-shared2", status=SKIPPED)
        self.assertRegex(output, f"{NOTHING}.*\n0 passed, 0 failed, 1 skipped\n$")

    def test_one_mpirun_job_that_passes_is_enough(self):
        output = self.mpi_run("smoke-shared[12]", status=0)
        self.assertNotIn(NOTHING, output)
        self.assertIn("1 passed, 0 failed, 1 skipped", output)

    def test_tool_tests_that_all_skip(self):
        self.write("nvidia-smi", "#!/bin/sh\n", 0o755)
        path = f"{self.folder}:{self.environment['PATH']}"
        run = str(SOURCE / "tests/tools/run")
        done = self.start(run, "Doctor.test_healthy_machine", status=SKIPPED, PATH=path)
        self.assertRegex(done.stdout, f"{NOTHING}.*\n0 passed, 0 failed, 1 skipped\n$")


class Tally(ToolTest):
    def tally(self, commands, status):
        script = f"""
            set -euo pipefail
            source "$0/common.sh"; source "$0/tally.sh"; log_dir=logs
            totals() {{ echo "$1 passed, 0 failed, $2 skipped"; return "$3"; }}
            {commands}; summary"""
        return self.start("bash", "-c", script, str(SOURCE / "scripts/lib"), status=status).stdout

    def test_only_skips(self):
        output = self.tally("count_skip gpu none; step other exit 77", SKIPPED)
        self.assertRegex(output, f"{NOTHING}.*\n0 passed, 0 failed, 2 skipped\n$")

    def test_a_skip_beside_passes(self):
        output = self.tally("suite some totals 2 0 0; count_skip gpu none", 0)
        self.assertRegex(output, "\n2 passed, 0 failed, 1 skipped\n$")

    def test_other_passes_do_not_hide_a_suite_that_tested_nothing(self):
        # `make check` exits with 0 when its programs all skip, or when it has none.
        for outcome in ("0 3 77", "0 3 0", "0 0 0"):
            with self.subTest(outcome):
                output = self.tally(f"step good true; suite idle totals {outcome}", 1)
                self.assertIn("FAIL idle: nothing was tested", output)
