# shellcheck shell=bash
# Installs what is missing from the system's packages and from PyPI.
# shellcheck disable=SC2154  # cache_dir comes from common.sh

# ensure_packages NAME...
ensure_packages() {
    command -v apt-get >/dev/null ||
        die "this script sets up Debian and Ubuntu; docs/install.md covers other systems"
    local name missing=()
    for name; do
        # shellcheck disable=SC2016  # dpkg-query expands this field
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$name" 2>/dev/null) == installed* ]] ||
            missing+=("$name")
    done
    [ ${#missing[@]} -eq 0 ] && return
    say "Installing ${missing[*]}"
    logged "$cache_dir/logs/apt.log" apt_install "${missing[@]}"
}

# An unreachable third-party source fails the update, but need not stop the installation.
apt_install() {
    as_root apt-get update
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends "$@"
}

# pip ARGUMENT...: runs pip in a private environment, whose programs are in $venv/bin.
venv=$cache_dir/venv
pip() {
    [ -x "$venv/bin/pip" ] || logged "$cache_dir/logs/pip.log" python3 -m venv "$venv"
    logged "$cache_dir/logs/pip.log" "$venv/bin/pip" "$@"
}
