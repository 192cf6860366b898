import os
import tempfile
import unittest
from dataclasses import replace
from pathlib import Path

from ompi_nccl.errors import UserError
from ompi_nccl_bench.launch import PATH_VARIABLE, Launcher
from ompi_nccl_bench.model import Machine, Race, Setup
from ompi_nccl_bench.plan import CONTENDERS, JOBS_BESIDE_RELEASE, Choices, plan
from ompi_nccl_bench.sizes import KIB, MIB, format_size, parse_sizes
from ompi_nccl_bench.suites import SUITE_GROUPS, SUITES
from ompi_nccl_bench.targets import COMPARISONS

ONE_GPU = Machine("A card", 1)
EVERYTHING = Choices(tuple(SUITES), CONTENDERS)
LAUNCHER = Launcher("ompi-nccl", "worker", "mpirun", ("--hostfile", "h"), Path("/pack"), 30000)


def races(choices: Choices, machine: Machine = ONE_GPU) -> list[Race]:
    return [race for job in plan(choices, machine).values() for race in job]


class Sizes(unittest.TestCase):
    def test_lists_and_ranges(self) -> None:
        self.assertEqual(parse_sizes("1M,16,64KiB,16b"), (16, 64 * KIB, MIB))
        self.assertEqual(parse_sizes("16:1k"), (16, 64, 256, KIB))
        self.assertEqual(parse_sizes("1k:5k:2"), (KIB, 2 * KIB, 4 * KIB))

    def test_bad_sizes_are_refused(self) -> None:
        for text in ("", "big", "0", "-16", "17", "2G", "1M:16", "16:1M:1", "16:1M:2:2"):
            with self.subTest(text), self.assertRaises(UserError):
                parse_sizes(text)

    def test_formatting_is_exact(self) -> None:
        self.assertEqual([*map(format_size, (16, 1040, 4 * MIB))], ["16 B", "1040 B", "4 MiB"])


