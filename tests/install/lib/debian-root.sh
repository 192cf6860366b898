# shellcheck shell=bash
# Cached debootstrap roots, in which a test may install anything without a trace.
# shellcheck disable=SC2154  # the folders come from scripts/lib

# The index of Debian's testing suite expires after a week, so a mirror that is a snapshot has an
# old one. Its signature is still checked.
bootstrap_root() {
    local suite=$1 root=$2
    shift 2
    as_root rm -rf "$root" &&
        as_root debootstrap --variant=minbase "$suite" "$root" "$(debian_mirror)" sid &&
        as_root env DEBIAN_FRONTEND=noninteractive chroot "$root" sh -c \
            "apt-get -o Acquire::Check-Valid-Until=false update &&
                apt-get install --yes --no-install-recommends \
                -o Dpkg::Options::=--force-unsafe-io $* && apt-get clean"
}

# ensure_root SUITE PACKAGE...
ensure_root() {
    local suite=$1 root=$cache_dir/root-$1
    as_root unshare --mount true || skip "this machine does not allow mounts, which a root needs"
    [ "$(cat "$root.complete" 2>/dev/null)" = "$*" ] && return
    ensure_packages debootstrap debian-archive-keyring
    say "Making a Debian $suite root in $root (a few minutes, once)"
    logged "$cache_dir/logs/root-$suite.log" bootstrap_root "$suite" "$root" "${@:2}"
    echo "$*" >"$root.complete"
}

# ensure_debian SUITE: a root with Open MPI and what the tests use beside it.
ensure_debian() {
    local packages=(build-essential python3 openmpi-bin libopenmpi-dev pkgconf iproute2 gfortran)
    case $1 in
    forky) packages+=(libpmix-dev) ;;
    trixie)
        packages+=(debhelper dh-python environment-modules munge slurm-client slurmctld slurmd
            slurm-wlm-basic-plugins)
        ;;
    esac
    ensure_root "$1" "${packages[@]}"
}

# in_root SUITE COMMAND...: inside, /input holds $work, the sources and the CUDA toolkit.
in_root() {
    local suite=$1
    shift
    as_root unshare --mount --pid --fork "$source_dir/tests/install/lib/enter-root" \
        "$cache_dir/root-$suite" "$work" "$source_dir" "$cuda_dir" "$nccl_dir" \
        env -i PATH=/usr/sbin:/usr/bin HOME=/root OMPI_NCCL_CUDA_ARCH="$cuda_arch" "$@"
}
