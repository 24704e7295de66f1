#!/usr/bin/env bash
# dist.sh [GLIBC]: packs libleasehold for hosts that have no Rust, and that glibc or a later one.
# Prints the archive's path.
set -euo pipefail
package=$(cd "$(dirname "$0")" && pwd)
glibc=${1:-2.28}
sysroot=$("$package/sysroot.sh" "$glibc")
cd "$package/../../.."
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
name=leasehold-$(sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)-$(uname -m)-linux

# Without -B, the compiler would look in the host's folders before the sysroot's.
stage=$("$package/stage.sh" "$target/c/archive/$name" --sysroot="$sysroot" \
    -B"$sysroot/usr/lib64" -B"$sysroot/usr/lib/$(uname -m)-linux-gnu")

# This covers the static library too, since the shared one is linked from it with nothing left undefined.
needed=$(LC_ALL=C readelf --version-info "$stage/lib/libleasehold.so" | sed -n 's/.*Name: GLIBC_\([^ ]*\).*/\1/p' |
    sort --version-sort | tail -n 1)
if [ -z "$needed" ] || ! printf '%s\n' "$needed" "$glibc" | sort --version-sort --check=quiet; then
    echo "Linked against $sysroot, libleasehold needs glibc ${needed:-of no known version}, not $glibc." >&2
    exit 1
fi

tar -C "${stage%/*}" --owner=0 --group=0 -czf "$target/c/$name.tar.gz" "$name"
echo "$target/c/$name.tar.gz"
