//! Reads a binary's symbol table or, where it has none, its dynamic symbols or exports.

use std::borrow::Cow;

use object::read::coff::Symbol as _;
use object::read::elf::{ElfFile, FileHeader};
use object::read::pe::{ImageNtHeaders, PeFile};
use object::{
    Architecture, ExportTarget, File, Object, ObjectSection, ObjectSymbol, SectionKind,
    SymbolFlags, SymbolKind, SymbolSection, pe, xcoff,
};

use super::letter::{self, Letters};
use crate::address::StaticAddress;
use crate::diagnostic::BinaryWarning;
use crate::files::Input;
use crate::image::Container;
use crate::image::names::Prefix;
use crate::image::symbols::{Entry, Role, Table, Text};
use crate::{Error, ErrorKind, Result, Warning};

/// Reads the symbols of `file` into a table, and returns it with any warnings. Fails if their names
/// pass 1 GiB.
pub(super) fn read(file: &File<'_>, container: Container) -> Result<(Table, Vec<Warning>)> {
    let mut reader = TableReader {
        table: Table::default(),
        letters: Letters::new(file),
        architecture: file.architecture(),
        container,
        source_file: Text::default(),
        warnings: Vec::new(),
    };
    reader.table.prefix = Prefix::of(container, file.architecture());
    let read = match file {
        File::Elf32(elf) => reader.add_elf_symbols(elf),
        File::Elf64(elf) => reader.add_elf_symbols(elf),
        File::Pe32(pe) => reader.add_pe_symbols(pe),
        File::Pe64(pe) => reader.add_pe_symbols(pe),
        _ => file
            .symbols()
            .try_for_each(|symbol| reader.add_symbol(&symbol, symbol.address(), "")),
    };
    read.ok_or_else(|| {
        Error::new(
            ErrorKind::Limit,
            "the names of its symbols pass the limit of 1 GiB",
        )
    })?;
    Ok((reader.table, reader.warnings))
}

/// Its methods return `None` once the table is full.
struct TableReader {
    table: Table,
    letters: Letters,
    architecture: Architecture,
    container: Container,
    /// From the latest file symbol.
    source_file: Text,
    warnings: Vec<Warning>,
}

impl TableReader {
    /// Adds an ELF file's symbol table or, if that gives nothing, its dynamic symbols with their
    /// versions and its MiniDebugInfo. On PowerPC64, follows descriptors to the code. `None` if the
    /// names do not fit.
    fn add_elf_symbols<Elf: FileHeader>(&mut self, elf: &ElfFile<'_, Elf>) -> Option<()> {
        self.table.reserve(elf.elf_symbol_table().len());
        elf.symbols()
            .try_for_each(|symbol| self.add_symbol(&symbol, symbol.address(), ""))?;
        if self.table.entries().is_empty() {
            let versions = elf
                .elf_section_table()
                .versions(elf.endian(), elf.data())
                .ok()
                .flatten()
                .unwrap_or_default();
            for symbol in elf.dynamic_symbols() {
                let index = versions.version_index(elf.endian(), symbol.index());
                let version = versions.version(index.index()).ok().flatten();
                let version = version.filter(|version| Ok(version.name()) != symbol.name_bytes());
                let suffix = version.map_or_else(String::new, |version| {
                    let mark = if index.is_hidden() || version.file().is_some() {
                        "@"
                    } else {
                        "@@"
                    };
                    format!("{mark}{}", String::from_utf8_lossy(version.name()))
                });
                self.add_symbol(&symbol, symbol.address(), &suffix)?;
            }
            self.add_mini_debug_info(elf)?;
        }
        if self.architecture == Architecture::PowerPc64 {
            self.follow_descriptors(elf);
        }
        Some(())
    }

