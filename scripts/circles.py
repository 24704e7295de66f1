#!/usr/bin/env python3
"""Fails if the files of a crate import each other in a circle. Usage: circles.py SRC/lib.rs

A file imports another if it names one of that file's items by a path, also through a re-export.
`mod` lines and re-exports are not imports themselves, and a method call is not seen. The code must
be formatted by rustfmt.
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

# Comments, characters, strings, and the scope in a `pub(in ...)`.
NOISE = re.compile(r"""//[^\n]*|'\\?.'|(path = )?"(?:\\.|[^\\"])*"|\(in [\w:]*\)""", re.S)
INLINE_MODULE = re.compile(r"^(?:pub\S* )?mod \w+ \{\n.*?^\}", re.S | re.M)
MODULE = re.compile(r'^(?:#\[path = "(.*)"\]\n)?(?:pub\S* )?mod (\w+);', re.M)
USE = re.compile(r"^ *(pub\S* )?use ([^;]*);", re.M)


def leaves(tree: str) -> list[str]:
    """Expands `a::{b, c::{d, e}}` to `a::b`, `a::c::d` and `a::c::e`."""
    while group := re.search(r"([\w:]*)\{([^{}]*)\}", tree):
        paths = (group[1] + leaf.strip() for leaf in group[2].split(",") if leaf.strip())
        tree = tree.replace(group[0], ",".join(paths), 1)
    return [leaf.strip().removesuffix("::self") for leaf in tree.split(",")]


class Module:
    """One file, with the names that it binds and the paths that it mentions."""

    def __init__(self, file: Path, parent: "Module | None" = None) -> None:
        self.file = file
        self.parent = parent or self
        self.root: Module = parent.root if parent else self
        self.children: dict[str, Module] = {}
        self.bound: dict[str, list[list[str]]] = {}
        self.exported_macros: dict[str, Module] = {}

        code = NOISE.sub(lambda it: it[0] if it[1] else "", file.read_text())
        code = INLINE_MODULE.sub(lambda it: re.sub(r"(?<!::)super::", "self::", it[0]), code)
        self.paths = re.findall(r"(?<![\w.])\w+(?:::\w+)*", USE.sub("", MODULE.sub("", code)))
        for visibility, tree in USE.findall(code):
            for path, _, alias in (leaf.partition(" as ") for leaf in leaves(tree)):
                segments = path.split("::")
                if segments[-1] != "*":
                    self.bound.setdefault(alias or segments[-1], []).append(segments)
                if not visibility:
                    self.paths.append(path)
        for name in re.findall(r"#\[macro_export\]\nmacro_rules! (\w+)", code):
            self.root.exported_macros[name] = self
        folder = file.parent if file.stem in ("lib", "mod") else file.with_suffix("")
        for path, name in MODULE.findall(code):
            places = [file.parent / path, folder / f"{name}.rs", folder / name / "mod.rs"]
            self.children[name] = Module(next(filter(Path.is_file, places)), self)

    def owners(self, path: list[str], seen: tuple[str, ...] = ()) -> "set[Module]":
        """The files that define what `path` means here. `seen` are the `use` lines that led to it."""
        if not path:
            return set()
        name, *rest = path
        scopes = {"crate": self.root, "super": self.parent, "self": self, **self.children}
        # A function may have the name of a module, but only the module can have a path after it.
        if name in scopes and (rest or name not in self.bound):
            return scopes[name].owners(rest)
        if name in self.bound and name not in seen:
            return {it for to in self.bound[name] for it in self.owners(to + rest, (*seen, name))}
        if seen and name not in seen:
            return set()  # It is an item of another crate.
        return {self.exported_macros.get(name, self)}

    def imports(self) -> Iterator[str]:
        """A line for `tsort` for each import of this file and its descendants."""
        owners = {it for path in self.paths for it in self.owners(path.split("::"))}
        yield from sorted(f"{self.file} {it.file}\n" for it in owners - {self})
        for child in self.children.values():
            yield from child.imports()


if __name__ == "__main__":
    imports = "".join(Module(Path(sys.argv[1])).imports())
    tsort = subprocess.run(["tsort"], input=imports, text=True, stdout=subprocess.DEVNULL)
    sys.exit(tsort.returncode)
