#!/usr/bin/env bash
# run.sh PREFIX BUILD [CMAKE OPTION...]: builds the clients and examples in the folder BUILD, against the
# libleasehold that is installed in PREFIX, and runs them.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
prefix=$1 build=$2
shift 2

cmake -S "$here" -B "$build" -Dleasehold_DIR="$prefix/lib/cmake/leasehold" \
    -DCMAKE_RULE_MESSAGES=OFF -DCMAKE_TARGET_MESSAGES=OFF --log-level=WARNING "$@"
cmake --build "$build" --parallel "$(nproc)"
cd "$build"
ctest --parallel "$(nproc)" --timeout 120 --output-on-failure --no-tests=error
