#!/usr/bin/env bash
# Runs a GPU bundle: run [examples] [cuda] [opencl] [c] [exits] [sanitizer] [bench]. With no argument, all.
# A list narrows a part: cuda=load::,full:: runs the tests whose names contain either word, as
# opencl= does, and bench=sweep,load runs those sections of the benchmark. Arguments that begin
# with -- go to the benchmark, as in: run bench=sweep --language=rust --threads=16,32
# exits=100 runs that many exits beside busy workers, and not 1,000.
# The benchmark writes gpu.json to LEASEHOLD_BENCH_OUT, or to the current folder.
set -u
here=$(cd "$(dirname "$0")" && pwd)
export LEASEHOLD_GPU=1 LEASEHOLD_PLUGIN=$here/plugin.so
build=$(mktemp -d)
trap 'rm -rf "$build"' EXIT
passed=0 failed=0 skipped=0

step() {
    echo "== ${*#"$here"/}"
    if "$@"; then passed=$((passed + 1)); else echo "== FAILED" && failed=$((failed + 1)); fi
}

skip() {
    echo "== SKIPPED: $1"
    skipped=$((skipped + 1))
}

# Runs a suite whole, or once for each filter. A filter that selects nothing is a failure.
suite() {
    local program=$here/tests/$1 filter
    shift
    [ $# -gt 0 ] || step "$program"
    for filter; do
        if [ -n "$("$program" --list "$filter")" ]; then
            step "$program" "$filter"
        else
            echo "== FAILED: no test matches $filter" && failed=$((failed + 1))
        fi
    done
}

# Runs the benchmark, with its C++ contenders where they are wanted and nvcc can build them.
bench() {
    local lib=$here/c/installed/lib
    if [[ " $* " != *" --language=rust "* && -d $lib ]] && command -v nvcc >/dev/null; then
        export LEASEHOLD_CPP=$build/contenders.so
        step nvcc -O2 --shared -Xcompiler=-fPIC -cudart none "$here"/c/bench/*.cpp -o "$LEASEHOLD_CPP" \
            -I"$lib/../include" -L"$lib" -Xlinker=-rpath,"$lib" -lleasehold -lcublas
    fi
    step "$here/gpu-bench" "${LEASEHOLD_BENCH_OUT:-.}/gpu.json" "$@"
}

# The benchmark includes PyTorch where Python has it.
if torch=$(python3 -c 'import importlib.util as u; print(u.find_spec("torch").origin)' 2>/dev/null); then
    export LEASEHOLD_TORCH=${LEASEHOLD_TORCH-${torch%/*}/lib/libtorch_cuda.so}
fi

parts=() options=()
for argument; do
    if [[ $argument == --* ]]; then options+=("$argument"); else parts+=("$argument"); fi
done
[ ${#parts[@]} -gt 0 ] || parts=(examples cuda opencl c exits sanitizer bench)
for argument in "${parts[@]}"; do
    part=${argument%%=*} filters=()
    [ "$part" = "$argument" ] || IFS=, read -ra filters <<<"${argument#*=}"
    case $part in
    examples) for example in "$here"/examples/*; do step "$example"; done ;;
    cuda | opencl) suite "$part" "${filters[@]}" ;;
    c)
        if command -v nvcc >/dev/null && command -v cmake >/dev/null; then
            step "$here/c/tests/run.sh" "$here/c/leasehold.tar.gz" "$build/c"
        else
            skip "the C and C++ clients need nvcc and cmake on the PATH"
        fi
        ;;
    exits)
        if command -v cmake >/dev/null; then
            step "$here/exits" "$here" "${filters[0]:-1000}"
        else
            skip "the exits need cmake on the PATH"
        fi
        ;;
    sanitizer)
        if command -v compute-sanitizer >/dev/null; then
            step compute-sanitizer --leak-check full --error-exitcode 1 "$here/examples/demo"
        else
            skip "compute-sanitizer is not on the PATH"
        fi
        ;;
    bench) bench "${filters[@]}" "${options[@]}" ;;
    *) echo "unknown part: $part" >&2 && exit 2 ;;
    esac
done
echo "$passed passed, $failed failed, $skipped skipped"
[ "$failed" -eq 0 ]
