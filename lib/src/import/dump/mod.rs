//! Heap dumps, sampled profiles and allocation logs, one file a format.

mod allocator;
mod cpu;
mod dmalloc;
mod dmprof;
mod heap;
mod ledger;
mod mtrace;
#[cfg(feature = "pprof")]
mod pprof;

use super::Detail;
use crate::address::RuntimeAddress;
use crate::files::{Input, text};
use crate::format::Format;
use crate::format::heap::{Counts, Mappings, gperftools, jemalloc};
use crate::format::maps::Mapping;
use crate::locate::Locator;
use crate::profile::{Builder, FrameId, LabelsId, Metric, Profile, Unit};
use crate::text::{counted, listed};
use crate::{Error, ErrorKind, Result};

/// A file to import, and what the user said about it.
#[derive(Clone, Copy)]
struct Job<'a> {
    file: &'a Input,
    locator: &'a Locator,
    detail: Detail,
}

/// `info` describes a dump from the profile that this returns; its `notes` are shown there.
pub(super) fn read(
    file: &Input,
    format: Format,
    locator: &Locator,
    detail: Detail,
) -> Result<Profile> {
    let job = Job {
        file,
        locator,
        detail,
    };
    let text = || text::decode(file.bytes());
    match format {
        Format::GperftoolsHeap => heap::read(job, format, gperftools::parse(&text())?),
        Format::Jemalloc => heap::read(job, format, jemalloc::parse(&text())?),
        Format::GperftoolsCpu => cpu::read(job),
        Format::Dmprof => dmprof::read(job, &text()),
        Format::Dmalloc => dmalloc::read(job),
        Format::Mtrace => mtrace::read(job, &text()),
        #[cfg(feature = "pprof")]
        Format::Pprof => pprof::read(job),
        _ => {
            let cause = format!("this is {format}, which this build cannot read");
            Err(Error::new(ErrorKind::Unsupported, cause))
        }
    }
}

impl Job<'_> {
    fn builder(self, metrics: Vec<Metric>, default_metric: usize) -> Builder {
        Builder::new(
            self.file.path().display().to_string(),
            metrics,
            default_metric,
        )
    }

    /// A profile of live memory and, if the file tells, of all that was ever allocated.
    fn heap_builder(self, has_allocated: bool) -> Builder {
        let mut metrics = vec![
            Metric::new("inuse_space", Unit::Bytes),
            Metric::new("inuse_objects", Unit::Count),
        ];
        if has_allocated {
            metrics.push(Metric::new("alloc_space", Unit::Bytes));
            metrics.push(Metric::new("alloc_objects", Unit::Count));
        }
        self.builder(metrics, 0)
    }
}

impl Builder {
    /// Adds a sample to a [`Job::heap_builder`].
    fn heap_sample(&mut self, stack: &[FrameId], Counts { live, allocated }: Counts) {
        let values = [live.bytes, live.objects, allocated.bytes, allocated.objects];
        let count = self.metrics.len();
        self.sample(
            stack,
            &values.map(|value| value as f64)[..count],
            LabelsId::NONE,
        );
    }

    /// A warning that starts with the name of the file.
    fn caution(&mut self, code: &'static str, text: impl std::fmt::Display) {
        self.warn(code, format!("{}: {text}", self.name));
    }

    /// Without the name of the file, so that a series says it once.
    fn note(&mut self, text: String) {
        self.notes.push(text);
    }

    /// The mappings that a profile ends with, once the lines that were none have been reported.
    fn take_mappings(&mut self, mappings: Option<Mappings>) -> Vec<Mapping> {
        let Mappings { list, skipped } = mappings.unwrap_or_default();
        if !skipped.is_empty() {
            let (count, numbers) = (counted(skipped.len() as u64, "line"), listed(skipped, 5));
            self.caution(
                "skipped-lines",
                format!("skipped {count} among the mappings: {numbers}"),
            );
        }
        list
    }
}

/// A return address belongs to the instruction before it.
fn call_site(address: RuntimeAddress) -> RuntimeAddress {
    RuntimeAddress(address.0.saturating_sub(1))
}
