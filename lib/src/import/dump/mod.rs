//! The importers of heap dumps, sampled profiles and allocation logs, one file a format.

mod building;
pub(super) mod cpu;
pub(super) mod dmalloc;
pub(super) mod dmprof;
pub(super) mod heap;
pub(super) mod heaptrack;
pub(super) mod leak_report;
mod ledger;
pub(super) mod massif;
pub(super) mod mtrace;
#[cfg(feature = "pprof")]
pub(super) mod pprof;
pub(super) mod sampled;
mod sampling;
pub(super) mod symbolized;
mod totals;
