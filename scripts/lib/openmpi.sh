# shellcheck shell=bash
# Fetches, builds and caches the Open MPI that the scripts use.
# shellcheck disable=SC2154  # cache_dir and cuda_dir come from the sibling files

openmpi_version=5.0.7
openmpi_sha256=97f10c04e9b9a1771db3fd005009e4c07afa3ce739f940e41eb0fc7397cb9473
openmpi_tarball=$cache_dir/openmpi-$openmpi_version.tar.xz
openmpi_source=$cache_dir/openmpi-$openmpi_version
openmpi_prefix=$cache_dir/openmpi-cuda
openmpi_options=()

# Before ensure_openmpi. The bindings take minutes to build, so they are left out by default.
use_fortran_bindings() {
    ensure_packages gfortran
    openmpi_prefix+=-fortran
    openmpi_options=(--enable-mpi-fortran=usempif08)
}

# DEBIAN_MIRROR, else the mirror that apt uses, else (on Ubuntu) the one that debootstrap would.
debian_mirror() {
    local mirror
    # shellcheck disable=SC2016  # apt expands these fields
    mirror=${DEBIAN_MIRROR:-$(apt-get indextargets --format '$(LABEL) $(REPO_URI)' |
        awk '$1 == "Debian" && NF == 2 && !found++ { print $2 }')}
    if [ -z "$mirror" ]; then
        ensure_packages debootstrap
        mirror=$(sed -n 's/^DEF_MIRROR="\(.*\)"$/\1/p' /usr/sbin/debootstrap)
    fi
    [ -n "$mirror" ] || die "found no Debian mirror; set DEBIAN_MIRROR to the URL of one"
    echo "$mirror"
}

# Debian 13's source package is the upstream release with PMIx and PRRTE inside.
# The checksum vouches for it, so the private package list needs no keyring.
download_from_debian() {
    local apt=$cache_dir/apt
    local options=(-o "Dir::Etc::SourceList=$apt/sources.list" -o "Dir::Etc::SourceParts=$apt/none"
        -o "Dir::State::Lists=$apt/lists" -o "Dir::Cache=$apt/cache")
    mkdir -p "$apt/none" "$apt/lists/partial" "$apt/cache"
    echo "deb-src [trusted=yes] $1 trixie main" >"$apt/sources.list"
    apt-get "${options[@]}" update &&
        (cd "$apt" && apt-get "${options[@]}" source --download-only openmpi) &&
        mv "$apt/openmpi_$openmpi_version".orig.tar.* "$openmpi_tarball"
}

fetch_openmpi() {
    [ -d "$openmpi_source" ] && [ -f "$openmpi_tarball" ] && return
    if [ ! -f "$openmpi_tarball" ]; then
        local mirror
        mirror=$(debian_mirror)
        say "Fetching the source of Open MPI $openmpi_version"
        logged "$cache_dir/logs/fetch.log" download_from_debian "$mirror"
    fi
    echo "$openmpi_sha256  $openmpi_tarball" | sha256sum --check --quiet ||
        die "$openmpi_tarball is damaged; delete it and run this again"
    rm -rf "$openmpi_source" "$openmpi_source.part"
    mkdir "$openmpi_source.part"
    tar -xf "$openmpi_tarball" -C "$openmpi_source.part" --strip-components=1
    mv "$openmpi_source.part" "$openmpi_source"
}

compile_openmpi() (
    local prefix=$1
    shift
    rm -rf "$prefix.build"
    mkdir -p "$prefix.build"
    cd "$prefix.build" &&
        "$openmpi_source/configure" --prefix="$prefix" --with-pmix=internal --with-prrte=internal \
            --disable-mpi-fortran --disable-oshmem --disable-sphinx --disable-io-romio \
            --disable-dependency-tracking "$@" &&
        make -j "$(nproc)" && make install && rm -rf "$prefix.build"
)

# build_openmpi PREFIX CONFIGURE_OPTION...
build_openmpi() {
    [ -f "$1/.complete" ] && return
    fetch_openmpi
    say "Building Open MPI $openmpi_version into $1 (about 9 minutes on 2 cores, once)"
    logged "$cache_dir/logs/$(basename "$1").log" compile_openmpi "$@"
    touch "$1/.complete"
}

ensure_openmpi() {
    fetch_openmpi
    build_openmpi "$openmpi_prefix" --with-devel-headers "${openmpi_options[@]}" \
        --with-cuda="$cuda_dir" --with-cuda-libdir="$cuda_dir/lib64/stubs"
    # Open MPI's own CUDA components link libcuda, and would complain on a node without a driver.
    local quiet='mca_base_component_show_load_errors = ^accelerator/cuda,btl/smcuda,rcache/gpusm,rcache/rgpusm'
    local file=$openmpi_prefix/etc/openmpi-mca-params.conf
    # Another checkout's jobs may be reading it.
    grep -qxF "$quiet" "$file" || echo "$quiet" >"$file"
}
