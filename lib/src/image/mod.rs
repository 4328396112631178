//! One binary: its segments, its `nm` table, look-ups by name and by address, and its debug file.

mod binaries;
mod calls;
mod debug_file;
mod debug_info;
mod destinations;
#[cfg(feature = "dwarf")]
pub(crate) mod dwarf;
mod folders;
mod functions;
mod linking;
mod links;
mod listing;
mod lookup;
mod name_cache;
pub(crate) mod names;
#[cfg(feature = "pdb")]
mod pdb;
mod places;
mod plt;
mod read;
mod recognize;
mod slots;
mod source_frame;
mod symbols;
mod unwind;

use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use object::Architecture;

pub use binaries::{Binaries, Search};
pub(crate) use binaries::{Wanted, local_path};
pub(crate) use calls::CallTarget;
use debug_info::DebugInfo;
pub(crate) use destinations::Destinations;
pub(crate) use functions::{Cursor, Extent};
pub(crate) use linking::Linkage;
use links::DebugLinks;
use name_cache::NameCache;
pub(crate) use name_cache::SourceLine;
use places::DebugPlaces;

pub use recognize::is_binary_file;
pub use symbols::Symbol;
use symbols::Table;

use crate::address::{RuntimeAddress, Shift, StaticAddress, Width, Word};
use crate::files::Input;
use crate::text::file_name;
use crate::{Result, Warning};

/// A PE, ELF, Mach-O or XCOFF file, or an `nm` listing that stands for one.
#[derive(Debug)]
pub struct Image {
    input: Input,
    pub(crate) container: Container,
    /// Unknown for a listing.
    pub(crate) word: Option<Word>,
    architecture: Architecture,
    /// The lowest address that the loader maps: on Windows, the `HMODULE`.
    pub(crate) base: Option<StaticAddress>,
    pub(crate) entry_point: Option<StaticAddress>,
    /// Whether it goes through a loader that moves it by whole pages, unlike firmware.
    pub(crate) is_paged: bool,
    pub(crate) segments: Vec<Segment>,
    /// The executable sections, in order. A listing has none.
    pub(crate) code: Vec<Range<StaticAddress>>,
    pub(crate) build_id: Option<Vec<u8>>,
    /// The time stamp in the header of a PE file. The linker sets it, and `strip` sets it again.
    pub(crate) time_stamp: Option<u32>,
    links: DebugLinks,
    debug_info: DebugInfo,
    /// Where its debug file, and the parts of that, are looked for.
    places: Arc<DebugPlaces>,
    table: Table,
    functions: OnceLock<functions::Functions>,
    unwind: OnceLock<Vec<Range<StaticAddress>>>,
    plt: OnceLock<Vec<plt::PltStub>>,
    slots: OnceLock<slots::Slots>,
    name_cache: NameCache,
    pub(crate) warnings: Vec<Warning>,
}

/// The kind of file that an image is, or that a listing seems to be of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Container {
    Elf,
    Pe,
    MachO,
    Xcoff,
    Unknown,
}

/// A part of the file that the loader maps.
#[derive(Clone, Debug)]
pub(crate) struct Segment {
    pub range: Range<StaticAddress>,
    /// Its bytes in the file, which may be fewer than those of `range`.
    pub file: Range<u64>,
    pub is_executable: bool,
    pub is_writable: bool,
}

impl Image {
    /// Reads a binary. [`Binaries`] also finds its debug file.
    pub fn parse(input: Input) -> Result<Self> {
        let path = input.path().to_owned();
        read::binary(input).map_err(|error| error.in_file(path))
    }

    /// Reads what `nm` printed for a binary.
    pub fn parse_listing(input: Input) -> Result<Self> {
        let path = input.path().to_owned();
        listing::read(input).map_err(|error| error.in_file(path))
    }

    fn empty(input: Input) -> Self {
        Self {
            input,
            container: Container::Unknown,
            word: None,
            architecture: Architecture::Unknown,
            base: None,
            entry_point: None,
            is_paged: false,
            segments: Vec::new(),
            code: Vec::new(),
            build_id: None,
            time_stamp: None,
            links: DebugLinks::default(),
            debug_info: DebugInfo::default(),
            places: Arc::default(),
            table: Table::default(),
            functions: OnceLock::new(),
            unwind: OnceLock::new(),
            plt: OnceLock::new(),
            slots: OnceLock::new(),
            name_cache: NameCache::default(),
            warnings: Vec::new(),
        }
    }

    /// The path that it was opened by.
    pub fn path(&self) -> &Path {
        self.input.path()
    }

    /// The last part of its path.
    pub(crate) fn name(&self) -> String {
        self.path()
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    }

