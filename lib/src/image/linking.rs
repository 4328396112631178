//! How a binary was linked: whether it can run and move, and what it takes from other modules.

use object::read::pe::{ImageNtHeaders, Import as ImportName, PeFile};
use object::{File, FileFlags, Object, ObjectKind, pe};

use super::Image;
use crate::address::StaticAddress;

/// What a loader may do with a binary.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Linkage {
    /// It is an object file, which no loader runs as it is.
    Unlinked,
    /// It runs only at the addresses that it was linked for.
    Fixed,
    /// It may be loaded elsewhere, or does not show that it may not.
    Movable,
}

/// A function that a PE file takes from a DLL.
#[derive(Clone, Copy, Debug)]
pub(crate) struct DllImport<'a> {
    pub dll: &'a [u8],
    pub name: &'a [u8],
    /// The entry of the import address table that the loader fills with the function's address.
    pub pointer: StaticAddress,
}

/// Windows itself allows no more functions in one DLL.
const MOST_IMPORTS: usize = 1 << 16;

/// Whether the binary is an unlinked object, is fixed at its addresses, or can move. One that
/// cannot be parsed counts as movable.
pub(super) fn linkage(image: &Image) -> Linkage {
    let Ok(file) = File::parse(image.bytes()) else {
        return Linkage::Movable;
    };
    match (file.kind(), file.flags()) {
        (ObjectKind::Relocatable, _) => Linkage::Unlinked,
        (ObjectKind::Executable, FileFlags::Elf { .. }) => Linkage::Fixed,
        (_, FileFlags::Coff { characteristics })
            if characteristics.contains(pe::IMAGE_FILE_RELOCS_STRIPPED) =>
        {
            Linkage::Fixed
        }
        _ => Linkage::Movable,
    }
}

/// Whether the binary itself has a symbol table, as opposed to only exports or dynamic symbols.
pub(super) fn has_own_symbols(image: &Image) -> bool {
    File::parse(image.bytes()).is_ok_and(|file| file.symbols().next().is_some())
}

/// The functions that a PE file imports by name. Other binaries have none.
pub(super) fn dll_imports(image: &Image) -> Vec<DllImport<'_>> {
    let mut imports = Vec::new();
    // A damaged table still gives the imports that come before the damage.
    let _ = match File::parse(image.bytes()) {
        Ok(File::Pe32(file)) => read_imports(&file, &mut imports),
        Ok(File::Pe64(file)) => read_imports(&file, &mut imports),
        _ => Ok(()),
    };
    imports
}

/// Appends the functions that a PE file imports by name, each with its DLL and the address of its
/// pointer. Stops after `MOST_IMPORTS` entries.
fn read_imports<'a, Pe: ImageNtHeaders>(
    file: &PeFile<'a, Pe>,
    imports: &mut Vec<DllImport<'a>>,
) -> object::Result<()> {
    let Some(table) = file.import_table()? else {
        return Ok(());
    };
    let mut descriptors = table.descriptors()?;
    let mut entries_read = 0;
    while let Some(descriptor) = descriptors.next()? {
        let dll = table.name(descriptor.name.get(object::LittleEndian))?;
        // In the file, the import address table still holds the names.
        let first = descriptor.first_thunk.get(object::LittleEndian);
        let mut thunks = table.thunks(first)?;
        let mut pointer = file.relative_address_base().wrapping_add(first.into());
        while let Some(thunk) = thunks.next::<Pe>()? {
            if let ImportName::Name(_, name) = table.import::<Pe>(thunk)? {
                let pointer = StaticAddress(pointer);
                imports.push(DllImport { dll, name, pointer });
            }
            pointer = pointer.wrapping_add(size_of::<Pe::ImageThunkData>() as u64);
            entries_read += 1;
            if entries_read == MOST_IMPORTS {
                return Ok(());
            }
        }
    }
    Ok(())
}
