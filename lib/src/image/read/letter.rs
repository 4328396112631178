//! The letter by which `nm` classes a symbol.

use object::{
    Object, ObjectSection, ObjectSymbol, SectionFlags, SectionKind, SymbolFlags, SymbolSection, elf,
};

/// The lower-case letter of each section, by its index.
pub(super) struct Letters(Vec<u8>);

impl Letters {
    /// Works out the letter of each section of `file`, by the section's index.
    pub(super) fn new<'data>(file: &impl Object<'data>) -> Self {
        let mut letters = Vec::new();
        for section in file.sections() {
            letters.resize(section.index().0, b'?');
            letters.push(of_section(&section));
        }
        Self(letters)
    }

    /// The letter of the place that a symbol is in, whatever its binding.
    pub(super) fn place(&self, section: SymbolSection) -> u8 {
        match section {
            SymbolSection::Section(index) => self.0.get(index.0).copied().unwrap_or(b'?'),
            SymbolSection::Absolute => b'a',
            SymbolSection::Common => b'c',
            SymbolSection::Undefined => b'U',
            _ => b'?',
        }
    }
}

/// The letter that `nm` prints for `symbol`. `place` is that of its section, which stands unless
/// the symbol is global, weak, unique or an indirect function.
pub(super) fn of_symbol<'data>(symbol: &impl ObjectSymbol<'data>, place: u8) -> u8 {
    let (mut is_object, mut is_coff) = (false, false);
    match symbol.flags() {
        SymbolFlags::Elf { st_info, .. } => {
            is_object = st_info.st_type() == elf::STT_OBJECT;
            if place != b'U' && st_info.st_type() == elf::STT_GNU_IFUNC {
                return b'i';
            } else if place != b'U' && st_info.st_bind() == elf::STB_GNU_UNIQUE {
                return b'u';
            }
        }
        SymbolFlags::Coff { .. } => is_coff = true,
        _ => {}
    }
    match (symbol.is_weak(), place) {
        (true, b'U') if is_object => b'v',
        (true, b'U') => b'w',
        (true, _) if is_object && !is_coff => b'V',
        (true, _) => b'W',
        (false, _) if symbol.is_global() => place.to_ascii_uppercase(),
        (false, _) => place,
    }
}

/// The letter that `nm` prints for a local symbol in `section`, such as `t` for code or `b` for
/// zeroed data.
pub(super) fn of_section<'data>(section: &impl ObjectSection<'data>) -> u8 {
    let name = section.name().unwrap_or("");
    let is_debug =
        name.starts_with(".debug") || name.starts_with(".zdebug") || name.starts_with(".stab");
    match (section.flags(), section.kind()) {
        _ if is_debug => b'N',
        // By flags and not by type, since a debug file keeps its sections but not their contents.
        (SectionFlags::Elf { sh_flags, sh_type }, _) => {
            if sh_flags.contains(elf::SHF_EXECINSTR) {
                b't'
            } else if sh_type == elf::SHT_NOBITS {
                b'b'
            } else if !sh_flags.contains(elf::SHF_ALLOC) {
                b'n'
            } else if sh_flags.contains(elf::SHF_WRITE) {
                b'd'
            } else {
                b'r'
            }
        }
        (SectionFlags::Coff { .. }, _) if matches!(name, ".idata" | ".edata" | ".pdata") => {
            name.as_bytes()[1]
        }
        (_, SectionKind::Text) => b't',
        (SectionFlags::MachO { .. }, _) => match name {
            "__data" => b'd',
            "__bss" => b'b',
            _ => b's',
        },
        (_, SectionKind::Data | SectionKind::Tls) => b'd',
        (_, SectionKind::UninitializedData | SectionKind::UninitializedTls) => b'b',
        (_, SectionKind::ReadOnlyData | SectionKind::Other) => b'r',
        _ => b'?',
    }
}