    /// Whether it has the name or the build ID of the module at `path`. This is the one rule by which
    /// a binary is matched to a module. Either name may go on after the other with a dot: `app.exe`
    /// has the name of `app`, and `libz.so` and `libz.nm` have that of `libz.so.1.3`.
    pub(crate) fn is_named_for(&self, path: &str, build_id: Option<&[u8]>) -> bool {
        let (own, module) = (self.name(), file_name(path));
        let starts_with = |name: &str, start: &str| {
            let parts = name.split_at_checked(start.len());
            parts.is_some_and(|(head, rest)| {
                head.eq_ignore_ascii_case(start) && (rest.is_empty() || rest.starts_with('.'))
            })
        };
        !module.is_empty()
            && (starts_with(&own, module) || starts_with(module, own.trim_end_matches(".nm")))
            || self.has_build_id(build_id) == Some(true)
    }

    /// Whether its build ID is `id`, if both are known.
    pub(crate) fn has_build_id(&self, id: Option<&[u8]>) -> Option<bool> {
        Some(self.build_id.as_deref()? == id?)
    }

    /// Whether `other` is this file, or a copy of it.
    pub(crate) fn is_same_build_as(&self, other: &Self) -> bool {
        self.build_identity() == other.build_identity()
    }

    /// Bytes that are equal for two copies of one build.
    fn build_identity(&self) -> &[u8] {
        self.build_id.as_deref().unwrap_or(self.bytes())
    }

    /// Its address for one of a process in which it was moved by `shift`.
    pub(crate) fn to_static(&self, address: RuntimeAddress, shift: Shift) -> StaticAddress {
        shift.to_static(address, self.width().unwrap_or(Width::Bits64))
    }

    /// Where `address` is in a process in which it was moved by `shift`.
    pub(crate) fn to_runtime(&self, address: StaticAddress, shift: Shift) -> RuntimeAddress {
        shift.to_runtime(address, self.width().unwrap_or(Width::Bits64))
    }

    /// The processor that it is for.
    pub(crate) fn machine_name(&self) -> String {
        match self.architecture {
            Architecture::X86_64 => "x86-64".to_owned(),
            Architecture::I386 => "i386".to_owned(),
            Architecture::Aarch64 => "AArch64".to_owned(),
            other => format!("{other:?}"),
        }
    }

    /// The size of its addresses, if it shows it.
    pub fn width(&self) -> Option<Width> {
        self.word.map(|word| word.width).or(self.table.width)
    }

    /// What was skipped or missing while it was read.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// The symbols that `nm` lists, in the order of the file. For a stripped binary they are the
    /// exports or the dynamic symbols.
    pub fn symbols(&self) -> impl Iterator<Item = Symbol<'_>> {
        self.table.iter().filter(Symbol::is_listed)
    }

    /// Whether static functions have lost their names.
    pub(crate) fn is_stripped(&self) -> bool {
        !self.table.has_local_functions
    }

    pub(crate) fn is_listing(&self) -> bool {
        self.word.is_none()
    }

    /// The file that has its DWARF: itself, or its debug file.
    pub(crate) fn dwarf(&self) -> Option<&Input> {
        self.debug_info.dwarf.as_ref()
    }

    /// Reads the types in its DWARF, if it has any that can be read.
    #[cfg(feature = "leaks")]
    pub(crate) fn types(&self) -> Option<dwarf::DwarfTypes> {
        dwarf::DwarfTypes::open(self.dwarf()?, self.path(), Arc::clone(&self.places)).ok()
    }

    fn replace_table(&mut self, table: Table) {
        self.table = table;
        self.functions.take();
    }

    /// The whole file.
    pub(crate) fn bytes(&self) -> &[u8] {
        self.input.bytes()
    }

    /// The file's bytes from `address` to the end of its segment.
    pub(crate) fn bytes_at(&self, address: StaticAddress) -> Option<&[u8]> {
        let segment = self
            .segments
            .iter()
            .find(|segment| segment.range.contains(&address))?;
        let start = segment
            .file
            .start
            .checked_add(address.0 - segment.range.start.0)?;
        self.bytes()
            .get(usize::try_from(start).ok()?..usize::try_from(segment.file.end).ok()?)
    }

    /// The executable section that holds `address`.
    pub(crate) fn code_at(&self, address: StaticAddress) -> Option<&Range<StaticAddress>> {
        let after = self.code.partition_point(|code| code.start <= address);
        self.code[..after].last().filter(|code| address < code.end)
    }

    /// A function pointer on 32-bit Arm has bit 0 set for Thumb code, which is no part of the address.
    pub(crate) fn code_pointer(&self, pointer: u64) -> u64 {
        if self.architecture == Architecture::Arm {
            pointer & !1
        } else {
            pointer
        }
    }
}
