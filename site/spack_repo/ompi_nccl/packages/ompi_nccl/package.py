import os

from spack.package import EnvironmentModifications, conflicts, depends_on, license, variant, version
from spack_repo.builtin.build_systems.autotools import AutotoolsPackage
from spack_repo.builtin.build_systems.cuda import CudaPackage


class OmpiNccl(AutotoolsPackage, CudaPackage):
    """Open MPI plug-ins for collectives, messages and one-sided calls on CUDA buffers."""

    # The release tarball is taken from the current folder.
    url = f"file://{os.getcwd()}/ompi-nccl-0.2.0.tar.gz"
    manual_download = True

    license("BSD-3-Clause")
    version("0.2.0")

    variant("cuda", default=True, description="Build with CUDA")
    conflicts("~cuda")

    depends_on("c", type="build")
    depends_on("cxx", type="build")
    depends_on("pkgconfig", type="build")
    depends_on("python@3.9:", type=("build", "run"))
    depends_on("cuda@12:")
    depends_on("nccl@2.18:")
    depends_on("hwloc@2:")
    depends_on("libevent")
    depends_on("openmpi@4.1,5.0.2:5.0,6.0")

    def configure_args(self) -> "list[str]":
        openmpi = self.spec["openmpi"]
        options = [
            "--disable-tests",
            f"--with-ompi={openmpi.prefix}",
            f"--with-cuda={self.spec['cuda'].prefix}",
            f"--with-nccl={self.spec['nccl'].prefix}",
        ]
        if not self.spec.satisfies("cuda_arch=none"):
            options.append("--with-cuda-arch=" + ",".join(self.spec.variants["cuda_arch"].value))
        # Spack's Open MPI lacks the internal headers, so they come from its source.
        if not openmpi.external:
            openmpi.package.do_stage()
            options.append(f"--with-ompi-source={openmpi.package.stage.source_path}")
        return options

    def setup_run_environment(self, env: EnvironmentModifications) -> None:
        path = "OMPI_MCA_mca_base_component_path"
        env.append_path(path, "SYSTEM_DEFAULT")
        env.append_path(path, "USER_DEFAULT")
        env.prepend_path(path, self.prefix.lib.join("ompi-nccl"))
        env.set("PMIX_MCA_mca_base_component_path", ":")
