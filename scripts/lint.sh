#!/usr/bin/env bash
# Formatting, the manual's links, import circles, clippy, rustdoc, and a check of each feature on its own.
set -euo pipefail
cd "$(dirname "$0")/.."

cargo fmt --all --check
scripts/links.sh README.md CHANGELOG.md docs/*.md
scripts/circles.py impl/src/lib.rs
scripts/circles.py impl/c/src/lib.rs
cargo clippy --workspace --all-targets --all-features -- -D warnings
make doc
grep -q "Available on <strong>crate feature <code>cudnn" "${CARGO_TARGET_DIR:-target}/doc/leasehold/fn.cudnn.html"
RUSTDOCFLAGS="-D warnings" cargo doc --no-deps -p leasehold

each_feature() { # package, folder, features that are always on
    for feature in "" $(sed -n '/^\[features\]/,/^\[dep/s/^\([a-z0-9-]*\) = .*/\1/p' "$2/Cargo.toml"); do
        echo "checking $1 with: ${feature:-no feature}"
        # Clippy is `cargo check` with more warnings.
        cargo clippy --quiet -p "$1" --no-default-features --features "$feature,$3" -- -D warnings
    done
}
each_feature leasehold-model model ""
each_feature leasehold impl detect-cuda-version
echo "checking leasehold with the CUDA 12.0 bindings"
cargo check --quiet -p leasehold --all-features --features cudarc/cuda-12000
