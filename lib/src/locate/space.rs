//! The modules of a process, from its mappings. A binary is looked for once an address needs it.

use std::cell::OnceCell;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::address::{RuntimeAddress, Shift, StaticAddress, Width};
use crate::format::maps::Mapping;
use crate::image::{Binaries, Container, Image, Missing, Segment, Wanted};

const PAGE_SIZES: [u64; 3] = [4 << 10, 16 << 10, 64 << 10];

pub(crate) struct AddressSpace<'a> {
    binaries: &'a Binaries,
    dump: PathBuf,
    /// In order.
    modules: Vec<LoadedModule>,
}

/// The mappings of one file.
pub(crate) struct LoadedModule {
    pub mappings: Vec<Mapping>,
    placed: OnceCell<Result<Placed, Missing>>,
}

/// A binary, and where it was.
#[derive(Clone, Debug)]
pub(crate) struct Placed {
    pub image: Arc<Image>,
    pub shift: Shift,
}

impl Placed {
    pub(crate) fn to_static(&self, address: RuntimeAddress) -> StaticAddress {
        self.shift
            .to_static(address, self.image.width().unwrap_or(Width::Bits64))
    }

    pub(crate) fn to_runtime(&self, address: StaticAddress) -> RuntimeAddress {
        self.shift
            .to_runtime(address, self.image.width().unwrap_or(Width::Bits64))
    }
}

impl LoadedModule {
    /// Its path in the process.
    pub(crate) fn path(&self) -> &str {
        &self.mappings[0].path
    }

    pub(crate) fn build_id(&self) -> Option<&[u8]> {
        self.mappings
            .iter()
            .find_map(|mapping| mapping.build_id.as_deref())
    }

    pub(crate) fn range(&self) -> Range<RuntimeAddress> {
        self.mappings[0].range.start..self.mappings[self.mappings.len() - 1].range.end
    }

    /// How far `address` is into the module, for when there is no binary to give a static address.
    pub(crate) fn offset(&self, address: RuntimeAddress) -> u64 {
        let first = &self.mappings[0];
        address
            .0
            .wrapping_sub(first.range.start.0)
            .wrapping_add(first.offset)
    }
}

impl<'a> AddressSpace<'a> {
    /// `dump` is the file that the mappings are from; binaries may be beside it.
    pub(crate) fn new(mut mappings: Vec<Mapping>, binaries: &'a Binaries, dump: &Path) -> Self {
        mappings.retain(Mapping::is_file);
        mappings.sort_by_key(|mapping| mapping.range.start);
        let same_module = |a: &Mapping, b: &Mapping| {
            a.path == b.path && (b.offset > 0 || a.offset == 0 && b.permissions != a.permissions)
        };
        let modules = mappings.chunk_by(same_module).map(|mappings| LoadedModule {
            mappings: mappings.to_vec(),
            placed: OnceCell::new(),
        });
        Self {
            binaries,
            dump: dump.to_owned(),
            modules: modules.collect(),
        }
    }

    pub(crate) fn binaries(&self) -> &'a Binaries {
        self.binaries
    }

    pub(crate) fn modules(&self) -> &[LoadedModule] {
        &self.modules
    }

    /// The position in [`modules`](Self::modules) of the one that holds `address`.
    pub(crate) fn module_at(&self, address: RuntimeAddress) -> Option<usize> {
        let index = self
            .modules
            .partition_point(|module| module.range().start <= address)
            .checked_sub(1)?;
        self.modules[index]
            .range()
            .contains(&address)
            .then_some(index)
    }

    /// The binary of a module and its shift, or where it was looked for.
    pub(crate) fn place(&self, module: usize) -> Result<&Placed, &Missing> {
        let module = &self.modules[module];
        let find = || {
            let wanted = Wanted {
                path: module.path(),
                build_id: module.build_id(),
                dump: &self.dump,
            };
            let (image, shift) = self.binaries.find(&wanted, |image| {
                shift_from_mappings(&module.mappings, image)
            })?;
            Ok(Placed { image, shift })
        };
        module.placed.get_or_init(find).as_ref()
    }
}

/// The shift under which `image` gives `mappings`, which are one module's, in order; or why none does.
pub(crate) fn shift_from_mappings(mappings: &[Mapping], image: &Image) -> Result<Shift, String> {
    // Loaders leave the gaps between segments mapped but inaccessible.
    let mappings: Vec<&Mapping> = mappings
        .iter()
        .filter(|mapping| !mapping.permissions.starts_with("---"))
        .collect();
    let first = mappings.first().ok_or("none of it is mapped")?;
    if image.container != Container::Elf {
        let start = RuntimeAddress(first.range.start.0.wrapping_sub(first.offset));
        let base = image.base.unwrap_or_default();
        return Ok(Shift::between(start, base));
    }
    for page in PAGE_SIZES {
        for segment in &image.segments {
            let shift = Shift::between(first.range.start, address_of(first.offset, segment));
            if mappings
                .iter()
                .all(|mapping| is_explained(mapping, image, shift, page))
                && covers_code(&mappings, image, shift)
            {
                return Ok(shift);
            }
        }
    }
    Err("its segments do not fit the mappings, so it is another build".to_owned())
}

fn address_of(offset: u64, segment: &Segment) -> StaticAddress {
    StaticAddress(
        segment
            .range
            .start
            .0
            .wrapping_sub(segment.file.start)
            .wrapping_add(offset),
    )
}

/// Whether segments account for both ends of a mapping. Neighbours may have been merged into it.
fn is_explained(mapping: &Mapping, image: &Image, shift: Shift, page: u64) -> bool {
    [0, mapping.len().saturating_sub(1)]
        .into_iter()
        .all(|distance| {
            let offset = mapping.offset.saturating_add(distance);
            let address = shift.to_static(
                RuntimeAddress(mapping.range.start.0 + distance),
                Width::Bits64,
            );
            image.segments.iter().any(|segment| {
                let pages = segment.file.start / page..segment.file.end.div_ceil(page);
                pages.contains(&(offset / page))
                    && address_of(offset, segment) == address
                    && (segment.is_executable || !mapping.is_executable() || distance > 0)
            })
        })
}

/// Whether the code ends inside the mappings, where they say which of them are code.
fn covers_code(mappings: &[&Mapping], image: &Image, shift: Shift) -> bool {
    let code = image
        .segments
        .iter()
        .filter(|segment| segment.is_executable);
    let Some(end) = code.map(|segment| segment.range.end).max() else {
        return false;
    };
    let last = shift.to_runtime(StaticAddress(end.0.wrapping_sub(1)), Width::Bits64);
    let mut executable = mappings
        .iter()
        .filter(|mapping| mapping.is_executable())
        .peekable();
    executable.peek().is_none() || executable.any(|mapping| mapping.range.contains(&last))
}
