#!/usr/bin/env bash
# gpu-bundle.sh [all|bench|bench-rust]: packs the GPU tests, examples and benchmark for a host that has
# no Rust. `bench` packs only the benchmark, and `bench-rust` leaves out its C++ contenders too.
set -euo pipefail
cd "$(dirname "$0")/.."
target=${CARGO_TARGET_DIR:-target}
bundle=$target/gpu-bundle
contents=${1:-all}
case $contents in
all | bench | bench-rust) ;;
*) echo "usage: $0 [all|bench|bench-rust]" >&2 && exit 2 ;;
esac
rm -rf "$bundle"
mkdir -p "$bundle"

# Builds the targets that the arguments name, and puts each program in the bundle.
pack() {
    cargo build --release "$@" --message-format=json-render-diagnostics |
        sed -n 's/.*"executable":"\([^"]*\)".*/\1/p' |
        while read -r file; do
            name=$(basename "$file")
            case $file in
            */deps/*) strip -o "$bundle/tests/${name%-*}" "$file" ;;
            */examples/*) strip -o "$bundle/examples/$name" "$file" ;;
            *) strip -o "$bundle/$name" "$file" ;;
            esac
        done
}

if [ "$contents" = all ]; then
    mkdir "$bundle"/{tests,examples}
    pack -p leasehold -p leasehold-bench --all-features --test cuda --test opencl --examples --bins
    cargo build --release -p leasehold-fixtures --lib
    strip -o "$bundle/plugin.so" "$target/release/libleasehold_plugin.so"
    cp scripts/gpu-exits.sh "$bundle/exits"
else
    pack -p leasehold-bench --bins
fi
if [ "$contents" != bench-rust ]; then
    mkdir "$bundle/c"
    cp -R impl/c/{bench,examples,tests} "$bundle/c"
    archive=$(impl/c/package/dist.sh)
    cp "$archive" "$bundle/c/leasehold.tar.gz"
    mkdir "$bundle/c/installed"
    tar -C "$bundle/c/installed" --strip-components=1 -xf "$archive"
fi
cp scripts/gpu-run.sh "$bundle/run"
tar -C "$target" -czf "$bundle.tar.gz" gpu-bundle
echo "Copy $bundle.tar.gz to the GPU host, unpack it, and start gpu-bundle/run."
