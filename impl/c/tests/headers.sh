#!/usr/bin/env bash
# headers.sh PREFIX: checks the installed headers against the compilers, the manual and the libraries.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
prefix=$1
flags=(-fsyntax-only -Wall -Wextra -Wpedantic -Werror -I"$prefix/include")
with_cuda=("${flags[@]}" -I"$here/../../test-driver/include")

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

for compiler in gcc clang; do
    $compiler -x c -std=c99 "${flags[@]}" - <<<'#include <leasehold/leasehold.h>'
    for options in "c -std=c99" "c++ -std=c++14" "c++ -std=c++14 -fno-exceptions" "c++ -std=c++20"; do
        for streams in -U -D; do
            # shellcheck disable=SC2086
            $compiler -x $options ${streams}CUDA_API_PER_THREAD_DEFAULT_STREAM "${with_cuda[@]}" "$here/every_header.c"
        done
    done
    misuse=("$compiler" -x c++ -std=c++14 "${with_cuda[@]}" "$here/must_not_compile.cpp")
    "${misuse[@]}"
    for number in $(sed -n 's/^#if MISUSE == //p' "$here/must_not_compile.cpp"); do
        [[ $("${misuse[@]}" -DMISUSE="$number" 2>&1) == *deleted* ]] || fail "$compiler accepts misuse $number"
    done
    echo "ok: $compiler takes the headers without a warning, and refuses each misuse"
done

[[ $(clang -x c++ -std=c++14 "${with_cuda[@]}" -DDANGLES "$here/must_not_compile.cpp" 2>&1 |
    grep -c 'error: address of stack memory') == 3 ]] || fail "clang lets a getter return a local lease's handle"
echo "ok: clang warns of each getter whose result dangles"

# Prints the C and C++ blocks of a page, each ended by a zero byte.
blocks() { awk '/^```/ {if (inside) printf "%c", 0; inside = /^```(c|cpp)$/; next} inside' "$here/../../../$1"; }
blocks README.md | tr -d '\0' | g++ -x c++ -std=c++14 "${with_cuda[@]}" -
tested=$(cat "$here"/clients/manual.{c,cpp})$'\n'
mapfile -d '' snippets < <(blocks docs/c.md)
((${#snippets[@]} > 0)) || fail "docs/c.md has no code"
for snippet in "${snippets[@]}"; do
    [[ $tested == *"$snippet"* ]] || fail "clients/manual.c and .cpp lack this code of docs/c.md: $snippet"
done
echo "ok: the README's C++ compiles, and the clients run the ${#snippets[@]} blocks of docs/c.md"

declared=$(gcc -E -P "$prefix/include/leasehold/leasehold.h" | grep -o 'leasehold_[a-z_]*(' | tr -d '(' | sort)
for exports in "nm --dynamic $prefix/lib/libleasehold.so" "nm --extern-only $prefix/lib/libleasehold.a"; do
    diff <(echo "$declared") <($exports --defined-only | awk 'NF == 3 {print $3}' | sort) ||
        fail "the header differs from: $exports"
done
echo "ok: both libraries export the $(wc -l <<<"$declared") functions of the header, and nothing else"

dynamic=$(readelf --dynamic "$prefix/lib/libleasehold.so")
[[ $dynamic == *"soname: [libleasehold.so."* && $dynamic == *NODELETE* ]] || fail "no SONAME, or no NODELETE"
[[ $dynamic != *"[libcu"* ]] || fail "libleasehold is linked to a CUDA library"
echo "ok: the shared library has a SONAME, stays loaded and links no CUDA library"
