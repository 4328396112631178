//! Reads a file and its siblings into a [`Profile`] whose addresses have names.
//!
//! [`read`] does it for files that are open. A [`Symbolizer`] also reads any number of files one
//! at a time, and names single addresses.

mod dump;
mod formats;
mod gmon;
mod job;
mod symbolizer;

pub use crate::symbolize::Detail;
pub use symbolizer::{NamedFrame, Symbolizer};

use crate::Result;
use crate::files::Input;
use crate::locate::Locator;
use crate::profile::Profile;

/// Reads each of `files`, whatever its format, into a profile with names. Fails at the first that
/// cannot be read.
pub fn read(files: &[Input], locator: &Locator, detail: Detail) -> Result<Vec<Profile>> {
    locator.check(files)?;
    let mut symbolizer = Symbolizer::new(locator, detail);
    symbolizer.start(files.len());
    let mut profiles = Vec::new();
    for file in files {
        profiles.append(&mut symbolizer.import(file)?);
    }
    Ok(profiles)
}
