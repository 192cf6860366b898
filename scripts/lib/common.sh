# shellcheck shell=bash
# Paths and helpers that every script shares.

source_dir=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
cache_dir=${OMPI_NCCL_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/ompi-nccl}
export source_dir cache_dir

say() {
    printf '==> %s\n' "$*" >&2
}

die() {
    printf '%s: %s\n' "$(basename "$0")" "$*" >&2
    exit 1
}

as_root() {
    if [ "$(id -u)" -eq 0 ]; then "$@"; else sudo "$@"; fi
}

# Runs a noisy command; its output is shown only if it fails.
logged() {
    local log=$1
    shift
    mkdir -p "$(dirname "$log")"
    if ! "$@" >"$log" 2>&1; then
        tail -n 40 "$log" >&2
        die "'$*' failed; the whole output is in $log"
    fi
}

have_gpu() {
    nvidia-smi -L 2>/dev/null | grep -q '^GPU'
}

# prepend VARIABLE DIR: extends a search path.
prepend() {
    export "$1=$2${!1:+:${!1}}"
}

# Prints the comment at the top of the calling script.
usage() {
    sed -n '2,/^[^#]/s/^# \?//p' "$0"
}

help_if_asked() {
    if [[ ${1-} == -h || ${1-} == --help ]]; then
        usage
        exit
    fi
}

# For a script whose only argument is an optional folder.
require_at_most_folder() {
    help_if_asked "$@"
    [[ $# -le 1 && ${1-} != -* ]] || die "unexpected arguments '$*'; see --help"
}

# require_functions KIND NAME...: each argument must select a function KIND_NAME.
require_functions() {
    local name
    for name in "${@:2}"; do
        help_if_asked "$name"
        declare -F "$1_$name" >/dev/null || die "there is no $1 '$name'; --help lists them"
    done
}

# Containers and CI machines often have no other user.
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
