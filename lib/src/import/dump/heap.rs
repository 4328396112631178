//! The heap profiles of gperftools and jemalloc.

use super::allocator::Allocator;
use super::building::call_site;
use crate::Result;
use crate::files::text;
use crate::format::Format;
use crate::format::heap::{Amount, Counts, Dump, gperftools, jemalloc};
use crate::import::job::Job;
use crate::import::symbolize::ProcessNames;
use crate::locate::AddressSpace;
use crate::profile::{Builder, Figure, Profile};
use crate::text::grouped;

pub(crate) fn read_gperftools(job: Job<'_>) -> Result<Vec<Profile>> {
    let dump = gperftools::parse(&text::decode(job.file.bytes()))?;
    read(job, Format::GperftoolsHeap, dump)
}

pub(crate) fn read_jemalloc(job: Job<'_>) -> Result<Vec<Profile>> {
    let dump = jemalloc::parse(&text::decode(job.file.bytes()))?;
    read(job, Format::Jemalloc, dump)
}

fn read(job: Job<'_>, format: Format, mut dump: Dump) -> Result<Vec<Profile>> {
    let sampling = Sampling {
        interval: dump.interval,
        // jemalloc rounds counts so that this scaling restores them. pprof truncates gperftools'.
        whole: if format == Format::Jemalloc {
            f64::round
        } else {
            f64::trunc
        },
    };
    // tcmalloc's sampler knows only live blocks, and repeats them in the second pair of columns.
    let repeats_live = |counts: &Counts| counts.allocated == counts.live;
    let is_repeated = format != Format::Jemalloc
        && dump.interval.is_some()
        && dump.counts.iter().all(repeats_live);
    let mut all_counts = dump.counts.iter().chain([&dump.totals]);
    let has_allocated = !is_repeated && all_counts.any(|counts| counts.allocated.objects > 0);

    let mut builder = job.heap_builder(has_allocated);
    builder.note(match dump.interval {
        None | Some(1) => format!("every allocation is counted ({})", dump.kind),
        Some(interval) => format!(
            "sizes are estimated from a sample every {} bytes ({})",
            grouped(interval),
            dump.kind
        ),
    });
    report_missing(&mut builder, &dump, format, sampling);

    let is_cut = dump.mappings.is_none();
    let mappings = builder.take_mappings(dump.mappings.take());
    let addresses = &dump.stacks.addresses;
    let space = AddressSpace::of_dump(mappings, addresses.clone(), job.locator, job.file.path())?;
    let mut names = ProcessNames::with_perf_maps(&space, job.detail)?;
    let allocator = Allocator::new(&dump, &space, format, is_cut);
    // Nearly every address is one frame, and finding it by position spares a hash a frame.
    let mut only_frames = vec![None; addresses.len()];
    let mut frames = Vec::new();
    for (stack, counts) in dump.stacks.iter().zip(&dump.counts) {
        frames.clear();
        for &frame in allocator.trim(stack) {
            let position = frame as usize;
            if let Some(only) = only_frames[position] {
                frames.push(only);
                continue;
            }
            let found = names.frames(&mut builder, call_site(addresses[position]));
            frames.extend_from_slice(found);
            only_frames[position] = found.first().copied().filter(|_| found.len() == 1);
        }
        let counts = Counts {
            live: sampling.estimate(counts.live),
            allocated: sampling.estimate(counts.allocated),
        };
        builder.heap_sample(&frames, counts);
    }
    Ok(vec![names.into_profile(builder)])
}

#[derive(Clone, Copy)]
struct Sampling {
    interval: Option<u64>,
    whole: fn(f64) -> f64,
}

impl Sampling {
    /// A block of `size` bytes is sampled with the probability `1 - exp(-size / interval)`.
    fn estimate(self, seen: Amount) -> Amount {
        let Some(interval) = self.interval.filter(|_| seen.objects > 0 && seen.bytes > 0) else {
            return seen;
        };
        let size = seen.bytes as f64 / seen.objects as f64;
        let scale = -1.0 / (-size / interval as f64).exp_m1();
        let scaled = |value: u64| (self.whole)(value as f64 * scale) as u64;
        Amount {
            objects: scaled(seen.objects),
            bytes: scaled(seen.bytes),
        }
    }
}

/// Holds the rows against the header.
fn report_missing(builder: &mut Builder, dump: &Dump, format: Format, sampling: Sampling) {
    let sum = |of: &dyn Fn(Amount) -> Amount| {
        let rows = dump.counts.iter();
        rows.fold(0u64, |sum, counts| {
            sum.saturating_add(of(counts.live).bytes)
        })
    };
    let (stated, found) = match (format, &dump.mappings) {
        // jemalloc writes every row before the mappings.
        (Format::Jemalloc, Some(_)) => return,
        // It adjusts its totals and each row for sampling, so only their estimates add up.
        (Format::Jemalloc, None) if sum(&|row| row) != dump.totals.live.bytes => (
            sampling.estimate(dump.totals.live).bytes,
            sum(&|row| sampling.estimate(row)),
        ),
        _ => (dump.totals.live.bytes, sum(&|row| row)),
    };
    let cause = match dump.mappings {
        Some(_) => "gperftools leaves out the rows that do not fit its buffer of 1 MiB",
        None => "the file ends before its mappings",
    };
    if found < stated {
        let unit = if format != Format::Jemalloc && dump.interval.is_some() {
            "sampled bytes"
        } else {
            "bytes"
        };
        builder.missing_bytes(stated, found, unit, cause);
    } else if dump.mappings.is_none() {
        builder.caution("truncated", format!("it may be cut short: {cause}"));
    }
}

impl Builder {
    /// Warns that the samples hold less than the file itself says is live.
    pub(super) fn missing_bytes(&mut self, stated: u64, found: u64, unit: &str, cause: &str) {
        let missing = stated - found;
        self.figures.push(Figure {
            name: "missing".to_owned(),
            value: missing as f64,
        });
        let [stated, found, missing] = [stated, found, missing].map(grouped);
        let text = format!(
            "it is cut short: it states {stated} live {unit} and lists {found}, so {missing} {unit} are missing; {cause}"
        );
        self.caution("truncated", text);
    }
}
