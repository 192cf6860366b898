# shellcheck shell=bash
# The ways to install from source. Each leaves an installation in ./prefix and its Open MPI on PATH.
# shellcheck disable=SC2154  # the folders and options come from scripts/lib

plain_prefix=$cache_dir/openmpi-plain

# make_dist BUILD: sets dist to the release tarball.
make_dist() {
    rm -f "$build_root/$1"/ompi-nccl-*.tar.gz
    logged "$build_root/$1/dist.log" make -C "$build_root/$1" dist
    dist=$(echo "$build_root/$1"/ompi-nccl-*.tar.gz)
}

install_from_tarball() {
    unpack "$dist"
    prepend PATH "$openmpi_prefix/bin"
    install_source --disable-tests "${cuda_options[@]}"
}

install_from_clone() {
    [ -e "$source_dir/.git" ] || skip "$source_dir is not a git checkout"
    git clone "file://$source_dir" source
    source/autogen.sh
    prepend PATH "$openmpi_prefix/bin"
    install_source --disable-tests "${cuda_options[@]}" "${ompi_options[@]}"
}

ensure_plain_openmpi() {
    build_openmpi "$plain_prefix" --without-cuda
}

install_on_plain_openmpi() {
    ensure_plain_openmpi
    unpack "$dist"
    prepend PATH "$plain_prefix/bin"
    install_source --disable-tests "${cuda_options[@]}" --with-ompi-source="$openmpi_tarball" \
        OMPI_HEADER_CACHE="$cache_dir/headers"
}
