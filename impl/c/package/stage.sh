#!/usr/bin/env bash
# Builds libleasehold and lays it out as it is installed, under target/c. Prints that folder, which
# works wherever it is copied to.
set -euo pipefail
package=$(cd "$(dirname "$0")" && pwd)
cd "$package/../../.."
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
version=$(sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
major=${version%%.*}
stage=$target/c/leasehold-$version-$(uname -m)-linux

cargo build --quiet --profile dist -p leasehold-c >&2
rm -rf "$stage"
mkdir -p "$stage"/{lib/{pkgconfig,cmake/leasehold},share/doc/leasehold}
cp -R impl/c/include "$stage"
cp LICENSE-* "$stage/share/doc/leasehold"
for file in pkgconfig/leasehold.pc cmake/leasehold/leasehold-config{,-version}.cmake; do
    sed "s/@VERSION@/$version/; s/@MAJOR@/$major/" "$package/${file##*/}" >"$stage/lib/$file"
done

cd "$stage/lib"
cp "$target/dist/libleasehold_c.so" "libleasehold.so.$version"
ln -s "libleasehold.so.$version" "libleasehold.so.$major"
ln -s "libleasehold.so.$major" libleasehold.so
"$package/seal.sh" "$target/dist/libleasehold_c.a" libleasehold.a
echo "$stage"
