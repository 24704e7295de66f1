#!/usr/bin/env python3
"""Changes a small crate and a small C library, and sees that check.py refuses just what would break a user."""

import json
import re
import sys
import tempfile
import unittest
from pathlib import Path

sys.dont_write_bytecode = True
import c
import check
import rust

# Each line is one change, written as «before|after». The @ becomes a name that no other line has.
RUST_BREAKS = """
«pub|» fn @() {}
«|#[doc(hidden)]» pub fn @() {}
pub «|unsafe» fn @() {}
pub «const|» fn @() {}
pub fn @(cap: «usize|u32») {}
pub fn @() -> Option<«u8|i8»> { None }
pub fn @<T: Send «|+ Sync»>(work: T) {}
pub struct @(u8); impl @ { pub fn run(&«|mut» self) {} }
pub struct @(«u8|*mut u8»);
pub struct @(u8); pub mod m@ { pub struct @(«u8|std::cell::Cell<u8>»); }
«#[derive(Clone)]|» pub struct @;
pub struct @ { pub calls: u32, «|pub more: u8» }
pub struct @ { pub calls: u32, «|private: u8» }
#[non_exhaustive] pub struct @ { pub idle: «u32|u64» }
pub enum @ { Owned, «|Borrowed» }
«|#[non_exhaustive]» pub enum @ { Owned }
#[non_exhaustive] pub enum @ { «Closed|Shut» }
pub trait @ { «|#[doc(hidden)] fn more(&self);» }
pub trait @ { fn create() «{}|;» }
pub trait @ { type Key: Eq «|+ Send»; }
pub trait @ «|: Send» {}
pub use std::«sync::Arc|rc::Rc» as @;
"""

RUST_HARMLESS = """
mod «a|b»@ { pub struct @; } pub use «a|b»@::@; pub fn f@(moved: @) {}
pub struct @(u8); impl @ { pub fn new(«cap|limit»: u8) -> «Self|@» { loop {} } }
pub fn @<T«: Send|»>(work: T) «|where T: Send» {}
pub fn @<T«: Send|»>(work: T) {}
pub «|const» fn @() {}
«#[doc(hidden)] pub|» fn @() {}
#[non_exhaustive] pub struct @ { pub idle: u32, «|pub more: u8» }
#[non_exhaustive] pub enum @ { Closed, «|Forked» }
pub trait @ { fn create() «;|{} fn more() {}» }
"""

C_BREAKS = """
«void leasehold_@(void);|»
void leasehold_@(«uint64_t|uint32_t» handles);
«|static» void leasehold_@(void) {}
«|__attribute__((visibility("hidden")))» void leasehold_@(void) {}
typedef «int32_t|int64_t» leasehold_@;
enum { «|LEASEHOLD_NEW,» LEASEHOLD_@ };
enum { LEASEHOLD_@ = 1 << «2|3» };
struct leasehold_@ { uint32_t size; «int keep, cap|int cap, keep»; };
struct leasehold_@ { uint32_t size; «|int in_the_padding;» void *data; };
struct leasehold_@ { uint32_t size; «void *data;|» };
struct «|__attribute__((packed))» leasehold_@ { uint32_t size; void *data; };
struct leasehold_@ { void *handle; int serial; «|int more;» };
"""

C_HARMLESS = """
struct leasehold_@ { uint32_t size; void *data; «|uint64_t more;» };
enum { LEASEHOLD_@ = «1 << 2|4, LEASEHOLD_NEXT» };
void leasehold_@(int «handles|floor») {}
«|void leasehold_@(void) {}»
"""


def read_crate(source, folder):
    (folder / "sample.rs").write_text(source)
    options = ("--edition=2024", "--cap-lints=allow", *check.RUSTDOC_JSON)
    c.output(check.RUSTDOC, *options, folder / "sample.rs", "-o", folder)
    return rust.promises(json.loads((folder / "sample.json").read_text()))


def read_library(source, folder):
    file, code, shared, static = (folder / f"sample.{suffix}" for suffix in ("c", "o", "so", "a"))
    file.write_text(f"#include <stdint.h>\n{source}")
    c.output("cc", "-c", "-fPIC", file, "-o", code)
    c.output("cc", "-shared", code, "-o", shared)
    c.output("ar", "crs", static, code)
    return [*c.promises(file), *c.exports(shared), *c.exports(static)]


class Changes(unittest.TestCase):
    def try_each(self, read, breaks, harmless):
        breaks = breaks.strip().splitlines()
        changes = {f"Case{number:02}": line for number, line in enumerate(breaks + harmless.strip().splitlines())}
        source = "".join(f"{line.replace('@', name)}\n" for name, line in changes.items())

        def lines(side):
            with tempfile.TemporaryDirectory() as folder:
                return check.as_lines(read(re.sub(r"«(.*?)\|(.*?)»", side, source), Path(folder)))

        lost = check.broken(lines(r"\1"), lines(r"\2"))
        refused = [line for name, line in changes.items() if any(name in promise for promise in lost)]
        self.assertEqual(refused, breaks)

    def test_rust(self):
        self.try_each(read_crate, RUST_BREAKS, RUST_HARMLESS)

    def test_c(self):
        self.try_each(read_library, C_BREAKS, C_HARMLESS)

    def test_features(self):
        def lines(**table):
            return check.as_lines(check.features("sample", table))

        released = lines(default=["blas"], blas=["dep:old"])
        self.assertEqual(check.broken(released, lines(default=["blas"], blas=[], more=[])), [])
        self.assertEqual(check.broken(released, lines(default=[], blas=[])), ["feature sample/default turns on blas"])


if __name__ == "__main__":
    unittest.main()
