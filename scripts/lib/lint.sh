# shellcheck shell=bash
# The linters. Each runs in the root of the source tree.
# shellcheck disable=SC2154  # the folders come from the sibling files

ensure_linters() {
    ensure_packages shellcheck
    # Releases of LLVM disagree on details, so the one that the code was checked with comes first.
    llvm=
    if apt-cache show clang-tidy-14 >/dev/null 2>&1; then llvm=-14; fi
    ensure_packages "clang-format$llvm" "clang-tidy$llvm"
    pip install ruff==0.14.0 mypy==1.18.2
}

# code_files FIND_TEST...
code_files() {
    find .ci autogen.sh collectives compat component config examples messages onesided runtime \
        scripts site streams tests tools -type f \( "$@" \) -print0
}

lint_layers() {
    scripts/check-layers
}

lint_format() {
    code_files -name '*.[ch]' -o -name '*.cpp' -o -name '*.cu' -o -name '*.cuh' |
        xargs -0 "clang-format$llvm" --dry-run --Werror
}

# One file at a time: given several, the analyser reports false va_list faults.
tidy_each() {
    xargs -0 -n 1 -P "$(nproc)" "clang-tidy$llvm" --quiet -p "$build_root/check" "$@"
}

lint_tidy() {
    code_files -name '*.c' | tidy_each
    # These instantiate a template for every op and type, and the analyser would explore each.
    code_files -name '*.cpp' | tidy_each --checks='-clang-analyzer-*'
}

lint_shell() {
    code_files -name '*.sh' -o -executable -exec grep -qE '^#!.*\b(ba)?sh$' {} \; |
        xargs -0 shellcheck
}

lint_python() {
    "$venv/bin/ruff" check --no-cache
}

lint_types() {
    "$venv/bin/mypy" --cache-dir "$build_root/mypy"
}
