//! The modules of a process, from its mappings. A binary is looked for once an address needs it.

mod dump;
mod returns;
mod segments;

use std::cell::OnceCell;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use returns::Tally;
pub(crate) use segments::shift_from_mappings;

use super::Method;
use crate::Warning;
use crate::address::{RuntimeAddress, Shift, StaticAddress, Width};
use crate::format::maps::Mapping;
use crate::image::{Binaries, Image, Missing, Wanted};

pub(crate) struct AddressSpace<'a> {
    binaries: &'a Binaries,
    dump: PathBuf,
    /// In order.
    modules: Vec<LoadedModule>,
    warnings: Vec<Warning>,
}

/// The mappings of one file.
pub(crate) struct LoadedModule {
    pub mappings: Vec<Mapping>,
    /// The return addresses in it, in order, by which a binary is checked.
    returns: Vec<RuntimeAddress>,
    method: Method,
    /// For a second mapping of some of a module's code: where the first has the same bytes.
    original: Option<RuntimeAddress>,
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
        Self::static_address(&self.image, self.shift, address)
    }

    #[cfg(feature = "leaks")]
    pub(crate) fn to_runtime(&self, address: StaticAddress) -> RuntimeAddress {
        Self::runtime_address(&self.image, self.shift, address)
    }

    fn static_address(image: &Image, shift: Shift, address: RuntimeAddress) -> StaticAddress {
        shift.to_static(address, image.width().unwrap_or(Width::Bits64))
    }

    fn runtime_address(image: &Image, shift: Shift, address: StaticAddress) -> RuntimeAddress {
        shift.to_runtime(address, image.width().unwrap_or(Width::Bits64))
    }
}

impl Mapping {
    /// For a module of which only the path is known. Its addresses may be relative to its start.
    pub(crate) fn unbounded(path: &str) -> Self {
        Self {
            range: RuntimeAddress(0)..RuntimeAddress(u64::MAX),
            path: path.to_owned(),
            ..Self::default()
        }
    }

    fn may_hold_code(&self) -> bool {
        self.is_executable() || self.permissions.is_empty()
    }
}

impl LoadedModule {
    fn new(mappings: Vec<Mapping>) -> Self {
        Self {
            mappings,
            returns: Vec::new(),
            method: Method::Maps,
            original: None,
            placed: OnceCell::new(),
        }
    }

    /// One module for each time that a file was loaded, in order.
    fn group(mut mappings: Vec<Mapping>) -> Vec<Self> {
        /// No linker leaves more between two segments; V8 maps its own code again further away.
        const WIDEST_GAP: u64 = 64 << 20;
        mappings.sort_by_key(|mapping| mapping.range.start);
        let origin = |mapping: &Mapping| mapping.range.start.0.wrapping_sub(mapping.offset);
        let same_module = |a: &Mapping, b: &Mapping| {
            a.path == b.path
                && origin(a).abs_diff(origin(b)) <= WIDEST_GAP
                && (b.offset > 0 || a.offset == 0 && b.permissions != a.permissions)
        };
        let groups = || mappings.chunk_by(same_module);
        let whole: HashMap<&str, &[Mapping]> = (groups().filter(|group| group.len() > 1))
            .map(|group| (&*group[0].path, group))
            .collect();
        let module = |group: &[Mapping]| Self {
            original: match group {
                [copy] => whole.get(&*copy.path).and_then(|its| original(copy, its)),
                _ => None,
            },
            ..Self::new(group.to_vec())
        };
        groups().map(module).collect()
    }

    /// Whether it only repeats code of another module, as V8 does with its built-in functions.
    pub(crate) fn is_copy(&self) -> bool {
        self.original.is_some()
    }

    /// The shift of `image` if it is this module's binary, or why it is not.
    fn fit(&self, image: &Image) -> Result<Shift, String> {
        self.check(image, self.shift_of(image)?)
    }

    fn check(&self, image: &Image, shift: Shift) -> Result<Shift, String> {
        match Tally::new(image, shift, &self.returns) {
            tally if tally.contradicts() => Err(format!("only {}", tally.describe())),
            _ => Ok(shift),
        }
    }

    fn shift_of(&self, image: &Image) -> Result<Shift, String> {
        if self.has_extent() {
            return shift_from_mappings(&self.mappings, image);
        }
        let start = self.range().start.0.wrapping_sub(self.mappings[0].offset);
        let relative = Shift::between(RuntimeAddress(start), image.base.unwrap_or_default());
        let holds_all = |&shift: &Shift| {
            returns::inside(image, shift, &self.returns).len() == self.returns.len()
        };
        let plain = [relative, Shift::ZERO].into_iter().filter(holds_all);
        let inferred = || returns::infer(image, &self.returns).filter(holds_all);
        let best = plain.min_by_key(|&shift| Tally::new(image, shift, &self.returns).misses);
        best.or_else(inferred).ok_or_else(|| {
            "the addresses do not fit it, or they are the process's own and need the module's runtime base".to_owned()
        })
    }

    fn has_extent(&self) -> bool {
        self.range().end.0 != u64::MAX
    }

    #[cfg(feature = "policy")]
    pub(crate) fn has_addresses(&self) -> bool {
        !self.returns.is_empty()
    }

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

/// The address at which `whole` has the first byte of `copy`, if both map it as code.
fn original(copy: &Mapping, whole: &[Mapping]) -> Option<RuntimeAddress> {
    const MOST_SEGMENTS: usize = 64;
    whole.iter().take(MOST_SEGMENTS).find_map(|mapping| {
        let distance = copy.offset.checked_sub(mapping.offset)?;
        (copy.offset > 0
            && copy.is_executable()
            && mapping.is_executable()
            && distance < mapping.len())
        .then(|| RuntimeAddress(mapping.range.start.0 + distance))
    })
}

impl<'a> AddressSpace<'a> {
    /// `dump` is the file that the mappings are from; binaries may be beside it.
    #[cfg(feature = "leaks")]
    pub(crate) fn new(mut mappings: Vec<Mapping>, binaries: &'a Binaries, dump: &Path) -> Self {
        mappings.retain(Mapping::is_file);
        Self::with_modules(LoadedModule::group(mappings), binaries, dump)
    }

    fn with_modules(modules: Vec<LoadedModule>, binaries: &'a Binaries, dump: &Path) -> Self {
        Self {
            binaries,
            dump: dump.to_owned(),
            modules,
            warnings: Vec::new(),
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
            if let Some(original) = module.original
                && let Some(whole) = self.module_at(original)
                && !self.modules[whole].is_copy()
            {
                let placed = self.place(whole).map_err(Missing::clone)?;
                return Ok(Placed {
                    image: Arc::clone(&placed.image),
                    shift: Shift::between(module.range().start, placed.to_static(original)),
                });
            }
            let wanted = Wanted {
                path: module.path(),
                build_id: module.build_id(),
                dump: &self.dump,
            };
            let (image, shift) = self.binaries.find(&wanted, |image| module.fit(image))?;
            Ok(Placed { image, shift })
        };
        module.placed.get_or_init(find).as_ref()
    }
}
