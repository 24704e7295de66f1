#!/usr/bin/env bash
# run.sh LEASEHOLD BUILD [CMAKE OPTION...]: builds the clients and examples in the folder BUILD, and runs
# them. LEASEHOLD is the prefix that libleasehold is installed in, or an archive for FetchContent.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
leasehold=-Dleasehold_DIR=$1/lib/cmake/leasehold build=$2
[ -d "$1" ] || leasehold=-DARCHIVE=$(realpath -e "$1")
shift 2

cmake -S "$here" -B "$build" "$leasehold" \
    -DCMAKE_RULE_MESSAGES=OFF -DCMAKE_TARGET_MESSAGES=OFF --log-level=WARNING "$@"
cmake --build "$build" --parallel "$(nproc)"
cd "$build"
ctest --parallel "$(nproc)" --timeout 120 --output-on-failure --no-tests=error
