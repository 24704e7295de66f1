//! Finds the words in which the dynamic loader has stored the address of an imported function.

use super::loaded::Loaded;
use elf::abi::{DT_JMPREL, DT_PLTRELSZ, DT_RELA, DT_RELASZ, DT_STRTAB, DT_SYMTAB};
use elf::dynamic::DynamicTable;
use elf::endian::NativeEndian;
use elf::file::Class::ELF64;
use elf::relocation::RelaIterator;
use elf::string_table::StringTable;
use elf::symbol::SymbolTable;
use libc::{PT_DYNAMIC, PT_LOAD};
use std::ptr;

impl Loaded {
    /// The words through which this file calls `function`. None if it does not import it.
    pub(crate) fn imports_of(&self, function: &str) -> Vec<*mut usize> {
        self.find_imports(function).unwrap_or_default()
    }

    fn find_imports(&self, function: &str) -> Option<Vec<*mut usize>> {
        let dynamic = self.segments(PT_DYNAMIC).next()?;
        let dynamic = self.bytes(dynamic.start, dynamic.len())?;
        let dynamic = DynamicTable::new(NativeEndian, ELF64, dynamic);
        let value = |tag| Some(dynamic.iter().find(|entry| entry.d_tag == tag)?.d_val() as usize);
        let table = |tag, len| {
            // glibc adds the bias to these addresses in place, and other loaders do not.
            let address = value(tag)?;
            self.bytes(address, len).or_else(|| self.bytes(address.wrapping_add(self.bias()), len))
        };
        let names = StringTable::new(table(DT_STRTAB, usize::MAX)?);
        let symbols = SymbolTable::new(NativeEndian, ELF64, table(DT_SYMTAB, usize::MAX)?);
        let is_function = |index: u32| {
            let name =
                symbols.get(index as usize).and_then(|it| names.get_raw(it.st_name as usize));
            name.is_ok_and(|name| name == function.as_bytes())
        };
        let words = [(DT_RELA, DT_RELASZ), (DT_JMPREL, DT_PLTRELSZ)]
            .into_iter()
            .filter_map(|(start, len)| table(start, value(len)?))
            .flat_map(|bytes| RelaIterator::new(NativeEndian, ELF64, bytes))
            .filter(|relocation| relocation.r_sym != 0 && is_function(relocation.r_sym))
            .map(|relocation| self.bias().wrapping_add(relocation.r_offset as usize))
            .filter(|word| word.is_multiple_of(align_of::<usize>()));
        Some(words.map(ptr::with_exposed_provenance_mut).collect())
    }

    /// Up to `len` bytes from `address` on, as far as its segment reaches.
    fn bytes(&self, address: usize, len: usize) -> Option<&[u8]> {
        let segment = self.segments(PT_LOAD).find(|segment| segment.contains(&address))?;
        let len = len.min(segment.end - address);
        // SAFETY: the segment is mapped, and the loader's tables do not change once a file is loaded.
        Some(unsafe { std::slice::from_raw_parts(ptr::with_exposed_provenance(address), len) })
    }
}
