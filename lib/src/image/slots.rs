//! The pointers through which a binary calls functions: the slots of an ELF file's global offset
//! table, and those of a PE file's import address table. The loader fills them.

use foldhash::HashMap;
use object::{File, Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationTarget};

use super::Image;
use crate::address::StaticAddress;

/// The function that a slot leads to.
#[derive(Debug)]
pub(crate) struct Slot {
    /// The function's symbol, still mangled.
    pub symbol: String,
    /// Where the function is, if this binary has it too.
    pub own_address: Option<StaticAddress>,
}

pub(super) type Slots = HashMap<StaticAddress, Slot>;

/// The slots of a PE file.
pub(super) fn read_import_table(image: &Image) -> Slots {
    let imports = image.dll_imports().into_iter().map(|import| {
        let slot = Slot {
            symbol: String::from_utf8_lossy(import.name).into_owned(),
            own_address: None,
        };
        (import.pointer, slot)
    });
    imports.collect()
}

/// The slots of `.got` and `.got.plt` that relocations fill, each with the symbol that it leads to.
/// `None` if this is no ELF file with relocations.
pub(super) fn read_offset_table(image: &Image) -> Option<Slots> {
    let file = File::parse(image.bytes()).ok()?;
    let tables: Vec<_> = [".got", ".got.plt"]
        .into_iter()
        .filter_map(|name| file.section_by_name(name))
        .map(|table| table.address()..table.address().saturating_add(table.size()))
        .collect();
    let symbols = file.dynamic_symbol_table();
    let mut slots = Slots::default();
    for (address, relocation) in file.dynamic_relocations()? {
        if !tables.iter().any(|table| table.contains(&address)) {
            continue;
        }
        let slot = match (relocation.target(), &symbols) {
            (RelocationTarget::Symbol(index), Some(symbols)) => {
                symbols.symbol_by_index(index).ok().and_then(slot_of_symbol)
            }
            _ => slot_of_address(image, StaticAddress(relocation.addend().cast_unsigned())),
        };
        slots.extend(slot.map(|slot| (StaticAddress(address), slot)));
    }
    Some(slots)
}

/// The slot for a relocation with no symbol, named after this binary's function at `address`. For
/// an indirect function, that is its resolver.
fn slot_of_address(image: &Image, address: StaticAddress) -> Option<Slot> {
    let function = image.function_at(address)?;
    Some(Slot {
        symbol: image.symbol_of(function).undecorated().to_owned(),
        own_address: Some(address),
    })
}

/// The slot that points at `symbol`: its name, and its address if this binary defines it.
fn slot_of_symbol<'a>(symbol: impl ObjectSymbol<'a>) -> Option<Slot> {
    Some(Slot {
        symbol: symbol.name().ok()?.to_owned(),
        own_address: symbol
            .is_definition()
            .then(|| StaticAddress(symbol.address())),
    })
}
