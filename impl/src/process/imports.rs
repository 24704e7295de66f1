//! What a loaded file takes from other files.

use super::loaded::Loaded;
use elf::abi::{
    DT_JMPREL, DT_NEEDED, DT_PLTRELSZ, DT_RELA, DT_RELACOUNT, DT_RELASZ, DT_SONAME, DT_STRTAB,
    DT_SYMTAB,
};
use elf::dynamic::DynamicTable;
use elf::endian::NativeEndian;
use elf::file::Class::ELF64;
use elf::relocation::RelaIterator;
use elf::string_table::StringTable;
use elf::symbol::SymbolTable;
use libc::{PT_DYNAMIC, PT_LOAD};
use std::ptr;
use std::sync::atomic::AtomicUsize;

/// One use of another file's function or variable.
pub(crate) struct Import<'a> {
    pub(crate) name: &'a [u8],
    /// Where the loader stores its address. It may be read-only.
    pub(crate) word: &'a AtomicUsize,
    /// The address of the stub that stands for the function in a program which is not position-independent.
    stub: usize,
}

impl Loaded {
    pub(crate) fn imports(&self) -> Vec<Import<'_>> {
        self.find_imports().unwrap_or_default()
    }

    /// Whether `address` is only a stub, whose function is in a file that this one links.
    pub(super) fn has_stub_at(&self, address: usize) -> bool {
        self.bias() == 0 && self.imports().iter().any(|import| import.stub == address)
    }

    /// The names of the files that this one links.
    pub(super) fn links(&self) -> Vec<Vec<u8>> {
        self.strings(DT_NEEDED).map(<[u8]>::to_vec).collect()
    }

    /// Whether this is the file that another means by `link`.
    pub(super) fn answers_to(&self, link: &[u8]) -> bool {
        let names = [self.path().to_bytes(), self.name().as_bytes()];
        names.into_iter().chain(self.strings(DT_SONAME)).any(|name| name == link)
    }

    fn find_imports(&self) -> Option<Vec<Import<'_>>> {
        const RELOCATION_SIZE: usize = 24;
        let names = StringTable::new(self.table(DT_STRTAB, usize::MAX)?);
        let symbols = SymbolTable::new(NativeEndian, ELF64, self.table(DT_SYMTAB, usize::MAX)?);
        let relocations = |start, len| self.table(start, self.values(len).next()?);
        // The first table begins with the relocations that name no symbol. In cuBLAS they are nearly all.
        let unnamed = self.values(DT_RELACOUNT).next().unwrap_or(0) * RELOCATION_SIZE;
        let first = relocations(DT_RELA, DT_RELASZ).and_then(|bytes| bytes.get(unnamed..));
        let tables = first.into_iter().chain(relocations(DT_JMPREL, DT_PLTRELSZ));
        let all = tables.flat_map(|bytes| RelaIterator::new(NativeEndian, ELF64, bytes));
        let imports = all.filter(|relocation| relocation.r_sym != 0).filter_map(|relocation| {
            let symbol =
                symbols.get(relocation.r_sym as usize).ok().filter(|it| it.is_undefined())?;
            let word = self.bias().wrapping_add(relocation.r_offset as usize);
            word.is_multiple_of(align_of::<usize>()).then_some(())?;
            Some(Import {
                name: names.get_raw(symbol.st_name as usize).ok()?,
                // SAFETY: the word is aligned, and is part of this file.
                word: unsafe { AtomicUsize::from_ptr(ptr::with_exposed_provenance_mut(word)) },
                stub: symbol.st_value as usize,
            })
        });
        Some(imports.collect())
    }

    /// The values with this tag in the file's dynamic section.
    fn values(&self, tag: i64) -> impl Iterator<Item = usize> {
        let section =
            self.segments(PT_DYNAMIC).next().and_then(|it| self.bytes(it.start, it.len()));
        let entries = DynamicTable::new(NativeEndian, ELF64, section.unwrap_or_default());
        entries.into_iter().filter(move |it| it.d_tag == tag).map(|it| it.d_val() as usize)
    }

    fn strings(&self, tag: i64) -> impl Iterator<Item = &[u8]> {
        let names = StringTable::new(self.table(DT_STRTAB, usize::MAX).unwrap_or_default());
        self.values(tag).filter_map(move |offset| names.get_raw(offset).ok())
    }

    fn table(&self, tag: i64, len: usize) -> Option<&[u8]> {
        // glibc adds the bias to these addresses in place, and other loaders do not.
        let address = self.values(tag).next()?;
        self.bytes(address, len).or_else(|| self.bytes(address.wrapping_add(self.bias()), len))
    }

    /// Up to `len` bytes from `address` on, as far as its segment reaches.
    fn bytes(&self, address: usize, len: usize) -> Option<&[u8]> {
        let segment = self.segments(PT_LOAD).find(|segment| segment.contains(&address))?;
        let len = len.min(segment.end - address);
        // SAFETY: the segment is mapped, and the loader's tables do not change once a file is loaded.
        Some(unsafe { std::slice::from_raw_parts(ptr::with_exposed_provenance(address), len) })
    }
}
