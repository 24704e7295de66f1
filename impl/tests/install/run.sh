#!/usr/bin/env bash
# Builds user.rs as a new crate outside the checkout, in each way that a user can depend on
# Leasehold, and runs it on the test driver. Uncommitted changes count. Nothing is published.
set -euo pipefail

root=$(cd "$(dirname "$0")/../../.." && pwd)
driver=$("$root/impl/test-driver/build.sh")
work=$(mktemp -d "${TMPDIR:-/tmp}/leasehold-install-XXXXXXXX")
# Cargo names its clone after the repository, so a unique name lets us remove just that clone.
name=$(basename "$work")
repository=$work/$name
trap 'rm -rf "$work" "${CARGO_HOME:-$HOME/.cargo}"/git/{db,checkouts}/"$name"-*' EXIT

# shellcheck disable=SC2046
unset CUDARC_CUDA_VERSION RUSTFLAGS CARGO_ENCODED_RUSTFLAGS $(git rev-parse --local-env-vars)
export CARGO_TARGET_DIR=$work/target CARGO_INCREMENTAL=0 CARGO_PROFILE_DEV_DEBUG=false
# Where cudarc looks for libraries to link.
CUDA_HOME=$(dirname "$driver")
export CUDA_HOME

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

# Unpacks what `cargo package` makes of both crates.
package() {
    cd "$repository"
    cargo package --quiet --no-verify -p leasehold-model -p leasehold
    for crate in leasehold leasehold-model; do
        mkdir "$work/$crate"
        tar -C "$work/$crate" --strip-components=1 -xf "$CARGO_TARGET_DIR/package/$crate"-[0-9]*.crate
        for file in README.md LICENSE-APACHE LICENSE-MIT; do
            [ -s "$work/$crate/$file" ] || fail "the package $crate lacks $file"
        done
        "$root/scripts/links.sh" "$work/$crate/README.md" || fail "the README of $crate has a broken link"
    done
}

# new_crate SOURCE [MORE]: the user's crate, which takes Leasehold from SOURCE.
new_crate() {
    mkdir -p "$work/user/src"
    cd "$work/user"
    cp "$root/impl/tests/install/user.rs" src/main.rs
    # The same versions of other crates as the rest of the tests have.
    cp "$root/Cargo.lock" .
    cat >Cargo.toml <<EOF
[package]
name = "user"
edition = "2024"

[workspace]

[features]
libraries = ["leasehold/cublaslt", "leasehold/cusolver", "leasehold/cusparse", "leasehold/cudnn"]

[dependencies]
leasehold = { $1 }
cudarc = { version = "0.19", default-features = false, features = ["std", "cublas"], optional = true }

${2:-}
EOF
}

# check TITLE loaded|linked FEATURES [BINDINGS]
check() {
    local program=$CARGO_TARGET_DIR/debug/user output needed mode=loaded
    cargo build --quiet --features "$3" || fail "$1: it does not build"
    output=$(LD_LIBRARY_PATH=$driver timeout 60 "$program") || fail "$1: it does not run"
    [[ $output == "right product, bindings ${4:-}"* ]] || fail "$1: it printed '$output'"
    needed=$(LD_LIBRARY_PATH=$driver ldd "$program")
    [[ $needed != *"$driver/"* ]] || mode=linked
    [ "$mode" = "$2" ] || fail "$1: the driver is $mode, not $2"
    echo "ok: $1 ($output, test driver $mode)"
}

"$root/scripts/snapshot.sh" "$repository"
new_crate "git = \"file://$repository\""
check "from a git URL" loaded ""

package
rm -rf "$repository"
new_crate 'path = "../leasehold"' $'[patch.crates-io]\nleasehold-model.path = "../leasehold-model"'
check "from cargo package" loaded ""
check "beside cudarc with dynamic-linking" linked libraries,cudarc/dynamic-linking
# Another cuBLAS comes first in the search for the functions that the program has not linked.
echo 'void abort(void); int cublasGetEmulationStrategy(void) { abort(); }' |
    cc -shared -fPIC -x c -o "$work/libcublas.so.11" -
LD_PRELOAD=$work/libcublas.so.11 check "linked, beside another cuBLAS" linked libraries,cudarc/dynamic-linking
check "beside cudarc with cuda-12000" loaded libraries,cudarc/cuda-12000 12000

# The oldest cudarc that the manifest accepts.
oldest=$(sed -n 's/^cudarc = { version = "\([0-9.]*\)".*/\1/p' "$root/Cargo.toml")
cargo update --quiet cudarc --precise "$oldest"
check "beside cudarc $oldest with dynamic-loading and cuda-13000" loaded \
    libraries,leasehold/f16,cudarc/dynamic-loading,cudarc/cuda-13000 13000
