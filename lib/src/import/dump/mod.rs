//! Heap dumps and sampled profiles.

use super::Detail;
use crate::files::Input;
use crate::format::Format;
use crate::locate::Locator;
use crate::profile::Profile;
use crate::{Error, ErrorKind, Result};

/// `info` describes a dump from the profile that this returns; its `notes` are shown there.
pub(super) fn read(_: &Input, format: Format, _: &Locator, _: Detail) -> Result<Profile> {
    Err(Error::new(
        ErrorKind::Unsupported,
        format!("this is {format}, which cannot be read"),
    ))
}
