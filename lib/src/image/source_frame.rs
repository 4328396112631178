//! What any kind of debug info says of an address.

use std::borrow::Cow;

/// One function's part in an address: the innermost has its line, and each other its call's.
#[derive(Debug, Default)]
pub(crate) struct SourceFrame<'a> {
    /// It may still be mangled.
    pub function: Option<Cow<'a, str>>,
    pub file: Option<Cow<'a, str>>,
    pub line: Option<u32>,
}
