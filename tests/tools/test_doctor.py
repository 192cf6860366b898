"""`doctor`, on healthy machines and on machines with one thing wrong."""

from harness import ToolTest, has_real_gpu, mpirun


class Doctor(ToolTest):
    def under_mpirun(self, ranks, status=0, **parameters):
        return self.start(*mpirun(ranks, **parameters), "ompi-nccl", "doctor", status=status)

    def assert_no_gpu(self, words):
        for done in self.tool("doctor"), self.under_mpirun(2):
            self.assertEqual(done.stdout.count(words), 1, done.stdout)
            self.assertNotRegex(done.stdout, "PROBLEM|NCCL|MPS|Self-test")
            self.assertEqual(done.stderr, "")

    def test_no_driver(self):
        if has_real_gpu():
            self.skipTest("this machine has a driver")
        self.environment["OMPI_MCA_mca_base_param_files"] = "none"  # they may hide the noise
        self.assert_no_gpu("no GPU: there is no NVIDIA driver")

    def test_no_device(self):
        self.use_gpu()
        self.environment["CUDA_VISIBLE_DEVICES"] = ""
        self.assert_no_gpu("no GPU: the NVIDIA driver shows none")

    def test_healthy_machine(self):
        self.use_gpu()
        done = self.tool("doctor")
        for subject in (
            "Open MPI",
            "Plug-ins",
            "Driver",
            "NCCL",
            "GPU 0",
            "Peer access",
            "Self-test",
        ):
            self.assertRegex(done.stdout, f"(?m)^ok +{subject} ")
        self.assertRegex(done.stdout, r"(?m)^(ok|note) +MPS ")
        self.assertRegex(done.stdout, r"MPI_Allreduce: .* 4 MiB (shared|nccl)\n")
        self.assertRegex(done.stdout, r"ok +Messages +pml/\w+: 2 MiB within the node, direct\n")
        self.assertTrue(done.stdout.endswith("No problems found.\n"))
        self.assertEqual(done.stderr, "")

    def test_map_of_a_job(self):
        self.use_simulator(devices=2)
        output = self.under_mpirun(4).stdout
        self.assertEqual(output.count("Rank  Host"), 1)
        for rank in range(4):
            gpu = rf"{rank % 2} \(0000:1{rank % 2}:00\.0\)"
            self.assertRegex(output, rf"(?m)^{rank} +\S+ +[\d,-]+ +[\d,-]+ +{gpu} .*nccl")
        self.assertIn("right results on ranks 0-3", output)

    def assert_direct_under(self, pml, component, **parameters):
        if component not in self.start("ompi_info").stdout:
            self.skipTest(f"this Open MPI has no {component}")
        self.use_simulator()
        output = self.under_mpirun(2, pml=pml, **parameters).stdout
        self.assertRegex(output, f"ok +Messages +pml/{pml}: 2 MiB within the node, direct\n")
        self.assertNotIn("between nodes", output)

    def test_messages_under_ob1(self):
        self.assert_direct_under("ob1", "pml: ob1")

    def test_messages_under_ucx(self):
        self.environment["UCX_TLS"] = "self,posix"
        self.assert_direct_under("ucx", "pml: ucx", pml_ucx_tls="any", pml_ucx_devices="any")

    def test_messages_under_cm(self):
        self.environment.update(FI_PROVIDER="tcp,ofi_rxm", FI_TCP_IFACE="lo")
        ofi = dict(mtl="ofi", opal_common_ofi_provider_include="tcp;ofi_rxm")
        self.assert_direct_under("cm", "mtl: ofi", **ofi)

    def test_messages_that_are_staged_say_why(self):
        self.use_simulator(fail="cuIpcOpenMemHandle")
        output = self.under_mpirun(2, status=1).stdout  # the collectives are staged too
        self.assertRegex(output, r"note +Messages .*node, staged: CUDA IPC refused\n +Run the")

    def test_messages_without_ipc(self):
        self.use_simulator()
        output = self.under_mpirun(2, accelerator_cuda_ipc=0).stdout
        self.assertRegex(output, r"note +Messages .* as between nodes\n +Unset accelerator_cuda")

    def test_messages_under_ulfm(self):
        self.need_open_mpi_5()
        self.use_simulator()
        output = self.under_mpirun(2, mpi_ft_enable=1).stdout
        self.assertRegex(output, r"note +Messages .* left to Open MPI under ULFM")

    def test_messages_need_the_accelerator(self):
        self.need_open_mpi_5()
        self.use_simulator()
        output = self.under_mpirun(2, status=1, accelerator="null").stdout
        self.assertRegex(output, r"note +Messages .* none was tried")

    def test_missing_nccl_matters_with_several_gpus(self):
        self.use_simulator()
        self.environment["OMPI_MCA_coll_nccl_library"] = "libabsent.so"
        self.assertRegex(self.tool("doctor").stdout, r"note +NCCL +libabsent.so")
        output = self.tool("doctor", status=1, ONC_SIM_DEVICES="2").stdout
        self.assertRegex(output, r"(?s)PROBLEM +NCCL +libabsent.so.*coll_nccl_library")
        self.assertRegex(output, r"PROBLEM +Route .*4 MiB staged")

    def test_driver_that_does_not_start(self):
        self.use_simulator(fail="cuInit")
        self.assertRegex(self.tool("doctor", status=1).stdout, r"PROBLEM +Driver .*\n.*nvidia-smi")

    def test_no_peer_access(self):
        self.use_simulator(devices=2, fail="cuDeviceCanAccessPeer")
        self.assertIn("none between GPUs 0-1", self.tool("doctor", status=None).stdout)

    def test_failing_kernel(self):
        self.use_simulator(fail="kernel")
        self.assertRegex(self.tool("doctor", status=1).stdout, r"PROBLEM +Self-test +MPI_Allreduce")

    def test_excluded_plugin(self):
        self.use_gpu()
        output = self.tool("doctor", status=1, OMPI_MCA_coll="^nccl").stdout
        self.assertRegex(output, r"PROBLEM +Plug-ins +Open MPI did not load our coll/nccl")
        self.assertNotIn("right results", output)

    def test_hooks_switched_off(self):
        self.use_gpu()
        output = self.tool("doctor", status=1, OMPI_MCA_accelerator_cuda_hooks="0").stdout
        self.assertRegex(output, r"PROBLEM +Driver +.*accelerator_cuda_hooks is false")

    def test_rank_without_gpu(self):
        self.use_simulator()
        blind = [":", "-np", "1", "env", "CUDA_VISIBLE_DEVICES=", "ompi-nccl", "doctor"]
        output = self.start(*mpirun(1), "ompi-nccl", "doctor", *blind, status=1).stdout
        self.assertRegex(output, r"PROBLEM +Placement +no GPU for rank 1")
        self.assertRegex(output, r"(?m)^1 .* none ")

    def test_gpus_hidden_from_each_other(self):
        self.use_simulator(devices=2)
        for variable, status in ("ONC_SIM_CGROUP", 1), ("CUDA_VISIBLE_DEVICES", 0):
            first, second = (["env", f"{variable}={n}", "ompi-nccl", "doctor"] for n in (0, 1))
            output = self.start(*mpirun(1), *first, ":", "-np", "1", *second, status=status).stdout
            self.assertEqual("cgroup keeps ranks 0-1" in output, status == 1, output)
            self.assertEqual("--gpus-per-task" in output, status == 1, output)
            self.assertRegex(output, "MPI_Allreduce: .* 4 MiB nccl")

    def test_other_mpirun_on_path(self):
        self.write("other/mpirun", "#!/bin/sh\necho 'mpirun (Open MPI) 3.1.6'\n", 0o755)
        path = f"{self.folder}/other:{self.environment['PATH']}"
        self.assertRegex(
            self.tool("doctor", status=1, PATH=path).stdout, r"PROBLEM +mpirun .*3\.1\.6"
        )
