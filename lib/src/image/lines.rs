//! Source lines and inlined functions, from DWARF.

use super::Image;
#[cfg(feature = "dwarf")]
use super::dwarf::Sections;
use crate::Result;
use crate::address::StaticAddress;

/// One function's part in an address: the innermost has its line, and each other its call's.
#[derive(Debug, Default)]
pub(crate) struct SourceFrame<'a> {
    /// Still mangled.
    pub function: Option<String>,
    pub file: Option<&'a str>,
    pub line: Option<u32>,
}

#[cfg(feature = "dwarf")]
type Context<'a> = addr2line::Context<super::dwarf::Reader<'a>>;

#[cfg(feature = "dwarf")]
self_cell::self_cell!(
    /// The DWARF of one image, parsed as it is asked for.
    pub(crate) struct Lines {
        owner: Sections,
        #[not_covariant]
        dependent: Context,
    }
);

#[cfg(not(feature = "dwarf"))]
pub(crate) struct Lines;

#[cfg(feature = "dwarf")]
impl Lines {
    /// Far more than any compiler inlines.
    const MAX_INLINED: usize = 1024;

    pub(crate) fn open(image: &Image) -> Result<Option<Self>> {
        let Some(input) = &image.dwarf else {
            return Ok(None);
        };
        let lines = Self::try_new(Sections::read(input)?, |sections| {
            Context::from_dwarf(sections.dwarf()).map_err(|error| sections.damaged(error))
        });
        lines.map(Some)
    }

    /// The file of the line at `address`, which costs far less than its frames.
    pub(crate) fn file(&self, address: StaticAddress) -> Option<&str> {
        self.with_dependent(|_, context| context.find_location(probe(address)).ok()??.file)
    }

    /// Innermost first; empty where DWARF knows nothing of `address`.
    pub(crate) fn frames(&self, address: StaticAddress) -> Vec<SourceFrame<'_>> {
        self.with_dependent(|_, context| {
            let Ok(mut frames) = context.find_frames(probe(address)).skip_all_loads() else {
                return Vec::new();
            };
            let frames = std::iter::from_fn(|| frames.next().ok().flatten());
            let frames = frames.take(Self::MAX_INLINED).map(|frame| SourceFrame {
                function: (frame.function).and_then(|name| Some(name.raw_name().ok()?.into())),
                file: frame.location.as_ref().and_then(|location| location.file),
                line: frame.location.and_then(|location| location.line),
            });
            frames.collect()
        })
    }
}

/// addr2line adds one to an address, which must not overflow.
#[cfg(feature = "dwarf")]
fn probe(address: StaticAddress) -> u64 {
    address.0.min(u64::MAX - 1)
}

#[cfg(not(feature = "dwarf"))]
impl Lines {
    pub(crate) fn open(_: &Image) -> Result<Option<Self>> {
        Ok(None)
    }

    pub(crate) fn file(&self, _: StaticAddress) -> Option<&str> {
        None
    }

    pub(crate) fn frames(&self, _: StaticAddress) -> Vec<SourceFrame<'_>> {
        Vec::new()
    }
}
