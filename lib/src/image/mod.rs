//! One binary: its segments, its `nm` table, look-ups by name and by address, and its debug file.

mod accesses;
mod binaries;
mod calls;
mod debug_file;
mod debug_info;
mod destinations;
#[cfg_attr(not(feature = "dwarf"), path = "without_dwarf.rs")]
pub(crate) mod dwarf;
#[cfg(feature = "leaks")]
pub(crate) mod first_page;
mod folders;
mod functions;
mod line_reader;
mod linking;
mod links;
mod listing;
mod lookup;
mod name_cache;
pub(crate) mod names;
#[cfg_attr(not(feature = "pdb"), path = "without_pdb.rs")]
mod pdb;
mod places;
mod plt;
mod read;
mod recognize;
mod slots;
mod symbols;
mod unwind;

use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use foldhash::HashMap;
use object::Architecture;

pub(crate) use accesses::Pointer;
pub use binaries::{Binaries, Search};
pub(crate) use binaries::{Wanted, local_path};
pub(crate) use calls::CallTarget;
use debug_info::DebugInfo;
pub(crate) use destinations::Destinations;
pub(crate) use functions::{Cursor, Extent};
pub(crate) use linking::Linkage;
use links::DebugLinks;
use name_cache::NameCache;
pub(crate) use name_cache::{SourceFunction, SourceLine};
use places::DebugPlaces;

use functions::{Functions, preference};
use linking::DllImport;
use plt::PltStub;
pub use recognize::is_binary_file;
use slots::Slot;
pub use symbols::Symbol;
use symbols::{Entry, Role, Table};

