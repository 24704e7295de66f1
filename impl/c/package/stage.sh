#!/usr/bin/env bash
# stage.sh [FOLDER [LINKER OPTION...]]: builds libleasehold and lays it out as it is installed, by
# default under target/c. Prints that folder, which works wherever it is copied to.
set -euo pipefail
package=$(cd "$(dirname "$0")" && pwd)
stage=${1:+$(realpath -m "$1")}
cd "$package/../../.."
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
version=$(sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
major=${version%%.*}
stage=${stage:-$target/c/leasehold-$version-$(uname -m)-linux}

"${CARGO:-cargo}" build --quiet --profile dist --target-dir "$target" -p leasehold-c >&2

mkdir -p "${stage%/*}"
work=$(mktemp -d "$stage.XXXXXXXX")
trap 'rm -rf "$work"' EXIT
new=$work/new
mkdir -p "$new"/{lib/{pkgconfig,cmake/leasehold},share/doc/leasehold}
cp -R impl/c/include "$new"
cp LICENSE-* "$new/share/doc/leasehold"
fill() { sed "s/@VERSION@/$version/g; s/@MAJOR@/$major/g" "$package/$1" >"$new/$2"; }
fill archive.cmake CMakeLists.txt
for file in pkgconfig/leasehold.pc cmake/leasehold/leasehold-config{,-version}.cmake; do
    fill "${file##*/}" "lib/$file"
done

cd "$new/lib"
"$package/seal.sh" "$target/dist/libleasehold_c.a" libleasehold.a
# The shared library is the static one, linked. So `-z defs` shows that the system's libraries have
# all that either needs. It must stay loaded, because threads and pools have pointers into it.
cc -shared -o "libleasehold.so.$version" "${@:2}" -Wl,-soname,"libleasehold.so.$major" \
    -Wl,-z,nodelete,-z,defs,-z,relro,-z,now,-z,noexecstack,--gc-sections \
    -Wl,--whole-archive libleasehold.a -Wl,--no-whole-archive,--as-needed -lpthread -ldl -lm -lrt
ln -s "libleasehold.so.$version" "libleasehold.so.$major"
ln -s "libleasehold.so.$major" libleasehold.so

# Files that have not changed keep their dates, so that nothing is rebuilt for them.
if ! diff -r --no-dereference "$new" "$stage" &>/dev/null; then
    [ ! -e "$stage" ] || mv "$stage" "$work/old"
    mv -T "$new" "$stage"
fi
echo "$stage"
