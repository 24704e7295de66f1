#!/usr/bin/env bash
# Installs what the tests need besides Rust, or else names the command that does.
set -euo pipefail

missing=()
command -v z3 >/dev/null || missing+=(z3)
[ "${LEASEHOLD_DEEP:-}" != 1 ] || command -v cvc5 >/dev/null || missing+=(cvc5)
command -v g++ >/dev/null || missing+=(build-essential)
for tool in clang cmake git pkg-config; do
    command -v $tool >/dev/null || missing+=("$tool")
done
compgen -G '/etc/OpenCL/vendors/*.icd' >/dev/null || missing+=(pocl-opencl-icd)
[ -e "$(cc -print-file-name=libOpenCL.so 2>/dev/null)" ] || missing+=(ocl-icd-opencl-dev)
[ ${#missing[@]} -gt 0 ] || exit 0

install="apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq ${missing[*]}"
if ! command -v apt-get >/dev/null; then
    echo "Install what Debian calls: ${missing[*]}" >&2
    exit 1
elif [ "$(id -u)" -eq 0 ]; then
    sh -c "$install"
elif sudo -n true 2>/dev/null; then
    sudo sh -c "$install"
else
    echo "Run this first: sudo sh -c '$install'" >&2
    exit 1
fi
