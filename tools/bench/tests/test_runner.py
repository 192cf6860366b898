"""The runner, with a shell script in the place of mpirun."""

import io
import tempfile
import unittest
from contextlib import redirect_stderr
from pathlib import Path
from unittest import mock

from ompi_nccl.errors import UserError
from ompi_nccl_bench.launch import Launcher
from ompi_nccl_bench.model import Machine, Result, Setup
from ompi_nccl_bench.plan import Choices, plan
from ompi_nccl_bench.runner import Runner, check_plugins, within

# Answers each race of one entry, and at 32 bytes does what the test says first.
MPIRUN = """#!/bin/sh
echo plug-ins: {plugins}
for word; do
    case $word in id=*) ;; *) continue ;; esac
    case $word in *count=8,*) {trouble} ;; esac
    id=${{word%%,*}}
    echo result ${{id#id=}} ok 1.5 9 -
done
"""


def run(
    trouble: str = ":", plugins: str = "off", device: str = "A card", pml: str = ""
) -> list[Result]:
    results: list[Result] = []
    machine = Machine(device, 1)
    jobs = plan(Choices(("sweep",), ("stock",), (2,), (16, 32, 48), ("bcast",)), machine)
    with tempfile.TemporaryDirectory() as folder, redirect_stderr(io.StringIO()):
        mpirun = Path(folder, "mpirun")
        mpirun.write_text(MPIRUN.format(plugins=plugins, trouble=trouble))
        mpirun.chmod(0o700)
        launcher = Launcher("ompi-nccl", "worker", str(mpirun), (), None, 1000, pml=pml)
        Runner(launcher, machine, 2, False, results.append).run(jobs)
    return results


class Running(unittest.TestCase):
    def test_results_belong_to_their_races(self) -> None:
        results = run("echo some warning")
        self.assertEqual([(r.bytes, r.value) for r in results], [(16, 1.5), (32, 1.5), (48, 1.5)])

    def test_a_crash_or_a_hang_costs_one_point(self) -> None:
        for trouble in ("exit 1", "exit 0", "exec sleep 60"):
            with self.subTest(trouble):
                self.assertEqual([r.status for r in run(trouble)], ["ok", "failed", "ok"])

    def test_a_long_race_that_says_so_is_waited_for(self) -> None:
        results = run("for i in 1 2 3; do sleep 1; echo working; done")
        self.assertEqual([r.status for r in results], ["ok"] * 3)

    def test_a_wrong_result_loses_its_time(self) -> None:
        result = run("echo result 1 wrong 1.5 9 -; continue")[1]
        self.assertEqual((result.status, result.value), ("wrong", None))

    def test_the_simulator_is_never_timed(self) -> None:
        self.assertEqual([r.value for r in run(device="Simulated GPU")], [None] * 3)

    def test_the_pml_is_recorded_with_the_device(self) -> None:
        self.assertEqual({r.device for r in run(pml="ucx")}, {"A card, pml/ucx"})

    def test_a_peer_with_the_plugins_on_is_refused(self) -> None:
        with self.assertRaisesRegex(UserError, "load even for 'stock'"):
            run(plugins="/lib/libompi_nccl_common.so")

    def test_the_release_must_load_its_own_library(self) -> None:
        job, prefix = Setup("release", 2, 2), Path("/old")
        check_plugins(job, "/old/lib/libompi_nccl_common.so", prefix, [])
        with self.assertRaisesRegex(UserError, "not in /old"):
            check_plugins(job, "/older/lib/libompi_nccl_common.so", prefix, [])
        with self.assertRaisesRegex(UserError, "/old/bin/ompi-nccl doctor"):
            check_plugins(job, None, prefix, [])

    def test_a_time_limit_leaves_out_whole_repetitions(self) -> None:
        jobs = [Setup(name, 2, 2, repetition=n) for n in range(3) for name in ("plugin", "release")]
        for limit, expected in ((1, 2), (39, 2), (55, 4), (60, 6)):
            started: list[Setup] = []
            clock = mock.patch("time.monotonic", lambda started=started: 10 * len(started))
            with self.subTest(limit), clock, redirect_stderr(io.StringIO()):
                for job in within(limit, jobs):
                    started.append(job)
                self.assertEqual(started, jobs[:expected])
