//! A file and its siblings to a located [`Profile`].

mod describe;
mod dump;
mod gmon;
mod symbolize;

pub use describe::Description;
pub(crate) use symbolize::{Names, Symbolizer};

use crate::Result;
use crate::files::Input;
use crate::format::Format;
use crate::locate::Locator;
use crate::profile::Profile;

/// How much to look up about each address. Each step costs more time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Detail {
    /// The function, from the symbol table.
    #[default]
    Functions,
    /// The function and its source file.
    Files,
    /// The source line, and a frame for each function that was inlined there.
    Lines,
}

/// Reads each of `files`, whatever its format, into a profile with names.
pub fn read(files: &[Input], locator: &Locator, detail: Detail) -> Result<Vec<Profile>> {
    locator.check(files)?;
    files
        .iter()
        .map(|file| read_one(file, Format::of_profile(file)?, locator, detail))
        .collect()
}

fn read_one(file: &Input, format: Format, locator: &Locator, detail: Detail) -> Result<Profile> {
    let profile = match format {
        Format::Gmon => gmon::read(file, locator, detail),
        _ => dump::read(file, format, locator, detail),
    };
    let mut profile = profile.map_err(|error| error.in_file(file.path()))?;
    profile.warnings.splice(0..0, locator.binaries.warnings());
    profile.inputs.push(file.path().to_owned());
    profile.inputs.extend(locator.inputs());
    Ok(profile)
}
