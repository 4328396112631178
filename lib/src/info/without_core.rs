//! Stands for the description of a core, in a build without the feature `leaks`.

use super::findings::Findings;
use crate::files::Input;
use crate::image::Binaries;
use crate::{Hint, Result};

/// Adds only the job that a core is for, since this build cannot read one.
pub(super) fn describe(findings: &mut Findings, file: &Input, _: &Binaries) {
    findings.hint = Some(Hint::ScanCore(file.path().to_owned()));
}

/// Adds only the job that a minidump is for.
pub(super) fn describe_minidump(findings: &mut Findings, file: &Input, _: &Binaries) -> Result<()> {
    findings.hint = Some(Hint::ShowStacks(file.path().to_owned()));
    Ok(())
}