class Planning(unittest.TestCase):
    def test_every_suite_has_work_and_comparisons(self) -> None:
        self.assertEqual({race.suite for race in races(EVERYTHING)}, set(SUITES))
        self.assertEqual(set(COMPARISONS), set(SUITES))

    def test_suites_on_the_same_ranks_share_a_job(self) -> None:
        jobs = plan(Choices(("sweep", "dense", "memory"), ("plugin", "floor"), (2,)), ONE_GPU)
        self.assertEqual(list(jobs), [Setup("plugin", 2, 2), Setup("plugin", 2, 1)])
        self.assertEqual(jobs[Setup("plugin", 2, 2)][0].suite, "memory")

    def test_noisy_suites_get_several_jobs_in_turns(self) -> None:
        noisy = Choices(("host-only",), ("plugin", "stock"))
        stacks = [job.stack for job in plan(noisy, ONE_GPU)]
        self.assertEqual(stacks, ["plugin", "stock"] * SUITES["host-only"].jobs)
        self.assertEqual(len(plan(replace(noisy, jobs=2), ONE_GPU)), 4)
        self.assertEqual(len(plan(noisy, Machine("Simulated GPU", 1))), 2)

    def test_the_release_does_the_same_work_in_alternating_jobs(self) -> None:
        jobs = plan(Choices(("sweep", "forms"), ("plugin", "release"), (16,)), ONE_GPU)
        self.assertEqual([job.stack for job in jobs], ["plugin", "release"] * JOBS_BESIDE_RELEASE)
        ours, theirs = [LAUNCHER.worker_arguments(job, jobs[job]) for job in list(jobs)[:2]]
        self.assertEqual(ours, theirs)

    def test_ucc_takes_turns_too(self) -> None:
        jobs = plan(Choices(("nccl",), ("plugin", "ucc-nccl"), sizes=(MIB,), jobs=2), ONE_GPU)
        self.assertEqual([job.stack for job in jobs], ["plugin", "ucc-nccl"] * 2)

    def test_baselines_take_turns_with_the_plugin(self) -> None:
        columns = {
            (race.suite, *(entry.column for entry in race.entries))
            for race in races(Choices(("sweep", "nccl"), CONTENDERS))
            if race.setup.stack == "plugin"
        }
        self.assertEqual(
            columns,
            {("sweep", "plugin", "floor"), ("nccl", "plugin", "nccl"), ("nccl", "forced", "nccl")},
        )

    def test_mps_only_where_one_gpu_poses_as_several(self) -> None:
        choices = Choices(("sweep", "nccl"), ("plugin",), (2,), (MIB,), mps="loopback", jobs=1)
        self.assertEqual([setup.mps for setup in plan(choices, ONE_GPU)], [False, True])
        self.assertFalse(any(setup.mps for setup in plan(choices, Machine("A card", 2))))

    def test_nccl_takes_every_gpu(self) -> None:
        jobs = plan(Choices(("nccl",), ("plugin",), nodes=2, jobs=1), Machine("A card", 8))
        job = Setup("plugin", 16, 1, nodes=2)
        self.assertEqual(list(jobs), [job, replace(job, route="nccl")])

    def test_simulated_runs_are_small(self) -> None:
        planned = races(replace(EVERYTHING, mps="on"), Machine("Simulated GPU", 1))
        self.assertEqual(max(race.size for race in planned), 64 * KIB)
        self.assertFalse(any(race.setup.mps for race in planned))

    def test_the_longest_queues_spare_the_simulator_alone(self) -> None:
        def most_calls(stack: str, machine: Machine) -> int:
            planned = races(Choices(("outstanding",), ("plugin", "release")), machine)
            return max(int(r.entries[0].fields["parts"]) for r in planned if r.setup.stack == stack)

        self.assertEqual(most_calls("plugin", ONE_GPU), 100_000)
        self.assertEqual(most_calls("release", ONE_GPU), 100_000)
        self.assertEqual(most_calls("plugin", Machine("Simulated GPU", 1)), 100)

    def test_rotation_ends_its_job(self) -> None:
        for job in plan(EVERYTHING, ONE_GPU).values():
            self.assertNotIn("rotation", [r.suite for r in job if job[-1].suite != "rotation"])

    def test_managed_memory_stays_small(self) -> None:
        planned = races(Choices(("kinds",), ("plugin",), sizes=(16 * MIB, 256 * MIB)))
        self.assertEqual([race.size for race in planned if race.case == "managed"], [16 * MIB])

    def test_sizes_that_cannot_be_divided_are_left_out(self) -> None:
        planned = races(Choices(("sweep",), ("plugin",), (8,), (16, 32), ("alltoall",)))
        self.assertEqual([race.size for race in planned], [32])

    def test_messages_take_four_jobs_and_stock_starts_cuda_first(self) -> None:
        contenders = ("plugin", "floor", "stock")
        jobs = plan(Choices(SUITE_GROUPS["messages"], contenders, mps="usual"), ONE_GPU)
        pair = [("plugin", "after"), ("stock", "before")]
        self.assertEqual(
            [(job.stack, job.cuda, job.mps) for job in jobs],
            [(*job, mps) for mps in (False, True) for job in pair],
        )

    def test_a_kernel_comes_before_each_sample_of_device_messages(self) -> None:
        of_messages = (*SUITE_GROUPS["messages"], "cluster-messages", "pool-messages")
        for race in races(EVERYTHING):
            expected = 1 if race.suite in of_messages or race.case == "after a kernel" else None
            self.assertEqual({e.fields.get("stepped") for e in race.entries}, {expected})

    def test_rings_have_their_baselines_in_the_same_job(self) -> None:
        planned = races(Choices(("burst", "computing", "kernel-after", "buffered"), ("plugin",)))
        self.assertEqual(
            {(race.suite, *(e.column for e in race.entries)) for race in planned},
            {
                ("burst", "plugin", "by-hand"),
                ("computing", "plugin", "alone"),
                ("kernel-after", "plugin", "alone"),
                ("buffered", "plugin", "by-hand"),
            },
        )

    def test_stock_is_spared_long_queues_of_messages(self) -> None:
        planned = races(Choices(("queues",), ("plugin", "stock")))
        longest = {race.setup.stack: race.case for race in planned}
        self.assertEqual(longest, {"plugin": "100,000 unexpected", "stock": "1,000 unexpected"})

    def test_many_large_messages_are_left_out(self) -> None:
        self.assertEqual(races(Choices(("burst", "queues"), ("plugin",), sizes=(64 * MIB,))), [])

    def test_host_messages_are_also_empty_and_nonblocking(self) -> None:
        planned = races(Choices(("host-messages",), ("plugin",), jobs=1))
        self.assertEqual(
            {(r.size, r.entries[0].fields["form"]) for r in planned if "in use" in r.case},
            {(size, form) for size in (0, 16) for form in ("blocking", "nonblocking")},
        )

    def test_the_floor_of_pool_memory_has_plain_memory(self) -> None:
        for race in races(Choices(("pool",), ("plugin", "floor"))):
            self.assertEqual([e.fields.get("memory") for e in race.entries], ["pool", None])

    def test_suites_time_only_the_chosen_calls_that_they_can(self) -> None:
        suites = ("sweep", "halo", "faces", "pool")
        planned = races(Choices(suites, ("plugin",), collectives=("halo", "bcast")))
        self.assertEqual(
            {(race.suite, race.collective) for race in planned},
            {("sweep", "bcast"), ("halo", "halo"), ("pool", "halo")},
        )

    def test_huge_cubes_are_left_out(self) -> None:
        planned = races(Choices(("faces",), ("plugin",), sizes=(8 * KIB, 64 * MIB)))
        self.assertEqual([race.case for race in planned], ["32-cube"])


