#!/bin/sh
# Runs the OpenCL suite and example under AddressSanitizer and LeakSanitizer with a cold kernel
# cache, then checks that leaks made on purpose are still reported.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
cd "$here"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

export LEASEHOLD_SANITIZE=1 RUSTC_BOOTSTRAP=1 RUSTFLAGS=-Zsanitizer=address
# PoCL's LLVM replaces a thread's signal stack, which the sanitizer then fails to unmap.
export ASAN_OPTIONS=detect_leaks=1:use_sigaltstack=0
export LSAN_OPTIONS="suppressions='$here/lsan.supp':print_suppressions=0"
export POCL_CACHE_DIR="$scratch/cache"
host=$(rustc -vV | sed -n 's/^host: //p')

sanitized() {
    cargo "$@" -p leasehold --all-features --target "$host"
}

sanitized test --test opencl
sanitized run --example opencl_threads

export LEASEHOLD_OPENCL_LEAK=nothing
sanitized test --quiet --test opencl
for leak in wrapper lease reference; do
    LEASEHOLD_OPENCL_LEAK=$leak
    if sanitized test --test opencl >"$scratch/log" 2>&1 ||
        ! grep -q 'LeakSanitizer: detected memory leaks' "$scratch/log"; then
        cat "$scratch/log"
        echo "a leaked $leak was not reported" >&2
        exit 1
    fi
    echo "a leaked $leak is reported"
done
