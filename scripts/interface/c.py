"""The promises of a C header, as clang reads it, and of the libraries that are built for it."""

import json
import re
import subprocess


def output(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def promises(header):
    """Yields (promise, conditions) for each function, type and constant whose name begins with leasehold."""
    clang = ("clang", "-x", "c", "-fsyntax-only", header, "-Xclang")
    yield from declarations(json.loads(output(*clang, "-ast-dump=json")))
    yield from layouts(output(*clang, "-fdump-record-layouts-complete"))


def declarations(tree):
    for node in tree["inner"]:
        if node["kind"] == "EnumDecl":
            value = -1
            for constant in node["inner"]:
                value = next(values(constant), value + 1)
                if constant.get("name", "").startswith("LEASEHOLD_"):
                    yield f"constant {constant['name']} = {value}", []
        elif node["kind"] in ("FunctionDecl", "TypedefDecl") and node["name"].startswith("leasehold_"):
            kind = "function" if node["kind"] == "FunctionDecl" else "typedef"
            yield f"{kind} {node['name']}: {node['type']['qualType']}", []


def values(node):
    if node["kind"] == "ConstantExpr":
        yield int(node["value"])
    for child in node.get("inner", []):
        yield from values(child)


def layouts(dump):
    record = r"0 \| (struct leasehold_\w+)\n(.*?)\[sizeof=(\d+), align=(\d+)"
    for name, body, size, alignment in re.findall(record, dump, re.S):
        fields = re.findall(r"(\S+) \|   (\S.*)", body)
        # The number counts too, because a program may fill in a struct by position.
        for number, (offset, field) in enumerate(fields):
            yield f"{name} has field {number} at byte {offset}: {field}", []
        yield f"{name} is aligned to {alignment}", []
        if fields[0][1] != "uint32_t size":
            yield f"{name} has {len(fields)} fields in {size} bytes", []


def exports(library):
    """Yields the symbols that a shared or static library gives to programs, and a shared one's SONAME."""
    is_shared = library.suffix == ".so"
    symbols = output("nm", "--defined-only", "--dynamic" if is_shared else "--extern-only", library)
    for symbol in re.findall(r"^\w+ \w (\S+)$", symbols, re.M):
        yield f"{library.name} exports {symbol}", []
    if is_shared:
        for name in re.findall(r"SONAME +(\S+)", output("objdump", "--private-headers", library)):
            yield f"{library.name} is loaded as {name}", []
