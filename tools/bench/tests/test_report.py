from __future__ import annotations

import tempfile
import unittest
from dataclasses import replace

from ompi_nccl.errors import UserError
from ompi_nccl_bench.model import Result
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

    def test_the_floor_binds_messages_only_under_mps(self) -> None:
        halo = row("halo", MIB, plugin=20, floor=10, stock=10)
        self.assertRegex(render(halo), r" 2\.00 +2\.00 \[≤1\.05\] !")
        self.assertIn("2.00 [≤1.4] !", render([replace(result, mps=True) for result in halo]))
        self.assertIn("2.00 [≤1.25] !", render(row("neighbor", MIB, plugin=20, floor=10)))

    def test_host_messages_may_cost_more_once_cuda_is_in_use(self) -> None:
        times = row("host-messages", 0, plugin=0.45, no_accelerator=0.3)
        cases = ("CUDA unused, nonblocking", "CUDA in use")
        text = render([replace(r, case=c) for c in cases for r in times])
        self.assertRegex(text, r"unused.* 0\.15 \[≤0\.1\] !\n.*in use +0 B .* 0\.15 \[≤0\.2\]$")

    def test_each_pml_has_its_own_table(self) -> None:
        halo = row("halo", MIB, plugin=20)
        text = render([replace(r, device=f"A card, pml/{p}") for p in ("ob1", "ucx") for r in halo])
        self.assertRegex(text, r"(?s)^A card\. .*4 ranks, pml/ob1 \(µs\).*4 ranks, pml/ucx \(µs\)")
        self.assertEqual(text.count("A card"), 1)

    def test_targets_of_rings(self) -> None:
        for results, cell in (
            (row("burst", 8, plugin=80, by_hand=64), "1.25 [≤1] !"),
            (row("computing", 256 * MIB, plugin=100, alone=400), "75.0%"),
            (row("kernel-after", MIB, plugin=5100), "5,100 [≤100] !"),
            (row("buffered", 16 * MIB, plugin=180, by_hand=90), "2.00"),
        ):
            self.assertIn(cell, render([replace(result, mps=True) for result in results]))

    def test_the_bound_against_the_release_is_the_looser_of_two(self) -> None:
        times = {16: (5.25, 5), 32: (5.35, 5), 48: (102.5, 100), 64: (104, 100), 80: (50, 100)}
        text = render(
            [r for n, (new, old) in times.items() for r in row("sweep", n, plugin=new, release=old)]
        )
        for cell in (
            r"5\.00% \[≤6\]\n",
            r"7\.00% \[≤6\] !",
            r"2\.50% \[≤3\]\n",
            r"4\.00% \[≤3\] !",
        ):
            self.assertRegex(text, cell)
        self.assertIn("3 of 5 points", text)

    def test_a_failed_point_is_not_within_the_bound(self) -> None:
        ours, theirs = row("sweep", 16, plugin=1, release=1)
        self.assertIn("0 of 1 points", render([replace(ours, value=None, status="failed"), theirs]))

    def test_the_release_has_its_own_route(self) -> None:
        ours, theirs = row("sweep", 16, plugin=1, release=1)
        text = render([replace(ours, route="shared"), replace(theirs, route="staged")])
        self.assertRegex(text, r"route +release route\n.* shared +staged\n")

    def test_the_spread_of_jobs_is_shown_beside_a_release(self) -> None:
        jobs = [row("sweep", 16, plugin=10, release=time) for time in (1, 9, 10, 11, 50)]
        self.assertRegex(render(sum(jobs, [])), r"0\.00% \[≤3\] +20\.0%\n")

    def test_the_best_peer_counts(self) -> None:
        text = render(row("sweep", 16, plugin=10, stock=100, ucc_ucp=40, ucc_cuda=5))
        self.assertRegex(text, r"10\.0 +2\.00 \[≤1\.05\] !")

    def test_share_of_copy_bandwidth(self) -> None:
        [copy] = row("dense", 256 * MIB, plugin=100)
        results = [*row("dense", 64 * MIB, plugin=125), replace(copy, collective="device copy")]
        self.assertIn("80.0% [≥80]", render(results))

    def test_growth_with_calls_and_buffers(self) -> None:
        def table(suite: str, times: dict[str, float]) -> str:
            return render([replace(row(suite, 16, plugin=times[c])[0], case=c) for c in times])

        text = table("outstanding", {"1,000 calls": 1, "10,000 calls": 20, "100,000 calls": 300})
        self.assertRegex(text, r" 20\.0 +20\.0\n.* 15\.0 \[≤12\] !")
        times = {"10,000 outstanding": 1.0, "10,000 unexpected": 2, "100,000 unexpected": 22}
        self.assertRegex(table("queues", times), r" 11\.0 \[≤12\]$")
        text = table("rotation", {"1 buffer": 8, "100 buffers": 10, "2,000 buffers": 120})
        self.assertRegex(text, r" 1\.25\n.* 15\.0$")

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

    def test_the_first_format_still_opens(self) -> None:
        with tempfile.NamedTemporaryFile("w") as file:
            file.write(
                "suite,device,mps,ranks,gpus,loopback,collective,case,bytes,contender,value,unit,"
                "samples,route,status\nsweep,A card,0,4,1,0,allreduce,,16,plugin,1.5,us,9,,ok\n"
            )
            file.flush()
            self.assertEqual(read_results(file.name), row("sweep", 16, plugin=1.5))

    def read(self, text: str) -> list[Result]:
        with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            return read_results(file.name)

    def test_columns_are_found_by_their_names(self) -> None:
        header = "status,note,suite,device,mps,ranks,gpus,loopback,collective,case,bytes,"
        header += "contender,value,unit,samples,route\r\n"
        line = "ok,mine,sweep,A card,0,4,1,0,allreduce,,16,plugin,1.5,us,9,\r\n"
        for before in "", "\ufeff", "My run,,,\r\n \r\n":
            found = self.read(before + header + line + " \r\n,,,\r\n")
            self.assertEqual(found, row("sweep", 16, plugin=1.5))
        for text, words in (
            (header + line.replace("16", "16 B"), "line 2: bytes is '16 B', but must be a whole"),
            (header + line + "ok,sweep\n", "line 3: it has 2 columns between commas, not 16"),
            (header.replace("unit,", "") + line, "line 1: the header lacks unit"),
            ((header + line).replace(",", ";"), "line 1: it has 1 column between commas"),
        ):
            with self.assertRaisesRegex(UserError, words):
                self.read(text)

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

    def ceiling(self, *peer_times: float, **fields: object) -> str:
        results = [
            replace(result, **{"route": result.contender, "loopback": False, **fields})
            for index, time in enumerate(peer_times)
            for result in row("crossover-peer", 1024 << 2 * index, peer=time, nccl=10)
        ]
        return parameter_file(results).splitlines()[-1]

    def test_the_peer_route_ends_before_its_first_loss(self) -> None:
        self.assertEqual(self.ceiling(5, 5, 20, 5), "coll_nccl_peer_max_bytes = 4096")
        self.assertEqual(self.ceiling(5, 5), "coll_nccl_peer_max_bytes = 4096")
        self.assertEqual(self.ceiling(20, 20), "coll_nccl_peer_max_bytes = 512")

    def test_one_card_or_a_closed_route_leaves_the_peer_route_alone(self) -> None:
        self.assertRegex(self.ceiling(5, loopback=True), "^# .*Left as it is")
        self.assertRegex(self.ceiling(5, route="nccl"), "^# .*Left as it is")

    def test_a_missing_time_writes_nothing(self) -> None:
        with self.assertRaisesRegex(UserError, "no time at 16 B"):
            parameter_file(row("crossover-scratch", 16, staged=10))
