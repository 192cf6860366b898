# shellcheck shell=bash
# Lays out an installation and its Open MPI so that they run from any folder.
# shellcheck disable=SC2154  # source_dir comes from common.sh

# relocatable_copy DIR OPENMPI_PREFIX OUR_PREFIX
relocatable_copy() {
    mkdir -p "$1/openmpi"
    if [ -d "$2/conda-meta" ]; then
        copy_conda_openmpi "$2" "$1/openmpi"
    else
        tar -C "$2" -c --exclude='*.la' --exclude=.complete --exclude=./share/doc --exclude=./share/man \
            --exclude='./include/p*' --exclude='./include/openmpi/o*' . | tar -C "$1/openmpi" -x
    fi
    tar -C "$3" -c --exclude='*.la' --exclude=__pycache__ . | tar -C "$1" -x
    cp "$source_dir/scripts/lib/bundle-env.sh" "$1/env.sh"
    cp "$source_dir/LICENSE" "$1"
    cp "$openmpi_source/LICENSE" "$1/openmpi"
}

# pack DIR TARBALL
pack() {
    mkdir -p "$(dirname "$2")"
    tar -C "$(dirname "$1")" -c --owner=0 --group=0 "$(basename "$1")" | xz -1 -T0 >"$2.part"
    mv "$2.part" "$2"
    say "Wrote $2 ($(du -h "$2" | cut -f1))"
}
