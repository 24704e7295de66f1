#!/usr/bin/env bash
# run.sh INCLUDE: checks that the preset in that folder restores settings through the cuBLAS that made
# the handle, however that is linked, and whichever other version the process has.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
cc=(cc -std=c99 -Wall -Wextra -Wpedantic -Werror)
user=("${cc[@]}" -I"$1" -I"$here/../../../test-driver/include" -DCUBLAS_VER_MAJOR=12 "$here/user.c")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# library FOLDER MAJOR [OPTION]: as in NVIDIA's, each symbol's version is the library's SONAME.
library() {
    mkdir "$1"
    "${cc[@]}" "${@:3}" -shared -fPIC "$here/cublas.c" -o "$1/libcublas.so.$2" \
        -Wl,-soname,"libcublas.so.$2",--default-symver
}

# check TITLE RESTORED FOLDER COMMAND...
check() {
    local restored
    restored=$(LD_LIBRARY_PATH=$work/$3 "${@:4}") || restored="none, and it failed"
    [ "$restored" = "$2" ] || { echo "FAILED: $1: expected $2 settings restored, but $restored" >&2 && exit 1; }
    echo "ok: $1"
}

library early 12
library late 12 -DHAS_EMULATION
library next 13 -DHAS_EMULATION
"${cc[@]}" "$here/host.c" -o host -ldl
beside_13=(./host next/libcublas.so.13 ./plugin.so)

"${user[@]}" -shared -fPIC -o plugin.so early/libcublas.so.12
check "a plugin whose cuBLAS 12 lacks the settings" 0 early "${beside_13[@]}"
check "the same plugin, with a later cuBLAS 12" 2 late "${beside_13[@]}"

static=(-shared -fPIC -o plugin.so "$here/cublas.c" "-Wl,-Bsymbolic")
"${user[@]}" "${static[@]}"
check "a plugin whose static cuBLAS lacks them" 0 next "${beside_13[@]}"
"${user[@]}" "${static[@]}" -DHAS_EMULATION
check "a plugin whose static cuBLAS has them" 2 next "${beside_13[@]}"

for code in "-fPIE -pie" "-fno-pic -no-pie"; do
    for cublas in late/libcublas.so.12 "$here/cublas.c"; do
        # shellcheck disable=SC2086
        "${user[@]}" $code -DHAS_EMULATION "$here/host.c" "$cublas" -o program -ldl
        check "a program built with $code and ${cublas##*/}" 2 late ./program
    done
done

# This host holds the address of every function that the preset names, the anchor included.
"${user[@]}" -shared -fPIC -o plugin.so early/libcublas.so.12
"${user[@]}" -fno-pic -no-pie "$here/host.c" early/libcublas.so.12 -o host -ldl
check "a plugin in a host that is not position-independent" 2 late ./host late/libcublas.so.12 ./plugin.so
