//! Rewrites a heap dump in its own format.

use super::Rewritten;
use crate::files::Input;
use crate::format::Format;
use crate::locate::Locator;
use crate::{Error, ErrorKind, Result};

pub(super) fn rewrite<'a>(dump: &'a Input, format: Format, _: &Locator) -> Result<Rewritten<'a>> {
    let cause = format!("this is {format}, which cannot be rewritten; `gmonfix report` reads it");
    Err(Error::new(ErrorKind::Unsupported, cause).in_file(dump.path()))
}
