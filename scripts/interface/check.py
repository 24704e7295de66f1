#!/usr/bin/env python3
"""Fails if the Rust API or the C interface breaks a promise of the last release.

released-rust.txt and released-c.txt list those promises, so no git history is needed. Each line is one
promise, with any conditions on it after `given`. It is kept if the present code makes the same promise
on the same conditions or fewer. For example, a trait "can be implemented" given the items that it
requires, so a new required item breaks that promise, and a new default does not.

To break a promise on purpose, delete its line and give the upgrade step in the changelog. To list the
promises of a new release, run this with --record.
"""

import argparse
import json
import os
import sys
from pathlib import Path

sys.dont_write_bytecode = True
import c
import rust

HERE = Path(__file__).resolve().parent
PACKAGES = ("leasehold", "leasehold-model")
# These only joined the packages of this repository to each other.
PRIVATE_FEATURES = ("c-api", "cuda-raw")
RUSTDOC = HERE.parent / "unstable-rustdoc.sh"
RUSTDOC_JSON = ("-Zunstable-options", "--output-format=json", "--document-hidden-items")


def rust_promises():
    workspace = json.loads(c.output("cargo", "metadata", "--no-deps", "--format-version=1"))
    c.output(
        *("env", f"RUSTDOC={RUSTDOC}", f"RUSTDOCFLAGS={' '.join(RUSTDOC_JSON)}"),
        *("cargo", "doc", "--quiet", "--no-deps", "--all-features", *(f"--package={name}" for name in PACKAGES)),
    )
    for crate in (package.replace("-", "_") for package in PACKAGES):
        yield from rust.promises(json.loads(Path(workspace["target_directory"], "doc", f"{crate}.json").read_text()))
    for package in workspace["packages"]:
        if package["name"] in PACKAGES:
            yield from features(package["name"], package["features"])


def features(package, table):
    public = table.keys() - PRIVATE_FEATURES
    for feature in public:
        yield f"feature {package}/{feature}", []
        for other in public & set(table[feature]):
            yield f"feature {package}/{feature} turns on {other}", []


def c_promises():
    prefix = Path(c.output("impl/c/package/stage.sh").strip())
    yield from c.promises(prefix / "include/leasehold/leasehold.h")
    for library in ("libleasehold.so", "libleasehold.a"):
        yield from c.exports(prefix / "lib" / library)


def as_lines(promises):
    lines = {promise + " given " * bool(given) + "; ".join(sorted(set(given))) for promise, given in promises}
    return sorted(lines)


def parse(line):
    promise, _, conditions = line.partition(" given ")
    return promise, set(filter(None, conditions.split("; ")))


def broken(released, present):
    """Returns the lines of `released` that no line of `present` keeps."""
    kept = {}
    for promise, conditions in map(parse, present):
        kept.setdefault(promise, []).append(conditions)

    def is_kept(promise, conditions):
        return any(now <= conditions for now in kept.get(promise, []))

    return [line for line in released if not is_kept(*parse(line))]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("languages", nargs="*", metavar="rust|c", help="by default, both")
    parser.add_argument("--record", action="store_true", help="write the lists instead of checking them")
    parser.add_argument("--tree", default=HERE.parent.parent, help="another checkout to read")
    arguments = parser.parse_args()
    readers = {"rust": rust_promises, "c": c_promises}
    if not readers.keys() >= set(arguments.languages):
        parser.error("the languages are rust and c")
    os.chdir(arguments.tree)

    failed = False
    for language in arguments.languages or readers:
        file, present = HERE / f"released-{language}.txt", as_lines(readers[language]())
        if arguments.record:
            file.write_text("".join(f"{line}\n" for line in present))
        released = file.read_text().splitlines()
        if not released:
            sys.exit(f"{file} is empty")
        lost = broken(released, present)
        for line in lost:
            print(f"BROKEN: {line}")
            print(*(f"   now: {now}\n" for now in present if parse(now)[0] == parse(line)[0]), sep="", end="")
        print(f"{file.name}: {len(released) - len(lost)} of {len(released)} promises are kept")
        failed |= bool(lost)
    return failed


if __name__ == "__main__":
    sys.exit(main())
