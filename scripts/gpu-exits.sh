#!/usr/bin/env bash
# gpu-exits.sh BUNDLE COUNT [CMAKE OPTION...]: runs COUNT exits beside busy workers, several at once, and fails unless
# all have status 0. None calls guard_exit. On a GPU host, start it as `gpu-bundle/run exits`.
#
# Half are the cells of impl/tests/cuda/exit/matrix.rs, in Rust. Half are the C++ programs of impl/c/tests/exit, which
# this builds with the host's cuBLAS, shared and static. LEASEHOLD_EXITS_AT_ONCE sets how many run side by side.
set -euo pipefail
bundle=$(realpath "$1") count=$2
shift 2
build=$(mktemp -d)
trap 'rm -rf "$build"' EXIT
export bundle build LEASEHOLD_PLUGIN=$bundle/plugin.so
unset LEASEHOLD_GUARD_EXIT
ulimit -c 0

cmake -S "$bundle/c/tests/exit" -B "$build" -Dleasehold_DIR="$bundle/c/installed/lib/cmake/leasehold" \
    -DCMAKE_RULE_MESSAGES=OFF -DCMAKE_TARGET_MESSAGES=OFF --log-level=WARNING "$@"
cmake --build "$build" --parallel "$(nproc)"

# Runs the exit with this number. Prints its kind and how it ended, and on stderr what a failed one has said.
run_one() {
    local turn=$(($1 / 2)) status=0 kind command output
    local forms=(shared static) seed=$((turn / 4))
    local form=${forms[turn % 2]}
    if (($1 % 2 == 0)); then
        # 37 shares no factor with the 108 cells, so a short run is spread over them and a long one has them all.
        kind=Rust command=(env LEASEHOLD_CASE=exit::matrix::cell LEASEHOLD_SEED=$((turn * 37)) "$bundle/tests/cuda")
    elif ((turn / 2 % 2 == 0)); then
        ((turn / 32 % 2 == 0)) || form=${form/shared/indirect}
        kind="C++ program, $form" command=("$build/exit-$form" "$seed")
    else
        kind="C++ plugin, $form" command=("$build/exit-host" "$seed" "$build/libexit-plugin-$form.so")
    fi
    output=$(timeout --signal=KILL 120 "${command[@]}" 2>&1) || status=$?
    echo "$kind: status $status"
    [ "$status" -eq 0 ] || echo "${command[*]}: status $status: $output" >&2
}
export -f run_one

# A failure is printed at once, so a run that is cut short still tells how far it got without one.
ended=0
# shellcheck disable=SC2016
seq 0 $((count - 1)) | xargs -P "${LEASEHOLD_EXITS_AT_ONCE:-24}" -n 1 bash -c 'run_one "$0"' |
    tee "$build/ends" | while read -r _; do ((++ended % 50)) || echo "$ended exits have ended"; done
sort "$build/ends" | uniq -c
clean=$(grep -c ': status 0$' "$build/ends" || true)
echo "status 0 in $clean exits of $count"
[ "$clean" -eq "$count" ] && [ "$count" -gt 0 ]
