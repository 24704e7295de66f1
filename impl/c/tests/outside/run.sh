#!/usr/bin/env bash
# Builds outside.c in each way that a user can get libleasehold: installed, from the archive, and from
# the repository. The programs run on the test driver.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
root=$(cd "$here/../../../.." && pwd)
target=$(cd "$root" && realpath -m "${CARGO_TARGET_DIR:-target}")
driver=$("$root/impl/test-driver/build.sh")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
# shellcheck disable=SC2046
unset $(git rev-parse --local-env-vars)
strict=(-std=c99 -Wall -Wextra -Wpedantic -Werror)

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

# refused TITLE MESSAGE COMMAND...
refused() {
    local output
    ! output=$("${@:3}" 2>&1) || fail "$1: it succeeds"
    [[ $output == *"$2"* ]] || fail "$1: it says: $output"
    echo "ok: $1 is refused"
}

# Prints a PATH that has every program but those named.
path_without() {
    local folder folders programs
    programs=$(mktemp -d -p "$work")
    IFS=: read -ra folders <<<"$PATH"
    for folder in "${folders[@]}"; do
        cp --symbolic-link --no-clobber "$folder"/* "$programs" 2>/dev/null || true
    done
    (cd "$programs" && rm -f "$@")
    echo "$programs"
}

# check TITLE PROGRAM shared|static
check() {
    local mode=static
    LD_LIBRARY_PATH=$driver "$2" || fail "$1: it does not run"
    [[ $(ldd "$2") != *"libleasehold.so."*" => $work/"* ]] || mode=shared
    [ "$mode" = "$3" ] || fail "$1: libleasehold is $mode, not $3"
    echo "ok: $1, $mode"
}

# with_cmake TITLE shared|static OPTION...: leaves its build folder in `build`.
with_cmake() {
    build=$(mktemp -d "$work/a build XXXX")
    cmake -S "$here" -B "$build" -Werror=dev -DCMAKE_C_FLAGS="${strict[*]}" "${@:3}" \
        -Dleasehold_USE_STATIC_LIBS="$([ "$2" = static ] && echo ON || echo OFF)" >/dev/null
    cmake --build "$build" >/dev/null
    check "$1" "$build/outside" "$2"
}

# with_pkg_config shared|static OPTION...: builds the program ./shared or ./static.
with_pkg_config() {
    local libraries
    libraries=$(pkg-config --libs leasehold)
    [ "$1" = shared ] || libraries=$(pkg-config --static --libs leasehold | sed 's/-lleasehold/-l:libleasehold.a/')
    # shellcheck disable=SC2046,SC2086
    cc "${strict[@]}" "${@:2}" "$here/outside.c" -o "$1" -DVERSION="\"$(pkg-config --modversion leasehold)\"" \
        $(pkg-config --cflags leasehold) $libraries -Wl,-rpath,"$(pkg-config --variable=libdir leasehold)"
}

find_version() {
    cmake -S "$here/version" -B "$(mktemp -d -p "$work")" -DCMAKE_PREFIX_PATH="$prefix" -DREQUEST="$1"
}

installed() {
    local mode request version
    PATH=$(path_without cmake clang python3 pkg-config micromamba mamba conda) \
        make -s -C "$root" install DESTDIR="$work/staged" PREFIX=/opt/leasehold
    prefix=$work/moved
    mv staged/opt/leasehold "$prefix"
    [ "$(cd "$prefix" && echo *)" = "include lib share" ] || fail "make install leaves other files in the prefix"
    export PKG_CONFIG_PATH=$prefix/lib/pkgconfig
    for mode in static shared; do
        with_pkg_config $mode
        check "through pkg-config" ./$mode $mode
        with_cmake "through find_package" $mode -DCMAKE_PREFIX_PATH="$prefix"
    done

    version=$(pkg-config --modversion leasehold)
    for request in 0.0.1 "$version;EXACT" "0.1...$version"; do
        find_version "$request" >/dev/null || fail "find_package refuses $request"
    done
    for request in 0.0.1...0.0.9 "0.1...<$version" "$version.1" "0.0.1;EXACT"; do
        refused "find_package of $request" "version: $version" find_version "$request"
    done

    mkdir merged
    cp -R "$prefix" merged/usr
    ln -s usr/lib merged/lib
    with_cmake "in a prefix whose lib is a link to usr/lib" shared -DCMAKE_PREFIX_PATH="$work/merged"
    mkdir -p split disk/libraries
    ln -s ../disk/libraries split/lib
    make -s -C "$root" install PREFIX="$work/split"
    with_cmake "in a prefix whose lib is a link to another disk" shared -DCMAKE_PREFIX_PATH="$work/split"
}

from_the_archive() {
    local archive
    archive=$(make -s -C "$root" dist)
    mkdir unpacked
    tar -C unpacked --strip-components=1 -xf "$archive"
    diff -r --no-dereference --exclude=CMakeLists.txt --exclude='libleasehold.so.*.*' "$prefix" unpacked ||
        fail "the archive differs from the installed files"

    local -x PATH=$no_rust HOME=$work CARGO_HOME=$work
    with_cmake "FetchContent of the archive, with no Rust" shared -DFETCH="URL;$archive"
    cmake --install "$build" --prefix application >/dev/null
    rm -rf "$build"
    check "the same project, installed" application/bin/outside shared
    with_cmake "add_subdirectory of the archive, with no Rust" static -DSUBDIRECTORY="$work/unpacked"
    refused "the repository, with no Rust," "needs cargo" cmake -S "$root/impl/c" -B no-rust
}

# Links the archive's libraries against the oldest glibc, and runs them on it. The test driver is built
# for this host's glibc, so the programs get as far as looking for a driver.
on_the_oldest_glibc() {
    local mode output sysroot
    sysroot=$("$root/impl/c/package/sysroot.sh" 2.28)
    export PKG_CONFIG_PATH=$work/unpacked/lib/pkgconfig
    for mode in static shared; do
        with_pkg_config $mode --sysroot="$sysroot" -B"$sysroot/usr/lib64"
        if [[ $(ldconfig -p) == *libcuda.so* ]]; then
            echo "SKIPPED: a host with no driver, since this one has a driver"
            continue
        fi
        output=$("$sysroot"/lib64/ld-linux*.so.? --library-path "$sysroot/lib64:$sysroot/usr/lib64" ./$mode) || true
        [[ $output == "No driver: "*"CUDA driver"* ]] || fail "on glibc 2.28, $mode: it printed '$output'"
        echo "ok: on glibc 2.28 with no driver, the error says so, $mode"
    done

    if [ "$sysroot" = / ]; then
        echo "SKIPPED: make dist with a glibc that is too new, since this host's is not"
        return
    fi
    LEASEHOLD_SYSROOT=/ refused "an archive that needs this host's glibc" "libleasehold needs glibc" \
        make -s -C "$root" dist
    PATH=$(path_without micromamba mamba conda) LEASEHOLD_SYSROOT='' CARGO_TARGET_DIR=$work/empty \
        refused "make dist with no way to an older glibc" "Set LEASEHOLD_SYSROOT" make -s -C "$root" dist
}

from_the_repository() {
    CARGO_TARGET_DIR=$target with_cmake "add_subdirectory of the repository" static -DSUBDIRECTORY="$root/impl/c"

    # This one is built afresh, so it is not optimised.
    unset CARGO_TARGET_DIR
    export CARGO_PROFILE_DIST_OPT_LEVEL=0 CARGO_PROFILE_DIST_LTO=off CARGO_PROFILE_DIST_CODEGEN_UNITS=16
    "$root/scripts/snapshot.sh" repository
    with_cmake "FetchContent of the repository" shared \
        -DFETCH="GIT_REPOSITORY;file://$work/repository;GIT_TAG;main;UPDATE_DISCONNECTED;ON;SOURCE_SUBDIR;impl/c"
    local source=$build/_deps/leasehold-src
    [ -z "$(git -C "$source" status --porcelain --ignored)" ] || fail "the build wrote to Leasehold's sources"
    echo 'compile_error!("an edit");' >>"$source/impl/c/src/lib.rs"
    refused "a build after a bad edit of the Rust" "an edit" cmake --build "$build"
}

no_rust=$(path_without cargo rustc rustup)
installed
from_the_archive
on_the_oldest_glibc
from_the_repository
