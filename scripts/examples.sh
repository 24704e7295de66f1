#!/usr/bin/env bash
# Runs every example, each of which checks its own results, and then the programs in the manual. CUDA
# ones get the test driver.
set -euo pipefail
cd "$(dirname "$0")/.."

target=${CARGO_TARGET_DIR:-target}
library=$(cargo build --quiet --workspace --all-features --examples --message-format=json-render-diagnostics |
    grep -o '[^"]*/libleasehold-[0-9a-f]*\.rlib')
driver=$(impl/test-driver/build.sh)
for source in {model,impl}/examples/*.rs; do
    name=$(basename "$source" .rs)
    echo "== $name"
    LD_LIBRARY_PATH=$driver "$target/debug/examples/$name"
done

# The pages say `no_run`, so that `cargo test` needs no driver.
sed 's/^```rust,no_run$/```rust/' README.md docs/{guide,migration,opencl}.md >"$target/manual.md"
LD_LIBRARY_PATH=$driver rustdoc --test --edition 2024 "$target/manual.md" \
    --extern leasehold="$library" -L "$target/debug/deps"
