#!/usr/bin/env bash
# Packs the GPU tests, examples and benchmark for a host that has no Rust. Prints the folder.
set -euo pipefail
cd "$(dirname "$0")/.."
target=${CARGO_TARGET_DIR:-target}
bundle=$target/gpu-bundle
rm -rf "$bundle"
mkdir -p "$bundle"/{tests,examples}

cargo build --release -p leasehold -p leasehold-bench --all-features \
    --test cuda --test opencl --examples --bins --message-format=json-render-diagnostics |
    sed -n 's/.*"executable":"\([^"]*\)".*/\1/p' |
    while read -r file; do
        name=$(basename "$file")
        case $file in
        */deps/*) strip -o "$bundle/tests/${name%-*}" "$file" ;;
        */examples/*) strip -o "$bundle/examples/$name" "$file" ;;
        *) strip -o "$bundle/$name" "$file" ;;
        esac
    done
cargo build --release -p leasehold-fixtures --lib
strip -o "$bundle/plugin.so" "$target/release/libleasehold_plugin.so"
mkdir "$bundle/c"
cp -R impl/c/{bench,examples,tests} "$bundle/c"
prefix=$(impl/c/package/stage.sh)
cp -RL "$prefix" "$bundle/c/installed"
cp scripts/gpu-run.sh "$bundle/run"
tar -C "$target" -czf "$bundle.tar.gz" gpu-bundle
echo "Copy $bundle.tar.gz to the GPU host, unpack it, and start gpu-bundle/run."
