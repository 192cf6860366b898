# shellcheck shell=bash
# Sets up the dependencies and builds this project. Sourcing it brings in the other files here.

source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
source "$source_dir/scripts/lib/packages.sh"
source "$source_dir/scripts/lib/conda.sh"
source "$source_dir/scripts/lib/cuda.sh"
source "$source_dir/scripts/lib/openmpi.sh"

build_root=$(realpath -m "${OMPI_NCCL_BUILD:-$source_dir/build}")

# The compute capabilities of this machine's GPUs. Without one any will do, and one is quickest.
local_cuda_arch() {
    if have_gpu; then
        nvidia-smi --query-gpu=compute_cap --format=csv,noheader | tr -d . | sort -u | paste -sd,
    else
        echo 90
    fi
}

# set_up DEFAULT_ARCHITECTURES: after it, cuda_options and ompi_options are ready for configure.
set_up() {
    ensure_packages build-essential autoconf automake libtool pkg-config python3 python3-venv \
        xz-utils libhwloc-dev libevent-dev zlib1g-dev
    ensure_cuda
    ensure_nccl
    ensure_openmpi
    [ -x "$source_dir/configure" ] || logged "$build_root/autogen.log" "$source_dir/autogen.sh"
    cuda_arch=${OMPI_NCCL_CUDA_ARCH:-$1}
    cuda_options=(--with-cuda="$cuda_dir" --with-nccl="$nccl_dir" --with-cuda-arch="$cuda_arch")
    ompi_options=(--with-ompi="$openmpi_prefix" --with-ompi-source="$openmpi_source")
}

# configure_project NAME: prepares $build_root/NAME, afresh if its options have changed.
configure_project() {
    local dir=$build_root/$1
    local options=(--prefix="$dir/prefix" "${ompi_options[@]}" "${cuda_options[@]}")
    case $1 in
    check | quick | address) ensure_packages check ;;&
    check | quick) options+=(--enable-werror) ;;&
    # Bundles for benchmarks are made from the check build, so it has no assertions.
    quick | address | thread) options+=(--enable-debug) ;;&
    address | thread) options+=(--enable-sanitizer="$1" CFLAGS="-g -O1" CXXFLAGS="-g -O1") ;;
    bundle | bundle-ucx) options+=(--disable-tests) ;;
    esac
    if [ "$(cat "$dir/options" 2>/dev/null)" != "$source_dir ${options[*]}" ]; then
        rm -rf "$dir"
        logged "$dir/configure.log" env -C "$dir" "$source_dir/configure" "${options[@]}"
        echo "$source_dir ${options[*]}" >"$dir/options"
    fi
}

# build_project NAME: builds what has changed there, and installs into its prefix/.
build_project() {
    local dir=$build_root/$1 make=(make -j "$(nproc)")
    say "Building in $dir"
    configure_project "$1"
    if [ "$1" = check ]; then
        # bear records the compiler's command lines for clang-tidy, those of the Check suites too.
        ensure_packages bear
        make=(bear --append -- "${make[@]}" check TESTS=)
    fi
    rm -rf "$dir/prefix"
    logged "$dir/make.log" env -C "$dir" "${make[@]}"
    logged "$dir/install.log" make -C "$dir" install
}

# use_build NAME: puts that build and its Open MPI on PATH.
use_build() {
    prepend PATH "$build_root/$1/prefix/bin:$openmpi_prefix/bin"
    use_cuda_libraries
}

# use_simulator NAME: replaces the CUDA driver and NCCL with that build's stand-ins.
use_simulator() {
    prepend LD_LIBRARY_PATH "$build_root/$1/tests/sim/lib"
}
