# shellcheck shell=bash
# Building for another Open MPI, and what is then tried on it. Needs tests/install/lib/steps.sh.
# shellcheck disable=SC2154  # the caller sets work, inputs, cuda_dir and nccl_dir

# build_with_tests CONFIGURE_OPTION...: from the folder $inputs into ./prefix.
# The kernels come ready-made, since nvcc refuses the newest compilers and the simulator ignores them.
build_with_tests() {
    unpack "$inputs/dist.tar.gz"
    env -C source ./configure --prefix="$work/prefix" --with-cuda="$cuda_dir" --with-nccl="$nccl_dir" \
        --with-cuda-arch=90 --enable-werror "$@"
    cp "$inputs"/*.fatbin source/runtime
    local parts="compat runtime messages component collectives onesided streams tools"
    make -C source -j "$(nproc)" SUBDIRS="$parts tests/mpi"
    make -C source install SUBDIRS="$parts"
    prepend PATH "$work/prefix/bin"
}

# mpirun_tests OPTION...
mpirun_tests() {
    source/tests/mpi/run --driver sim --sim-lib "$inputs/simulator" --programs source/tests/mpi \
        -j $((($(nproc) + 1) / 2)) "$@"
}

# Strict mode makes any call that is staged an error.
try_fortran() {
    local binding
    for binding in MPIF_H MODULE F08; do
        mpifort -D$binding -fallow-argument-mismatch -w -o fortran "$source_dir/tests/clusters/fortran.F90" \
            -L"$cuda_dir/lib64/stubs" -lcuda
        LD_LIBRARY_PATH=$inputs/simulator timeout 120 ompi-nccl run --strict mpirun -np 3 --oversubscribe \
            --bind-to none --mca mpi_yield_when_idle 1 ./fortran | grep 'Fortran: correct'
    done
}

# The plug-ins must say once that they stay off, and the program must work.
try_standard_abi() {
    # Debian has the data for this name of the compiler wrapper, but not the link.
    ln -s "$(command -v opal_wrapper)" mpicc_abi
    ./mpicc_abi -o standard_abi "$source_dir/tests/clusters/standard_abi.c"
    LD_LIBRARY_PATH=$inputs/simulator timeout 120 ompi-nccl run mpirun -np 3 --oversubscribe \
        --bind-to none ./standard_abi 2>errors || die "the program failed: $(cat errors)"
    [ "$(grep -c 'linked by mpicc_abi' errors)" -eq 1 ] || die "expected one notice: $(cat errors)"
}

try_module_file() (
    PATH=/usr/bin
    # shellcheck disable=SC1091
    source /usr/share/modules/init/bash
    module use "$work/prefix/share/modulefiles"
    module load ompi-nccl
    pkg-config --exists ompi-nccl-stream
    ompi-nccl --version
    LD_LIBRARY_PATH=$inputs/simulator OMPI_MCA_btl=self,sm try_allreduce mpirun --send
)
