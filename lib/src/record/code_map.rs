//! Which binary is at an address of a running process.
//!
//! Listing a process's mappings takes far longer than a sample, so the list is kept. But a plugin may
//! take the place of another at any time, so each sample checks the binaries that its stack is in.

use std::ops::Range;
use std::time::{Duration, Instant, SystemTime};

use super::binaries::{Binaries, Loaded};
use super::system::{self, Thread};
use crate::address::RuntimeAddress;
use crate::format::maps::Mapping;
use crate::image::first_page::FirstPage;

/// An address that is in no binary has the mappings listed again. Generated code and stacks that go
/// astray bring such addresses all the time, so each listing is followed by a pause that is this many
/// times as long.
const PAUSE_PER_LISTING: u32 = 50;
/// Generated code may have given way to a binary after this long.
const GENERATED_CODE_LIFETIME: Duration = Duration::from_millis(100);

/// The executable memory of one process.
#[derive(Default)]
pub(super) struct CodeMap {
    executable: Option<String>,
    /// In the order of their addresses.
    regions: Vec<Region>,
    /// The first mapping of each file that comes before some region.
    files: Vec<MappedFile>,
    /// When the mappings were listed, and how long that took.
    listed: Option<(Instant, Duration)>,
    /// The number of the sample that is being taken, and of that for which the mappings were listed.
    sample: u64,
    listed_for_sample: u64,
}

/// One executable mapping.
struct Region {
    range: Range<RuntimeAddress>,
    /// The position in [`CodeMap::files`] of the nearest file before it, to which it may belong. Wine
    /// maps only the first page of a module from its file, and copies the code.
    file: Option<usize>,
}

struct MappedFile {
    first_mapping: Mapping,
    /// Whether it stays for as long as the program runs.
    is_permanent: bool,
    /// The binary that it was, once it has been looked at.
    loaded: Option<Loaded>,
    /// The number of the last sample that found it still there.
    checked_for_sample: u64,
}

/// What is at an address.
pub(super) enum Place<'a> {
    /// The code of a binary, which starts with this mapping.
    Binary(&'a Loaded, &'a Mapping),
    Generated,
    NoCode,
}

impl CodeMap {
    /// The map of a process that has just started `executable`.
    pub(super) fn new(executable: Option<String>) -> Self {
        Self {
            executable,
            ..Self::default()
        }
    }

    /// Forgets which binaries have been checked.
    pub(super) fn start_sample(&mut self) {
        self.sample += 1;
    }

    /// What is at `address` now, in the process of `thread`. Each look-up in one sample is checked
    /// against the process, until the mappings have been listed for it.
    pub(super) fn look_up(
        &mut self,
        address: RuntimeAddress,
        is_innermost: bool,
        thread: &Thread,
        binaries: &mut Binaries,
    ) -> Place<'_> {
        let is_current = self.check(address, thread, binaries);
        let is_worth_listing = |(at, took): (Instant, Duration)| match self.place_of(address) {
            Place::Binary(..) => !is_current,
            Place::Generated => {
                !is_current || at.elapsed() > GENERATED_CODE_LIFETIME.max(took * PAUSE_PER_LISTING)
            }
            Place::NoCode => is_innermost || at.elapsed() > took * PAUSE_PER_LISTING,
        };
        if self.listed_for_sample != self.sample && self.listed.is_none_or(is_worth_listing) {
            self.list(thread);
            self.check(address, thread, binaries);
        }
        self.place_of(address)
    }

    /// Ends a sample whose stack has `addresses`. Listing the mappings in the middle of it has
    /// forgotten the binaries of those that came before.
    pub(super) fn end_sample(
        &mut self,
        addresses: impl Iterator<Item = RuntimeAddress>,
        thread: &Thread,
        binaries: &mut Binaries,
    ) {
        if self.listed_for_sample == self.sample {
            addresses.for_each(|address| _ = self.check(address, thread, binaries));
        }
    }

    /// What was at `address` when it was last [looked up](Self::look_up).
    pub(super) fn place_of(&self, address: RuntimeAddress) -> Place<'_> {
        let Some(region) = self.region_at(address) else {
            return Place::NoCode;
        };
        let file = region.file.map(|position| &self.files[position]);
        match file.and_then(|file| Some((file.loaded.as_ref()?, &file.first_mapping))) {
            Some((loaded, mapping)) if address.0 - loaded.base < loaded.binary.header.size => {
                Place::Binary(loaded, mapping)
            }
            _ => Place::Generated,
        }
    }

    /// The symbol of the function at `address`, which the last sample has unwound.
    pub(super) fn symbol_at(&self, address: RuntimeAddress) -> Option<String> {
        let Place::Binary(loaded, _) = self.place_of(address) else {
            return None;
        };
        let tables = loaded.binary.tables(std::iter::empty())?;
        let image = &tables.image;
        let function = image.function_at(image.to_static(address, loaded.shift(image)))?;
        Some(image.symbol_of(function).undecorated().to_owned())
    }

    fn region_at(&self, address: RuntimeAddress) -> Option<&Region> {
        let next = (self.regions).partition_point(|region| region.range.end <= address);
        (self.regions.get(next)).filter(|region| region.range.contains(&address))
    }

    /// Whether the file that the list has for `address`, if any, is still mapped. It reads the file's
    /// first page, which tells which build it is.
    fn check(&mut self, address: RuntimeAddress, thread: &Thread, binaries: &mut Binaries) -> bool {
        let Some(position) = self.region_at(address).and_then(|region| region.file) else {
            return true;
        };
        let file = &mut self.files[position];
        let mapping = &file.first_mapping;
        let is_permanent = file.loaded.is_some() && file.is_permanent;
        if is_permanent || file.checked_for_sample == self.sample {
            return true;
        }
        if self.listed_for_sample != self.sample && !thread.still_maps(mapping) {
            return false;
        }
        file.checked_for_sample = self.sample;
        let (base, mut page) = (mapping.range.start.0, [0; FirstPage::SIZE]);
        let is_readable = thread.read(base, &mut page) == page.len();
        let files = thread.files_behind(mapping);
        let binary = binaries
            .get(&mapping.path, &page, SystemTime::now(), files)
            .filter(|_| is_readable);
        file.loaded = binary.map(|binary| Loaded { binary, base });
        true
    }

    fn list(&mut self, thread: &Thread) {
        let start = Instant::now();
        self.regions.clear();
        self.files.clear();
        let (mappings, executable) = (thread.mappings(), &self.executable);
        for (position, mapping) in mappings.iter().enumerate() {
            if starts_file(mapping, mappings[..position].last()) {
                self.files.push(MappedFile {
                    first_mapping: mapping.clone(),
                    is_permanent: Some(&mapping.path) == executable.as_ref()
                        || system::is_never_unloaded(mapping),
                    loaded: None,
                    checked_for_sample: 0,
                });
            }
            if mapping.is_executable() {
                self.regions.push(Region {
                    range: mapping.range.clone(),
                    file: self.files.len().checked_sub(1),
                });
            }
        }
        self.listed = Some((Instant::now(), start.elapsed()));
        self.listed_for_sample = self.sample;
    }
}

/// Whether `mapping` is the first of a file. lld and mold may start several segments in a file's
/// first page, each with other permissions than the `previous` one.
fn starts_file(mapping: &Mapping, previous: Option<&Mapping>) -> bool {
    let is_next_segment = previous.is_some_and(|previous| {
        previous.path == mapping.path
            && previous.offset == 0
            && previous.permissions != mapping.permissions
    });
    mapping.offset == 0 && (mapping.is_file() || mapping.path == "[vdso]") && !is_next_segment
}
