#!/usr/bin/env bash
# Installs what the tests need besides Rust, or else names the command that does. `make dist` fetches
# its older glibc by itself.
set -euo pipefail
cd "$(dirname "$0")/.."

debian_packages() {
    local missing=() tool install
    command -v z3 >/dev/null || missing+=(z3)
    [ "${LEASEHOLD_DEEP:-}" != 1 ] || command -v cvc5 >/dev/null || missing+=(cvc5)
    command -v g++ >/dev/null || missing+=(build-essential)
    for tool in clang cmake git pkg-config python3; do
        command -v $tool >/dev/null || missing+=("$tool")
    done
    compgen -G '/etc/OpenCL/vendors/*.icd' >/dev/null || missing+=(pocl-opencl-icd)
    [ -e "$(cc -print-file-name=libOpenCL.so 2>/dev/null)" ] || missing+=(ocl-icd-opencl-dev)
    [ ${#missing[@]} -gt 0 ] || return 0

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
}

# Ivy needs Python 3.10. The Makefile puts its folder on the PATH.
ivy() {
    local prefix conda
    prefix=$(realpath -m "${CARGO_TARGET_DIR:-target}/tools/ivy")
    if command -v ivy_check >/dev/null || [ -x "$prefix/bin/ivy_check" ]; then
        return
    fi
    rm -rf "$prefix"
    if conda=$(type -P micromamba || type -P mamba || type -P conda); then
        "$conda" create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge python=3.10 pip
    elif ! python3.10 -m venv "$prefix"; then
        echo "Install Python 3.10 with its venv module, or micromamba, mamba or conda. Ivy needs one of them." >&2
        exit 1
    fi
    "$prefix/bin/pip" install --quiet ms-ivy==1.8.26
}

debian_packages
[ "${LEASEHOLD_DEEP:-}" != 1 ] || ivy
