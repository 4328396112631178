//! Holds the rows of a dump against the total that the dump itself states.

use super::sampling::Estimator;
use crate::diagnostic::{Cut, DumpWarning, StatedTotal, WhyRowsAreMissing};
use crate::format::heap::{Amount, Dump, Producer};
use crate::profile::Builder;

/// The size of the buffer in which gperftools 2.10 builds a dump (`kProfileBufferSize`).
const GPERFTOOLS_BUFFER: usize = 1 << 20;
/// A dump whose size is this close to that of the buffer is taken to have filled it.
const FULL_BUFFER_TOLERANCE: usize = GPERFTOOLS_BUFFER / 16;

/// Warns if the dump is cut short, or its rows do not add up to its total of live bytes. Rows that are lost
/// also give the figure `missing`; a `file_size` near 1 MiB puts that down to gperftools' full buffer.
pub(super) fn check(builder: &mut Builder, dump: &Dump, file_size: usize) {
    let total = live_total(dump);
    let is_short = total.listed < total.stated;
    if dump.mappings.is_none() {
        let cause = WhyRowsAreMissing::EndsBeforeMappings;
        if is_short {
            warn_of_missing_rows(builder, total, cause);
        } else {
            builder.warn(DumpWarning::CutShort(Cut::MaybeBeforeMappings));
        }
    } else if is_short && dump.producer == Producer::Gperftools {
        let fills_buffer = file_size.abs_diff(GPERFTOOLS_BUFFER) < FULL_BUFFER_TOLERANCE;
        let cause = if fills_buffer {
            WhyRowsAreMissing::GperftoolsBufferFull
        } else {
            WhyRowsAreMissing::Unknown
        };
        warn_of_missing_rows(builder, total, cause);
    }
    warn_of_mismatch(builder, total);
}

/// The live bytes of the header and of the rows. Where those of a sampled jemalloc dump differ, both
/// are scaled up to estimates, and made equal if only rounding parts them.
fn live_total(dump: &Dump) -> StatedTotal {
    let sum = |bytes: &dyn Fn(Amount) -> u64| {
        let rows = dump.counts.iter().map(|counts| bytes(counts.live));
        rows.fold(0, u64::saturating_add)
    };
    let is_sampled = dump.sample_interval().is_some_and(|interval| interval > 1);
    let raw = StatedTotal {
        stated: dump.totals.live.bytes,
        listed: sum(&|row| row.bytes),
        unit: if is_sampled { "sampled bytes" } else { "bytes" },
    };
    if dump.producer != Producer::Jemalloc || !is_sampled || raw.stated == raw.listed {
        return raw;
    }
    // jemalloc adjusts its totals and each row for sampling, so only their estimates add up.
    let estimator = Estimator::new(dump);
    let stated = estimator.estimate(dump.totals.live).bytes;
    let listed = sum(&|row| estimator.estimate(row).bytes);
    let tolerance = sum(&|row| estimator.rounding_error(row))
        .saturating_add(estimator.rounding_error(dump.totals.live));
    let agrees = dump.mappings.is_some() && stated.abs_diff(listed) <= tolerance;
    StatedTotal {
        stated,
        listed: if agrees { stated } else { listed },
        unit: "bytes",
    }
}

/// Warns that rows are lost, for a total of which less is listed than stated. The difference becomes
/// the figure `missing`.
pub(super) fn warn_of_missing_rows(
    builder: &mut Builder,
    total: StatedTotal,
    cause: WhyRowsAreMissing,
) {
    builder.figure("missing", total.stated - total.listed);
    builder.warn(DumpWarning::MissingRows(total, cause));
}

/// Warns if the rows do not add up to the total.
pub(super) fn warn_of_mismatch(builder: &mut Builder, total: StatedTotal) {
    if total.listed != total.stated {
        builder.warn(DumpWarning::TotalMismatch(total));
    }
}
