//! Source lines and inlined functions, from DWARF.

use super::Image;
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

/// The DWARF of one image, parsed as it is asked for.
pub(crate) struct Lines {
    #[cfg(feature = "dwarf")]
    loader: addr2line::Loader,
}

#[cfg(feature = "dwarf")]
impl Lines {
    /// Far more than any compiler inlines.
    const MAX_INLINED: usize = 1024;

    pub(crate) fn open(image: &Image) -> Result<Option<Self>> {
        let Some(path) = &image.dwarf else {
            return Ok(None);
        };
        match addr2line::Loader::new(path) {
            Ok(loader) => Ok(Some(Self { loader })),
            Err(error) => Err(
                crate::Error::malformed(format!("cannot read its DWARF: {error}")).in_file(path),
            ),
        }
    }

    /// The file of the line at `address`, which costs far less than its frames.
    pub(crate) fn file(&self, address: StaticAddress) -> Option<&str> {
        self.loader.find_location(address.0).ok()??.file
    }

    /// Innermost first; empty where DWARF knows nothing of `address`.
    pub(crate) fn frames(&self, address: StaticAddress) -> Vec<SourceFrame<'_>> {
        let Ok(mut frames) = self.loader.find_frames(address.0) else {
            return Vec::new();
        };
        let frames = std::iter::from_fn(|| frames.next().ok().flatten()).take(Self::MAX_INLINED);
        frames
            .map(|frame| SourceFrame {
                function: frame
                    .function
                    .and_then(|name| Some(name.raw_name().ok()?.into_owned())),
                file: frame.location.as_ref().and_then(|location| location.file),
                line: frame.location.and_then(|location| location.line),
            })
            .collect()
    }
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