use crate::address::{RuntimeAddress, Shift, StaticAddress, Width, Word};
use crate::files::Input;
use crate::text::{file_name, hex};
use crate::{Hint, Result, Warning};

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
    functions: OnceLock<Functions>,
    function_starts: OnceLock<lookup::FunctionStarts>,
    unwind: OnceLock<Vec<Range<StaticAddress>>>,
    plt: OnceLock<Vec<PltStub>>,
    plt_ranges: OnceLock<Vec<Range<u64>>>,
    slots: OnceLock<slots::Slots>,
    /// Where each call that has been followed may lead.
    destinations: Mutex<HashMap<CallTarget, Arc<Destinations>>>,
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
            function_starts: OnceLock::new(),
            unwind: OnceLock::new(),
            plt: OnceLock::new(),
            plt_ranges: OnceLock::new(),
            slots: OnceLock::new(),
            destinations: Mutex::default(),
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
    /// a binary is matched to a module. `app.exe` has the name of `app`, and `libz.so` and `libz.nm`
    /// have that of `libz.so.1.3`; but `app` does not have that of `app.so`.
    pub(crate) fn is_named_for(&self, path: &str, build_id: Option<&[u8]>) -> bool {
        let (own, module) = (self.name(), file_name(path));
        let is_version =
            |suffix: &str| suffix.chars().skip(1).take(1).all(|it| it.is_ascii_digit());
        let has_name = match own.strip_suffix(".nm") {
            Some(stem) => suffix_after(module, stem).is_some(),
            None => suffix_after(module, &own).is_some_and(is_version),
        };
        !module.is_empty() && (has_name || suffix_after(&own, module).is_some())
            || crate::files::is_debuggers_name(module, &own)
            || self.has_build_id(build_id) == Some(true)
    }

    /// Whether its build ID is `id`, if both are known.
    pub(crate) fn has_build_id(&self, id: Option<&[u8]>) -> Option<bool> {
        Some(self.build_id.as_deref()? == id?)
    }

    /// Whether `other` has the same build ID or, without one, the same bytes.
    pub(crate) fn is_same_build_as(&self, other: &Self) -> bool {
        std::ptr::eq(self, other) || self.build_identity() == other.build_identity()
    }

    /// Bytes that are equal for two copies of one build: its build ID, or else the whole file.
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

    /// Whether it is taken to be stripped, because its symbol table has no local function.
    pub(crate) fn is_stripped(&self) -> bool {
        !self.table.has_local_functions
    }

    /// Whether it was read from an `nm` listing, and so has no code.
    pub(crate) fn is_listing(&self) -> bool {
        self.word.is_none()
    }

    /// The file that has its DWARF: itself, or its debug file.
    pub(crate) fn dwarf(&self) -> Option<&Input> {
        self.debug_info.dwarf.as_ref()
    }

    /// Takes another symbol table, and forgets the functions that were measured from the old one.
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

    /// The address of the code that a function pointer points at. A function pointer on 32-bit Arm
    /// has bit 0 set for Thumb code, which is no part of the address.
    pub(crate) fn code_pointer(&self, pointer: u64) -> u64 {
        if self.architecture == Architecture::Arm {
            pointer & !1
        } else {
            pointer
        }
    }

    /// The function or variable that holds `address`. Between symbols there is none.
    pub fn symbol_at(&self, address: StaticAddress) -> Option<Symbol<'_>> {
        match self.function_at(address) {
            Some(function) => Some(self.symbol_of(function)),
            None => self.variable_at(address),
        }
    }

    /// The variable that holds `address`; one with no size holds only its first byte, and of several the
    /// preferred name wins. Searches the whole table, so it is for a few addresses and not for every frame.
    pub(crate) fn variable_at(&self, address: StaticAddress) -> Option<Symbol<'_>> {
        let holds = |entry: &Entry| {
            entry.role == Role::Data && address.0.wrapping_sub(entry.address.0) < entry.size.max(1)
        };
        self.table
            .iter()
            .filter(|symbol| holds(symbol.entry))
            .min_by_key(preference)
    }

    /// The named functions, in order and without overlap.
    pub(crate) fn functions(&self) -> &[Extent] {
        &self.measured().extents
    }

    /// The other functions at the start of `function`: its aliases, and those that were folded into it.
    pub(crate) fn aliases_of(&self, function: &Extent) -> impl Iterator<Item = Symbol<'_>> {
        let positions = self.measured().aliases.get(&function.range.start);
        positions
            .into_iter()
            .flatten()
            .map(|&index| self.table.get(index))
    }

    /// Its functions, which are worked out at the first use.
    fn measured(&self) -> &Functions {
        self.functions
            .get_or_init(|| functions::measure_functions(self))
    }

    /// The named function that holds `address`.
    pub(crate) fn function_at(&self, address: StaticAddress) -> Option<&Extent> {
        self.cursor().find(address).map(|(_, function)| function)
    }

    pub(crate) fn function_starting_at(&self, address: StaticAddress) -> Option<&Extent> {
        self.function_at(address)
            .filter(|function| function.range.start == address)
    }

    /// A way to find the functions of many addresses that come in order.
    pub(crate) fn cursor(&self) -> Cursor<'_> {
        Cursor::new(self.functions())
    }

    pub(crate) fn symbol_of(&self, function: &Extent) -> Symbol<'_> {
        self.table.get(function.symbol)
    }

    /// The symbol that `query` names: `entry`, `_entry@8`, `memcpy@GLIBC_2.14`, `geo::scale(int)`,
    /// `work.c:tokenize` or `mydll.dll!entry`.
    ///
    /// A global wins over a local. Several addresses are an error that lists them.
    pub fn find(&self, query: &str) -> Result<Symbol<'_>> {
        lookup::find(self, query).map_err(|error| error.in_file(self.path()))
    }

    /// The start of the one function that a log may call `name`. Unlike [`find`](Self::find), it is quick
    /// for many names, and does not say why there is none.
    pub(crate) fn start_of_function(&self, name: &str) -> Option<StaticAddress> {
        let starts = self
            .function_starts
            .get_or_init(|| lookup::FunctionStarts::of(self));
        starts.get(name)
    }

    /// The address of the first symbol that has exactly one of `names`.
    pub(crate) fn address_of(&self, names: &[&str]) -> Option<StaticAddress> {
        self.table
            .iter()
            .filter(|symbol| names.contains(&symbol.name()))
            .find_map(|symbol| symbol.address())
    }

    /// The code of each function that the unwind tables describe, in order and without overlap.
    pub(crate) fn unwind_ranges(&self) -> &[Range<StaticAddress>] {
        self.unwind.get_or_init(|| unwind::read_unwind_ranges(self))
    }

    /// The code of the function that holds `address`, according to the unwind tables.
    pub(crate) fn unwind_range_at(&self, address: StaticAddress) -> Option<&Range<StaticAddress>> {
        let ranges = self.unwind_ranges();
        let next = ranges.get(ranges.partition_point(|range| range.end <= address))?;
        (next.start <= address).then_some(next)
    }

    /// The code of the function that holds `address`: by its symbol or, failing that, by the unwind
    /// tables.
    pub(crate) fn function_range_at(
        &self,
        address: StaticAddress,
    ) -> Option<&Range<StaticAddress>> {
        match self.function_at(address) {
            Some(function) => Some(&function.range),
            None => self.unwind_range_at(address),
        }
    }

    /// Whether a call instruction ends at `address`, which is false outside the code. `None` if the
    /// processor's calls cannot be decoded, or the file lacks the bytes.
    pub(crate) fn follows_call(&self, address: StaticAddress) -> Option<bool> {
        calls::follows_call(self, address)
    }

    /// Returns the target of the call that ends at `address`, if one is known to end there.
    pub(crate) fn call_before(&self, address: StaticAddress) -> Option<CallTarget> {
        calls::call_before(self, address)
    }

    /// The end of the call instruction that `address` is in, taken to be the next address at which an
    /// instruction can start; no code is read. The sanitizers and Valgrind step back from a return
    /// address by a byte, or by the size of the shortest instruction.
    pub(crate) fn end_of_call_at(&self, address: u64) -> u64 {
        calls::end_of_call_at(self, address)
    }

    /// Follows a call to `target` and the tail calls after it, and lists the functions and imports that
    /// it may reach. The answer says if some could not be followed.
    pub(crate) fn destinations(&self, target: CallTarget) -> Arc<Destinations> {
        let mut known = (self.destinations.lock()).unwrap_or_else(PoisonError::into_inner);
        let follow = || Arc::new(destinations::destinations(self, target));
        Arc::clone(known.entry(target).or_insert_with(follow))
    }

    /// The calls that the functions of `destinations` make. Instructions are not told apart, so a few may
    /// be parts of others.
    pub(crate) fn calls_in<'a>(
        &'a self,
        destinations: &'a Destinations,
    ) -> impl Iterator<Item = CallTarget> + 'a {
        let ends = destinations.own.iter().flat_map(|code| {
            (code.start.0..code.end.0).take(destinations::MAX_SEARCHED_BYTES as usize)
        });
        ends.filter_map(|last_byte| self.call_before(StaticAddress(last_byte + 1)))
    }

    /// The stub that holds `address`, on x86 and AArch64.
    pub(crate) fn plt_stub_at(&self, address: StaticAddress) -> Option<&PltStub> {
        let stubs = self
            .plt
            .get_or_init(|| plt::read_plt(self).unwrap_or_default());
        let next = stubs.get(stubs.partition_point(|stub| stub.range.end <= address));
        next.filter(|stub| stub.range.start <= address)
    }

    /// Whether `address` is in the procedure linkage table, in a stub or not.
    pub(crate) fn is_in_plt(&self, address: StaticAddress) -> bool {
        let ranges = self.plt_ranges.get_or_init(|| plt::plt_ranges(self));
        ranges.iter().any(|range| range.contains(&address.0))
    }

    /// The entry of the global offset table or the import address table at `address`, if there is one.
    /// The table is read at the first use.
    fn slot_at(&self, address: StaticAddress) -> Option<&Slot> {
        let slots = self.slots.get_or_init(|| {
            slots::read_offset_table(self).unwrap_or_else(|| slots::read_import_table(self))
        });
        slots.get(&address)
    }

    /// Whether it is an unlinked object, is fixed at its addresses, or can move. A listing counts as
    /// movable.
    pub(crate) fn linkage(&self) -> Linkage {
        linking::linkage(self)
    }

    /// Whether the file or its PDB has a full symbol table, and not only exports or dynamic symbols.
    pub(crate) fn has_symbol_table(&self) -> bool {
        self.debug_info.pdb.is_some() || self.has_own_symbols()
    }

    /// Whether the binary has a symbol table of its own, which is the only one that gprof reads.
    pub(crate) fn has_own_symbols(&self) -> bool {
        linking::has_own_symbols(self)
    }

    /// The functions that a PE file imports by name. Other binaries have none.
    pub(crate) fn dll_imports(&self) -> Vec<DllImport<'_>> {
        linking::dll_imports(self)
    }

    /// Whether the image has debug info, which this opens, or the warning that it is unreadable.
    pub(crate) fn has_lines(&self) -> Result<bool, &Warning> {
        name_cache::has_lines(self)
    }

    /// A warning for each part of the debug info that is in another file, which was not found.
    pub(crate) fn missing_debug_parts(&self) -> Vec<Warning> {
        name_cache::missing_debug_parts(self)
    }

    /// The warning that some look-up so far has met damaged debug info.
    pub(crate) fn debug_damage(&self) -> Option<&Warning> {
        name_cache::debug_damage(self)
    }

    /// The name of `symbol` as `nm` prints it, and as the source code has it.
    pub(crate) fn names_of(&self, symbol: Symbol<'_>) -> (Arc<str>, Arc<str>) {
        name_cache::names_of(self, symbol)
    }

    /// The source file of the line at `address`, which costs far less than its
    /// [`source_lines`](Self::source_lines).
    pub(crate) fn source_file(&self, address: StaticAddress) -> Option<Arc<str>> {
        name_cache::source_file(self, address)
    }

    /// The lines of `address`, innermost first. There are several where code was inlined, and none
    /// where the debug info knows nothing of the address.
    pub(crate) fn source_lines(&self, address: StaticAddress) -> Arc<[SourceLine]> {
        name_cache::source_lines(self, address)
    }

    /// Looks up the [`source_lines`](Self::source_lines) of many addresses ahead of their use, on all
    /// processors. Each takes a stretch of the code, so that it parses only that stretch's units. Does
    /// nothing if they are too few to share out.
    pub(crate) fn prepare_source_lines(&self, addresses: impl IntoIterator<Item = StaticAddress>) {
        name_cache::prepare_source_lines(self, addresses)
    }

    /// The remedy for names or lines that this binary lacks: the debug file that it asks for.
    pub(crate) fn debug_file_hint(&self) -> Hint {
        if self.container == Container::MachO {
            return Hint::FindDebugFile {
                name: Some(format!("{}.dSYM", self.name())),
                build_id: None,
            };
        }
        let pdb = self.links.pdb.as_ref().map(|(path, _)| path);
        let name = pdb.or(self.links.gnu.as_ref().map(|(name, _)| name));
        Hint::FindDebugFile {
            name: name.map(|name| file_name(name).to_owned()),
            build_id: self.build_id.as_deref().map(hex),
        }
    }
}

/// What follows `stem` in the file name `name`, whatever their case, if that is nothing or starts with
/// a dot.
fn suffix_after<'a>(name: &'a str, stem: &str) -> Option<&'a str> {
    let (head, rest) = name.split_at_checked(stem.len())?;
    (head.eq_ignore_ascii_case(stem) && (rest.is_empty() || rest.starts_with('.'))).then_some(rest)
}
