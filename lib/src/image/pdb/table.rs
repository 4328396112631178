//! The symbols of a PDB, as `nm` would list them had the binary kept them.
//!
//! Public symbols have the linker's names and no sizes. Procedures have sizes, include the static
//! ones, and are named as in the source.

use foldhash::HashMap;
use pdb_addr2line::pdb::{
    self, AddressMap, FallibleIterator, PdbInternalSectionOffset, SymbolData,
};

use super::file::{Pdb, open, reading};
use crate::Result;
use crate::address::StaticAddress;
use crate::files::Input;
use crate::image::links::CodeViewId;
use crate::image::names::{self, Prefix};
use crate::image::symbols::{Entry, Role, Table, Text};

/// The ID that a binary must state for this to be its PDB.
pub(crate) fn identity(file: &Input) -> Result<CodeViewId> {
    reading(file, || {
        let mut pdb = open(file)?;
        let header = pdb.pdb_information()?;
        // Tools that add to a PDB raise the age in its header, and leave the linker's as it was.
        let age = pdb.debug_information()?.age().unwrap_or(header.age);
        Ok(CodeViewId {
            guid: header.guid.to_bytes_le(),
            age,
        })
    })
}

/// Reads the public symbols, static variables and static procedures of the PDB in `file` into a
/// table. `is_code` says whether an address is in one of the binary's executable sections.
pub(crate) fn read_table(
    file: &Input,
    base: StaticAddress,
    prefix: Prefix,
    is_code: impl Fn(StaticAddress) -> bool,
) -> Result<Table> {
    reading(file, || {
        let mut pdb = open(file)?;
        let mut reader = TableReader {
            table: Table::default(),
            sections: pdb.address_map()?,
            base,
            procedures: HashMap::default(),
        };
        reader.table.prefix = prefix;
        reader.read_modules(&mut pdb)?;
        reader.read_globals(&mut pdb, is_code)?;
        reader.add_static_procedures()?;
        Ok(reader.table)
    })
}

struct Procedure {
    name: String,
    size: u64,
    has_public_symbol: bool,
}

struct TableReader {
    table: Table,
    sections: AddressMap<'static>,
    base: StaticAddress,
    /// Several share an address where the linker folded them into one.
    procedures: HashMap<StaticAddress, Vec<Procedure>>,
}

impl TableReader {
    /// The static address of an offset in one of the PDB's sections, if the binary maps it.
    fn address(&self, offset: PdbInternalSectionOffset) -> Option<StaticAddress> {
        let relative = offset.to_rva(&self.sections)?;
        Some(StaticAddress(self.base.0.wrapping_add(relative.0.into())))
    }

    /// Adds the static variables of each object file to the table, and keeps its procedures by address
    /// for later.
    fn read_modules(&mut self, pdb: &mut Pdb) -> pdb::Result<()> {
        let information = pdb.debug_information()?;
        let mut modules = information.modules()?;
        while let Some(module) = modules.next()? {
            let Some(module) = pdb.module_info(&module)? else {
                continue;
            };
            let mut symbols = module.symbols()?;
            while let Some(symbol) = symbols.next()? {
                match symbol.parse() {
                    Ok(SymbolData::Procedure(procedure)) => {
                        if let Some(address) = self.address(procedure.offset) {
                            self.procedures.entry(address).or_default().push(Procedure {
                                name: procedure.name.to_string().into_owned(),
                                size: procedure.len.into(),
                                has_public_symbol: false,
                            });
                        }
                    }
                    Ok(SymbolData::Data(variable)) if !variable.global => {
                        if let Some(address) = self.address(variable.offset) {
                            let name = variable.name.to_string();
                            self.add(address, 0, b'd', &name, Some(&name))?;
                        }
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }

    /// Adds the PDB's public symbols, each with the size of the procedure at its address, and marks those
    /// procedures as public. A C++ symbol that cannot be demangled is shown by the procedure's name.
    fn read_globals(
        &mut self,
        pdb: &mut Pdb,
        is_code: impl Fn(StaticAddress) -> bool,
    ) -> pdb::Result<()> {
        let globals = pdb.global_symbols()?;
        let mut symbols = globals.iter();
        while let Some(symbol) = symbols.next()? {
            let Ok(SymbolData::Public(public)) = symbol.parse() else {
                continue;
            };
            let Some(address) = self.address(public.offset) else {
                continue;
            };
            let name = public.name.to_string();
            let (mut size, mut source_name) = (0, None);
            for procedure in self.procedures.get_mut(&address).into_iter().flatten() {
                procedure.has_public_symbol = true;
                size = procedure.size;
                // Microsoft's tools replace a very long name with its hash.
                if name.starts_with('?') && names::demangle(&name) == name {
                    source_name = Some(procedure.name.clone());
                }
            }
            let letter = if is_code(address) { b'T' } else { b'D' };
            self.add(address, size, letter, &name, source_name.as_deref())?;
        }
        Ok(())
    }

    /// Adds the procedures that have no public symbol as local functions, in order of address.
    fn add_static_procedures(&mut self) -> pdb::Result<()> {
        let mut procedures = Vec::from_iter(std::mem::take(&mut self.procedures));
        procedures.sort_by_key(|&(address, _)| address);
        for (address, folded) in procedures {
            for procedure in folded
                .iter()
                .filter(|procedure| !procedure.has_public_symbol)
            {
                self.add(
                    address,
                    procedure.size,
                    b't',
                    &procedure.name,
                    Some(&procedure.name),
                )?;
            }
        }
        Ok(())
    }

    /// Adds a function or a variable to the table. `letter` is `nm`'s. `source_name` is given where
    /// demangling `name` would not lead to it.
    fn add(
        &mut self,
        address: StaticAddress,
        size: u64,
        letter: u8,
        name: &str,
        source_name: Option<&str>,
    ) -> pdb::Result<()> {
        let too_many = || std::io::Error::other("its names pass the limit of 1 GiB");
        let entry = Entry {
            address,
            size,
            name: self.table.text(name).ok_or_else(too_many)?,
            file: Text::default(),
            letter,
            role: if letter.eq_ignore_ascii_case(&b't') {
                Role::Function
            } else {
                Role::Data
            },
        };
        self.table.push(entry);
        if let Some(source_name) = source_name {
            self.table.set_source_name(&entry, source_name);
        }
        Ok(())
    }
}