class Launching(unittest.TestCase):
    def test_plugins_are_off_for_peers_whatever_the_caller_set(self) -> None:
        with tempfile.TemporaryDirectory() as ours:
            Path(ours, "mca_coll_nccl.so").touch()
            on = {PATH_VARIABLE: f"{ours}:/mine", "OMPI_MCA_coll_nccl_verbose": "1"}
            command, variables = LAUNCHER.start(Setup("stock", 2, 2), [], on)
            self.assertEqual(command[0], "mpirun")
            self.assertEqual(variables[PATH_VARIABLE], "/mine")
            self.assertNotIn("OMPI_MCA_coll_nccl_verbose", variables)

            command, variables = LAUNCHER.start(Setup("plugin", 2, 2, route="nccl"), [], on)
            self.assertEqual(command[:3], ["ompi-nccl", "run", "mpirun"])
            self.assertEqual(variables["OMPI_MCA_coll_nccl_verbose"], "1")
            self.assertEqual(variables["OMPI_MCA_coll_nccl_route"], "nccl")

    def test_the_release_gets_the_settings_but_not_our_folder(self) -> None:
        with tempfile.TemporaryDirectory() as ours:
            Path(ours, "mca_coll_nccl.so").touch()
            on = {PATH_VARIABLE: f"{ours}:/mine", "OMPI_MCA_coll_nccl_verbose": "1"}
            launcher = replace(LAUNCHER, release=Path("/old"))
            command, variables = launcher.start(Setup("release", 2, 2), [], on)
        self.assertEqual(command[:3], ["/old/bin/ompi-nccl", "run", "mpirun"])
        self.assertEqual(variables[PATH_VARIABLE], "/mine")
        self.assertEqual(variables["OMPI_MCA_coll_nccl_verbose"], "1")

    def test_ucc_runs_from_its_own_prefix(self) -> None:
        caller = {"OPAL_PREFIX": "/bundle", "LD_LIBRARY_PATH": "/bundle/lib"}
        command, variables = LAUNCHER.start(Setup("ucc-ucp", 2, 2), [], caller)
        self.assertEqual(command[0], "/pack/bin/mpirun")
        self.assertIn("--hostfile h -x UCC_CL_BASIC_TLS -np 2 worker", " ".join(command))
        self.assertEqual(variables["OPAL_PREFIX"], "/pack")
        self.assertEqual(variables["LD_LIBRARY_PATH"], "/pack/lib:/bundle/lib")

    def test_ucx_runs_from_that_prefix_too(self) -> None:
        command, variables = LAUNCHER.start(Setup("ucx", 2, 2), [], {})
        self.assertEqual((command[0], variables["OMPI_MCA_pml"]), ("/pack/bin/mpirun", "ucx"))

    def test_the_chosen_pml_is_for_our_open_mpi_alone(self) -> None:
        launcher = replace(LAUNCHER, pml="cm")
        for stack in ("plugin", "release", "stock", "no-accelerator", "ucx"):
            variables = launcher.variables(Setup(stack, 2, 2), {"OMPI_MCA_pml": "ob1"})
            self.assertEqual(variables["OMPI_MCA_pml"], "ucx" if stack == "ucx" else "cm")
        self.assertNotIn("OMPI_MCA_pml", LAUNCHER.variables(Setup("stock", 2, 2), {}))

    def test_ucx_gets_loopback_only_on_one_node_and_if_the_user_chose_nothing(self) -> None:
        for nodes, caller, expected in (
            (1, {}, "lo"),
            (1, {"UCX_NET_DEVICES": "mlx5_0:1"}, "mlx5_0:1"),
            (2, {}, None),
        ):
            launcher = replace(LAUNCHER, pml="ucx", nodes=nodes)
            _, variables = launcher.start(Setup("plugin", 2, 2), [], caller)
            self.assertEqual(variables.get("UCX_NET_DEVICES"), expected)

    def test_cuda_is_switched_on_only_where_open_mpi_has_it(self) -> None:
        for built in (False, True):
            variables = replace(LAUNCHER, built_with_cuda=built).variables(Setup("stock", 2, 2), {})
            self.assertEqual("OMPI_MCA_opal_cuda_support" in variables, built)

    def test_ranks_get_the_library_path(self) -> None:
        command, _ = LAUNCHER.start(Setup("stock", 2, 2), [], {"LD_LIBRARY_PATH": "/driver"})
        self.assertIn("-x LD_LIBRARY_PATH -np", " ".join(command))

    def test_ranks_yield_only_when_cores_are_short(self) -> None:
        cores = len(os.sched_getaffinity(0))
        for ranks, expected in ((cores, "0"), (cores + 1, "1")):
            variables = LAUNCHER.variables(Setup("stock", ranks, ranks), {})
            self.assertEqual(variables["OMPI_MCA_mpi_yield_when_idle"], expected)

    def test_entries_count_elements_of_their_own_type(self) -> None:
        [race] = races(Choices(("types",), ("plugin",), sizes=(64,)))
        entries = LAUNCHER.worker_arguments(race.setup, [race])[3].split("/")
        self.assertEqual(entries[1], "id=1,count=32,collective=allreduce,element=float16")
