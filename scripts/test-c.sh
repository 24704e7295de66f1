#!/usr/bin/env bash
# The C and C++ clients on the test driver: with the library as it is installed, and under
# AddressSanitizer.
set -euo pipefail
cd "$(dirname "$0")/.."
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
host=$(rustc -vV | sed -n 's/^host: //p')

prefix=$(impl/c/package/stage.sh)
impl/c/tests/headers.sh "$prefix"

# Sanitizers are unstable in rustc. The C compiler's own runtime serves both languages.
RUSTC_BOOTSTRAP=1 RUSTFLAGS="-Zsanitizer=address" cargo build --quiet -p leasehold-c \
    --target "$host" --target-dir "$target/sanitize"
impl/c/package/seal.sh "$target/sanitize/$host/debug/libleasehold_c.a" "$target/c/sanitized.a"

driver=$(impl/test-driver/build.sh)
LD_LIBRARY_PATH=$driver impl/c/tests/run.sh "$prefix" "$target/c/tests" \
    -DTEST_DRIVER="$driver" -DSANITIZED_LEASEHOLD="$target/c/sanitized.a"
