//! Stands for the description of a core, in a build without the feature `leaks`.

use super::findings::Findings;
use crate::Hint;
use crate::files::Input;

/// Adds only the job that a core is for, since this build cannot read one.
pub(super) fn describe(findings: &mut Findings, file: &Input) {
    findings.hint = Some(Hint::ScanCore(file.path().to_owned()));
}
