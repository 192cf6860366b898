# shellcheck shell=bash
# conda-forge's packages, among them an Open MPI whose UCX and UCC take CUDA buffers.
# shellcheck disable=SC2154  # cache_dir and openmpi_version come from project.sh

# ensure_conda NAME PACKAGE...: sets conda to the environment.
ensure_conda() {
    conda=$cache_dir/conda-$1
    [ -f "$conda/conda-meta/history" ] ||
        micromamba create --yes --quiet --prefix "$conda" --override-channels --channel conda-forge "${@:2}"
}

ensure_conda_openmpi() {
    ensure_conda openmpi "openmpi=$openmpi_version" ucx ucc cuda-cudart cuda-version=12
}

# copy_conda_openmpi ENVIRONMENT DIR: enough of it to run jobs on one node, without UCC's modules.
copy_conda_openmpi() {
    # What is run or opened by name; the InfiniBand modules are left out.
    mkdir -p "$2"
    (cd "$1" && cp --archive --parents --target-directory "$2" \
        bin/{mpirun,prte,prted,prterun,ompi_info} etc/{openmpi,pmix,prte}-mca-params.conf \
        etc/prte-default-hostfile share/{openmpi,pmix,prte} lib/{openmpi/mca_*,pmix/*.so} \
        lib/ucx/lib{ucm_cuda,uct_cuda,uct_cma}.so*)

    # Then every conda library that those, or an MPI program, link.
    find "$2/bin" "$2/lib" "$1/lib/libmpi.so.40" -xtype f -print0 |
        LD_LIBRARY_PATH=$1/lib xargs -0 ldd |
        awk -v conda="$1/" 'index($3, conda) == 1 { print $1 } END { print "libmpi.so.40" }' |
        sort -u | xargs -I{} cp --dereference "$1/lib/{}" "$2/lib"
    # mpi4py opens this name first, and would otherwise find the node's own MPI.
    ln -s libmpi.so.40 "$2/lib/libmpi.so"

    find "$2/bin" "$2/lib" -type f -exec strip --strip-debug {} +
}