    /// Adds the symbols of the MiniDebugInfo, if there is any, or warns that it is damaged. Fedora
    /// and its kin keep the symbols that stripping removes in `.gnu_debugdata`, as another ELF file
    /// packed with xz.
    fn add_mini_debug_info<Elf: FileHeader>(&mut self, elf: &ElfFile<'_, Elf>) -> Option<()> {
        if !cfg!(feature = "compression") {
            return Some(());
        }
        let Some(section) = elf.section_by_name(".gnu_debugdata") else {
            return Some(());
        };
        let unpacked = Input::from_bytes("", section.data().unwrap_or_default());
        let inner = match &unpacked {
            Ok(file) => ElfFile::<Elf>::parse(file.bytes()).ok(),
            Err(_) => None,
        };
        let Some(inner) = inner else {
            self.warnings
                .push(Warning::new(BinaryWarning::DamagedMiniDebugInfo));
            return Some(());
        };
        self.letters = Letters::new(&inner);
        inner
            .symbols()
            .try_for_each(|symbol| self.add_symbol(&symbol, symbol.address(), ""))
    }

    /// Adds a second symbol at the code of each function that has a descriptor in `.opd`. In
    /// PowerPC64's first ABI a function's symbol is at a descriptor, whose first word is the code.
    fn follow_descriptors<Elf: FileHeader>(&mut self, elf: &ElfFile<'_, Elf>) {
        let Some(descriptors) = elf.section_by_name(".opd") else {
            return;
        };
        for index in 0..self.table.entries().len() {
            let entry = self.table.entries()[index];
            if let Ok(Some(&[a, b, c, d, e, f, g, h])) = descriptors.data_range(entry.address.0, 8)
            {
                let address = StaticAddress(u64::from_be_bytes([a, b, c, d, e, f, g, h]));
                let letter = if entry.letter.is_ascii_lowercase() {
                    b't'
                } else {
                    b'T'
                };
                // Some compilers give the size of the descriptor.
                let size = if entry.size == 24 { 0 } else { entry.size };
                self.table.push(Entry {
                    address,
                    size,
                    letter,
                    role: Role::DescribedFunction,
                    ..entry
                });
            }
        }
    }

    /// Adds a PE file's COFF symbols or, if it has none, its exports. `None` if the names do not fit.
    fn add_pe_symbols<Pe: ImageNtHeaders>(&mut self, pe: &PeFile<'_, Pe>) -> Option<()> {
        let symbols = pe.nt_headers().symbols(pe.data());
        self.table
            .reserve(symbols.map_or(0, |symbols| symbols.len()));
        for symbol in pe.symbols() {
            let address = if symbol.section_index().is_some() {
                symbol.address()
            } else {
                symbol.coff_symbol().value().into()
            };
            self.add_symbol(&symbol, address, "")?;
        }
        if self.table.entries().is_empty() {
            self.add_exports(pe)?;
        }
        Some(())
    }

