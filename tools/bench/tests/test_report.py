from __future__ import annotations

import tempfile
import unittest
from dataclasses import replace

from ompi_nccl_bench.model import Result, UserError
from ompi_nccl_bench.plot import series_of
from ompi_nccl_bench.report import render
from ompi_nccl_bench.results import read_results, write_header, write_result
from ompi_nccl_bench.sizes import MIB
from ompi_nccl_bench.tune import parameter_file

BLANK = Result("", "A card", False, 4, 1, False, "allreduce", "", 0, "", None, "us", 9, "", "ok")


def row(suite: str, size: int, **times: float) -> list[Result]:
    return [
        replace(BLANK, suite=suite, bytes=size, contender=name.replace("_", "-"), value=time)
        for name, time in times.items()
    ]


class Tables(unittest.TestCase):
    def test_the_target_depends_on_the_size(self) -> None:
        text = render(
            row("sweep", MIB, plugin=6, floor=5) + row("sweep", 16 * MIB, plugin=6, floor=5)
        )
        self.assertRegex(text, r"1 MiB .* 1\.20 \[≤1\.25\]\n")
        self.assertRegex(text, r"16 MiB .* 1\.20 \[≤1\.1\] !")

    def test_the_best_peer_counts(self) -> None:
        text = render(row("sweep", 16, plugin=10, stock=100, ucc_ucp=40, ucc_cuda=5))
        self.assertRegex(text, r"10\.0 +2\.00 \[≤1\.05\] !")

    def test_share_of_copy_bandwidth(self) -> None:
        [copy] = row("dense", 256 * MIB, plugin=100)
        results = [*row("dense", 64 * MIB, plugin=125), replace(copy, collective="device copy")]
        self.assertIn("80.0% [≥80]", render(results))

    def test_overlap(self) -> None:
        self.assertIn("85.0% [≥90] !", render(row("overlap", 256 * MIB, alone=200, exposed=30)))

    def test_repeated_jobs_give_their_median(self) -> None:
        results = [result for time in (1, 9, 2) for result in row("host-only", 16, plugin=time)]
        self.assertRegex(render(results), r"16 B +2\.00$")

    def test_a_wrong_result_has_no_time_or_ratio(self) -> None:
        good = row("sweep", 16, plugin=6, floor=5)
        text = render([*good, replace(good[0], value=None, status="wrong")])
        self.assertIn("WRONG", text)
        self.assertNotIn("plugin/floor", text)

    def test_the_simulator_is_named(self) -> None:
        result = replace(BLANK, suite="sweep", device="Simulated GPU", bytes=16, contender="plugin")
        text = render([result])
        self.assertIn("not a GPU", text)
        self.assertRegex(text, r"16 B +ok$")
        self.assertNotIn("µs", text)

    def test_markdown(self) -> None:
        self.assertEqual(
            render(row("step", 16, barrier=1234.5), markdown=True).splitlines()[-3:],
            ["| call | size | barrier |", "| --- | ---: | ---: |", "| allreduce | 16 B | 1,234 |"],
        )

    def test_only_rows_with_several_sizes_are_plotted(self) -> None:
        results = (
            row("sweep", 16, plugin=1) + row("sweep", 64, plugin=2) + row("step", 16, plugin=3)
        )
        self.assertEqual([table.first.suite for table, _, _ in series_of(results)], ["sweep"])


class Files(unittest.TestCase):
    def test_joined_files_read_back(self) -> None:
        results = [*row("sweep", 16, plugin=1.5), replace(BLANK, mps=True, case="a, b")]
        with tempfile.TemporaryDirectory() as folder, open(f"{folder}/a.csv", "w") as file:
            for result in results:
                write_header(file)
                write_result(file, result)
            self.assertEqual(read_results(file.name), results)

    def test_other_files_are_refused(self) -> None:
        with self.assertRaisesRegex(UserError, "not a CSV file"):
            read_results(__file__)
        with self.assertRaisesRegex(UserError, "cannot read"):
            read_results(__file__ + ".missing")


class Tuning(unittest.TestCase):
    def threshold(self, *nccl_times: float) -> str:
        results = [
            result
            for index, time in enumerate(nccl_times)
            for result in row("crossover-nccl", 16 << 2 * index, staged=10, nccl=time)
        ]
        return parameter_file(results).splitlines()[-1]

    def test_the_threshold_lies_after_the_last_loss(self) -> None:
        self.assertEqual(self.threshold(5, 20, 5, 5), "coll_nccl_nccl_min_bytes = 256")

    def test_always_faster_and_never_faster(self) -> None:
        self.assertEqual(self.threshold(5, 5), "coll_nccl_nccl_min_bytes = 0")
        self.assertEqual(self.threshold(20, 20), "coll_nccl_nccl_min_bytes = 128")

    def test_a_missing_time_writes_nothing(self) -> None:
        with self.assertRaisesRegex(UserError, "no time at 16 B"):
            parameter_file(row("crossover-scratch", 16, staged=10))
