#!/usr/bin/env bash
# seal.sh IN.a OUT.a: makes cargo's static library into one object whose only global symbols are
# leasehold_*. Its copy of Rust's runtime then clashes with no other in the program, and the linker
# cannot leave out the constructor that arms the exit gate.
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

roots=$(readelf --wide --symbols "$1" | awk '$5 == "GLOBAL" && $8 ~ /^leasehold_[a-z_]*$/ {print "-u", $8}')
# shellcheck disable=SC2086
ld --relocatable --force-group-allocation --whole-archive --gc-sections $roots -o "$work/leasehold.o" "$1"
objcopy --strip-debug --remove-section='.llvm*' --wildcard --keep-global-symbol='leasehold_*' "$work/leasehold.o"
rm -f "$2"
ar crsD "$2" "$work/leasehold.o"
