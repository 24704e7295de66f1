#!/usr/bin/env bash
# Runs the core's tests for aarch64 under qemu, and checks the builds for aarch64 and Windows.
set -euo pipefail
cd "$(dirname "$0")/.."

arm=aarch64-unknown-linux-gnu windows=x86_64-pc-windows-msvc
missing=()
for target in $arm $windows; do
    [ -d "$(rustc --print target-libdir --target "$target")" ] || missing+=("rustup target add $target")
done
command -v aarch64-linux-gnu-gcc >/dev/null || missing+=("apt-get install gcc-aarch64-linux-gnu libc6-dev-arm64-cross")
command -v qemu-aarch64 >/dev/null || missing+=("apt-get install qemu-user")
if [ ${#missing[@]} -gt 0 ]; then
    printf 'Run this first: %s\n' "${missing[@]}" >&2
    exit 1
fi

export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER="qemu-aarch64 -L /usr/aarch64-linux-gnu"
echo "Skipping the tests of host memory: under qemu their many threads take gigabytes."
cargo test --target $arm -p leasehold-model --all-features --test behaviour --test stress --test tracing
for target in $arm $windows; do
    RUSTFLAGS="-D warnings" cargo check --target "$target" -p leasehold --all-features
done
