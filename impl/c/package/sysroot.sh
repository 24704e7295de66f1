#!/usr/bin/env bash
# sysroot.sh GLIBC: prints the root of a system whose glibc is no newer than GLIBC, to link against.
# That is LEASEHOLD_SYSROOT if it is set, or this host, or else conda-forge's, installed under target.
set -euo pipefail
glibc=$1
host=$(getconf GNU_LIBC_VERSION | cut -d' ' -f2)
if [ -n "${LEASEHOLD_SYSROOT:-}" ]; then
    exec realpath -e "$LEASEHOLD_SYSROOT"
elif printf '%s\n' "$host" "$glibc" | sort --version-sort --check=quiet; then
    exec echo /
fi

cd "$(dirname "$0")/../../.."
prefix=$(realpath -m "${CARGO_TARGET_DIR:-target}/glibc-$glibc")
machine=$(uname -m)
sysroot=$prefix/$machine-conda-linux-gnu/sysroot
if [ ! -e "$prefix/complete" ]; then
    if ! conda=$(type -P micromamba || type -P mamba || type -P conda); then
        cat >&2 <<END
The archive is to run on glibc $glibc, and this host has $host. Do one of these:
- Install micromamba, mamba or conda, which will fetch the older libraries.
- Set LEASEHOLD_SYSROOT to the root of an older system, with its glibc's development files.
- Build on such a system, or in a container of one.
- Run \`make dist GLIBC=$host\`, for an archive that needs this host's glibc.
END
        exit 1
    fi
    rm -rf "$prefix"
    "$conda" create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge \
        "sysroot_linux-${machine#x86_}=$glibc" libgcc >&2
    # The host's unwinder needs the host's glibc.
    cp -L "$prefix/lib/libgcc_s.so.1" "$sysroot/usr/lib64"
    touch "$prefix/complete"
fi
echo "$sysroot"
