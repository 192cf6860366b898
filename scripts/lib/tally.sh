# shellcheck shell=bash
# Runs tests and counts their outcomes. The caller sets log_dir, which keeps their output.
# shellcheck disable=SC2154

passed=0 failed=0 skipped=0
failures=()

# Sets status. Unlike `if` or `||`, this leaves `set -e` in force inside the command.
attempt() {
    set +e
    (
        set -e
        "$@"
    )
    status=$?
    set -e
}

# step NAME COMMAND...: one test, which skips by printing its reason and exiting with 77.
step() {
    local name=$1 log=$log_dir/${1//[ \/]/-}.log started=$SECONDS
    shift
    mkdir -p "$log_dir"
    attempt "$@" >"$log" 2>&1
    case $status in
    0)
        passed=$((passed + 1))
        echo "PASS $name ($((SECONDS - started)) s)"
        ;;
    77) count_skip "$name" "$(tail -n 1 "$log")" ;;
    *)
        tail -n 60 "$log"
        count_failure "$name" "the whole output is in $log"
        ;;
    esac
}

# suite NAME COMMAND...: a runner that ends with its own totals, which are added to ours.
# Callers start only suites that can run here, so one in which nothing passes has failed.
suite() {
    local name=$1 log=$log_dir/${1//[ \/]/-}.log
    local totals='([0-9]+) passed, ([0-9]+) failed, ([0-9]+) skipped'
    shift
    mkdir -p "$log_dir"
    say "$name"
    attempt tee_to "$log" "$@"
    if [[ ! $(tail -n 1 "$log") =~ $totals ]]; then
        count_failure "$name" "it ended without its totals"
        return
    fi
    passed=$((passed + BASH_REMATCH[1]))
    failed=$((failed + BASH_REMATCH[2]))
    skipped=$((skipped + BASH_REMATCH[3]))
    if [ "${BASH_REMATCH[2]}" -gt 0 ]; then
        failures+=("$name"$'\n'"$(failures_in "$log")")
    elif [ "${BASH_REMATCH[1]}" -eq 0 ] && [[ $status == 0 || $status == 77 ]]; then
        count_failure "$name" "nothing was tested"
    elif [ "$status" -ne 0 ]; then
        count_failure "$name" "it exited with status $status"
    fi
}

# The summary repeats a suite's failures, since a log of the whole run may be cut to its end.
failures_in() {
    awk '/^(failed |FAIL)/ { left = 30 } /^(passed |skipped |PASS)/ { left = 0 }
        left-- > 0 { print "    " substr($0, 1, 200) }' "$1"
}

tee_to() {
    "${@:2}" 2>&1 | tee "$1"
}

count_skip() {
    skipped=$((skipped + 1))
    echo "SKIP $1: $2"
}

count_failure() {
    failed=$((failed + 1))
    failures+=("$1")
    echo "FAIL $1: $2"
}

# Prints the totals. The status is 1 if a test failed, and 77 if all were skipped.
summary() {
    local verdict=0
    if [ "$failed" -gt 0 ]; then
        verdict=1
        printf 'Failed: %s\n' "${failures[@]}"
    elif [ "$passed" -eq 0 ]; then
        verdict=77
        echo "Nothing was tested: every test was skipped."
    fi
    echo "$passed passed, $failed failed, $skipped skipped"
    return "$verdict"
}
