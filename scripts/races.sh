#!/usr/bin/env bash
# The core's stress tests under ThreadSanitizer. Nothing else sees a data race in the code that the
# model checkers replace: the real thread-local, `Arc`, mutex and condition variable.
set -euo pipefail
cd "$(dirname "$0")/.."

export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/target}/races
host=$(rustc -vV | sed -n 's/^host: //p')
release=$(rustc -vV | sed -n 's/^release: //p')

# std must be built again with the sanitizer, which would otherwise not see its locks, and report
# false races. That needs its source, from rustup or else from conda-forge.
library=lib/rustlib/src/rust/library
if [ ! -d "$(rustc --print sysroot)/$library" ]; then
    source=$(realpath -m "$CARGO_TARGET_DIR/rust-src-$release")
    if [ ! -d "$source/$library" ]; then
        if ! command -v micromamba >/dev/null; then
            echo "Run this first: rustup component add rust-src" >&2
            exit 1
        fi
        micromamba create --quiet --yes --prefix "$source" --channel conda-forge "rust-src=$release"
    fi
    # Cargo has no other way to name a source outside the toolchain.
    export __CARGO_TESTS_ONLY_SRC_ROOT=$source/$library
fi

# Sanitizers are unstable in rustc. With --target, build scripts stay uninstrumented.
export RUSTC_BOOTSTRAP=1 RUSTFLAGS=-Zsanitizer=thread TSAN_OPTIONS=halt_on_error=1
cargo test -Zbuild-std --target "$host" -p leasehold-model --test stress -- "$@"