    /// Adds each named export as a function or as data, except those forwarded to another DLL. `None` if the
    /// names do not fit. The table then expects no prefix on its names.
    fn add_exports<'data>(&mut self, file: &impl Object<'data>) -> Option<()> {
        // Exported names have no underscore, except from some compilers for stdcall.
        self.table.prefix = Prefix::None;
        let code: Vec<_> = file
            .sections()
            .filter(|section| section.kind() == SectionKind::Text)
            .collect();
        for export in file.exports().into_iter().flatten().map_while(Result::ok) {
            let (Some(name), ExportTarget::Address { address }) =
                (export.name().into_name(), export.target())
            else {
                continue;
            };
            let is_code = code
                .iter()
                .any(|section| address.wrapping_sub(section.address()) < section.size());
            let (letter, role) = if is_code {
                (b'T', Role::Function)
            } else {
                (b'D', Role::Data)
            };
            let name = self.table.text(&String::from_utf8_lossy(name))?;
            self.table.push(Entry {
                address: StaticAddress(address),
                size: 0,
                name,
                file: Text::default(),
                letter,
                role,
            });
        }
        Some(())
    }

    /// Adds `symbol` at `address`, with `version` after its name, unless `nm` would hide it. A file
    /// symbol only sets the source file of the local symbols after it. `None` if the names do not
    /// fit.
    fn add_symbol<'data>(
        &mut self,
        symbol: &impl ObjectSymbol<'data>,
        mut address: u64,
        version: &str,
    ) -> Option<()> {
        let bytes = symbol.name_bytes().unwrap_or_default();
        let mut name =
            str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed);
        let kind = symbol.kind();
        if kind == SymbolKind::File {
            self.source_file = self.table.text(&name)?;
            self.table.languages.note_source_file(&name);
            return Some(());
        }
        let place = match symbol.section() {
            // A COFF symbol of section 0 that is not external, such as a part that a linker dropped.
            SymbolSection::Unknown if self.container == Container::Pe => b'U',
            section => self.letters.place(section),
        };
        let is_elf = self.container == Container::Elf;
        if name.is_empty()
            || place == b'?'
            || is_elf && (kind == SymbolKind::Section || self.is_mapping_symbol(&name))
        {
            return Some(());
        }
        let role = role(symbol, kind, place);
        if self.architecture == Architecture::Arm && role == Role::Function {
            address &= !1;
        }
        if !version.is_empty() {
            name.to_mut().push_str(version);
        }
        let entry = Entry {
            address: StaticAddress(address),
            size: if role == Role::Boundary {
                0
            } else {
                symbol.size()
            },
            name: self.table.text(&name)?,
            // Only a local symbol is sure to follow the file symbol that it belongs to.
            file: if symbol.is_global() {
                Text::default()
            } else {
                self.source_file
            },
            letter: letter::of_symbol(symbol, place),
            role,
        };
        self.table.push(entry);
        Some(())
    }

    /// Whether `name` is a mapping symbol of Arm or RISC-V. `$t`, `$d` and their kin mark changes
    /// between instruction sets and data; `nm` hides them.
    fn is_mapping_symbol(&self, name: &str) -> bool {
        match self.architecture {
            Architecture::Arm | Architecture::Aarch64 => {
                matches!(name.as_bytes(), [b'$', _] | [b'$', _, b'.', ..])
            }
            Architecture::Riscv32 | Architecture::Riscv64 => {
                name.starts_with('$') || name.starts_with(".L")
            }
            _ => false,
        }
    }
}

/// Tells whether a symbol is a function, a label, data, the start of a section or something else.
/// `place` is the letter of its section.
fn role<'data>(symbol: &impl ObjectSymbol<'data>, kind: SymbolKind, place: u8) -> Role {
    match (place, kind, symbol.flags()) {
        (b'U', ..) => Role::Undefined,
        (b'a' | b'c' | b'n' | b'N', ..) | (_, SymbolKind::Tls, _) => Role::Other,
        (b't', SymbolKind::Section, _) => Role::Boundary,
        (_, SymbolKind::Section, _) => Role::Other,
        (b't', SymbolKind::Label, SymbolFlags::Coff { .. }) => Role::Other,
        // Parts of sections that a linker made, such as import thunks, have no auxiliary record.
        (
            b't',
            SymbolKind::Data,
            SymbolFlags::Coff {
                storage_class: pe::IMAGE_SYM_CLASS_STATIC,
                ..
            },
        ) if symbol.name_bytes().is_ok_and(|name| name.starts_with(b".")) => Role::Boundary,
        (
            b't',
            _,
            SymbolFlags::Xcoff {
                n_sclass: xcoff::C_HIDEXT,
                containing_csect: None,
                ..
            },
        ) => Role::Label,
        (b't', SymbolKind::Text, _) => Role::Function,
        (b't', SymbolKind::Data, SymbolFlags::Elf { .. }) => Role::Data,
        (b't', ..) => Role::Label,
        _ => Role::Data,
    }
}
