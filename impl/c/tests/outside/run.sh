#!/usr/bin/env bash
# Installs libleasehold, moves it, and builds outside.c against it in each way that a user can. The
# programs run on the test driver.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
root=$(cd "$here/../../../.." && pwd)
driver=$("$root/impl/test-driver/build.sh")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

# check TITLE PROGRAM shared|static
check() {
    local mode=static
    LD_LIBRARY_PATH=$driver "$2" || fail "$1: it does not run"
    [[ $(ldd "$2") != *"$prefix/"* ]] || mode=shared
    [ "$mode" = "$3" ] || fail "$1: libleasehold is $mode, not $3"
    echo "ok: $1, $mode"
}

make -s -C "$root" install DESTDIR="$work/staged" PREFIX=/opt/leasehold
prefix=$work/moved
mv staged/opt/leasehold "$prefix"
archive=$(make -s -C "$root" dist)
mkdir unpacked
tar -C unpacked --strip-components=1 -xf "$archive"
diff -r --no-dereference "$prefix" unpacked || fail "the archive differs from the installed files"

export PKG_CONFIG_PATH=$prefix/lib/pkgconfig
# shellcheck disable=SC2046
{
    compile=(cc -std=c99 -Wall -Wextra -Wpedantic -Werror "$here/outside.c" $(pkg-config --cflags leasehold))
    "${compile[@]}" -o shared $(pkg-config --libs leasehold) -Wl,-rpath,"$prefix/lib"
    "${compile[@]}" -o static $(pkg-config --static --libs leasehold | sed 's/-lleasehold/-l:libleasehold.a/')
}
for mode in shared static; do
    check "through pkg-config" "./$mode" $mode
    cmake -S "$here" -B "cmake-$mode" -DCMAKE_PREFIX_PATH="$prefix" -DCMAKE_C_FLAGS="-Wall -Wextra -Werror" \
        -Dleasehold_USE_STATIC_LIBS="$([ $mode = static ] && echo ON || echo OFF)" >/dev/null
    cmake --build "cmake-$mode" >/dev/null
    check "through find_package" "cmake-$mode/outside" $mode
done

if [[ $(ldconfig -p) == *libcuda.so* ]]; then
    echo "SKIPPED: a host with no driver, since this one has a driver"
else
    [[ $(./shared) == "No driver: "*"CUDA driver"* ]] || fail "with no driver, the error does not say so"
    echo "ok: with no driver, the error says so"
fi
