# shellcheck shell=bash
# Steps that the installation tests share. They need no network, so they also serve inside a
# Debian root and on an offline GPU node.
# shellcheck disable=SC2154  # the caller sets cuda_dir, and common.sh source_dir

skip() {
    echo "$*"
    exit 77
}

# Moves to an empty folder outside the checkout, $work, which goes when the shell exits.
enter_work_folder() {
    work=$(mktemp -d)
    trap 'chmod -R u+w "$work"; rm -rf "$work"' EXIT
    cd "$work" || exit
}

# unpack TARBALL: into ./source
unpack() {
    mkdir source
    tar -xf "$1" -C source --strip-components=1
}

# install_source CONFIGURE_OPTION...: installs ./source into ./prefix, and puts that on PATH.
install_source() {
    env -C source ./configure --prefix="$work/prefix" "$@"
    make -C source -j "$(nproc)"
    make -C source install
    prepend PATH "$work/prefix/bin"
}

# Debian's UCX has no CUDA. Open MPI takes it without a fast network only if told to.
try_messages_over_ucx() {
    UCX_TLS=self,posix OMPI_MCA_pml=ucx OMPI_MCA_pml_ucx_tls=any OMPI_MCA_pml_ucx_devices=any \
        try_allreduce "ompi-nccl run mpirun" --send
}

# With the flags of the installed pkg-config file, allreduce.c also makes a call in stream order.
try_stream_order() {
    local flags
    flags=$(PKG_CONFIG_PATH=$work/prefix/lib/pkgconfig pkg-config --cflags --libs ompi-nccl-stream)
    MORE_FLAGS="-DSTREAM_ORDER $flags" try_allreduce "ompi-nccl run mpirun"
}

# compile_allreduce PROGRAM: with the mpicc on PATH.
compile_allreduce() {
    local flags
    read -ra flags <<<"${MORE_FLAGS-}"
    mpicc -o "$1" "$source_dir/tests/install/allreduce.c" "${flags[@]}" \
        -I"$cuda_dir/include" -L"$cuda_dir/lib64/stubs" -lcuda
}

# try_allreduce LAUNCHER [--send]: with the mpicc and mpirun on PATH. A warning is a failure.
try_allreduce() {
    local launcher
    read -ra launcher <<<"$1"
    compile_allreduce allreduce
    timeout 120 "${launcher[@]}" -np 3 --oversubscribe --bind-to none --mca mpi_yield_when_idle 1 \
        ./allreduce "${@:2}" 2>errors || die "the Allreduce failed: $(cat errors)"
    [ ! -s errors ] || die "the Allreduce printed warnings: $(cat errors)"
}
