//! Which importer reads which format.

use super::job::Job;
use super::{dump, gmon};
use crate::Result;
use crate::files::Input;
use crate::format::{Format, not_a_profile};
use crate::profile::Profile;

/// Reads one file into one profile, or into a series of them.
type Importer = fn(Job<'_>) -> Result<Vec<Profile>>;

/// The importer for a file that was given as a profile, or an error that says what it is.
pub(super) fn importer_of(file: &Input) -> Result<Importer> {
    Ok(match Format::detect(file.bytes()) {
        Some(Format::Gmon) => gmon::read,
        Some(Format::GperftoolsHeap | Format::Jemalloc) => dump::heap::read,
        Some(Format::GperftoolsCpu) => dump::cpu::read,
        Some(Format::Dmprof) => dump::dmprof::read,
        Some(Format::Dmalloc) => dump::dmalloc::read,
        Some(Format::Mtrace) => dump::mtrace::read,
        Some(Format::Heaptrack) => dump::heaptrack::read,
        Some(Format::Massif) => dump::massif::read,
        Some(Format::PerfScript) => dump::sampled::read_perf_script,
        Some(Format::LeakSanitizer) => dump::leak_report::read_lsan,
        Some(Format::Valgrind) => dump::leak_report::read_valgrind,
        Some(Format::DrMemory) => dump::leak_report::read_dr_memory,
        Some(Format::Folded) => dump::sampled::read_folded,
        Some(Format::Symbolized) => dump::symbolized::read,
        #[cfg(feature = "pprof")]
        Some(Format::Pprof) => dump::pprof::read,
        #[cfg(not(feature = "pprof"))]
        Some(Format::Pprof) => {
            let cause = "this is a pprof profile, which this build cannot read";
            let error = crate::Error::new(crate::ErrorKind::Unsupported, cause);
            return Err(error.in_file(file.path()));
        }
        other @ (None | Some(Format::Core | Format::Minidump | Format::Binary)) => {
            return Err(not_a_profile(file, other));
        }
    })
}
