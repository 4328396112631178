//! The importers of heap dumps, sampled profiles and allocation logs, one file a format.

mod allocation_stacks;
mod allocator;
mod building;
mod checked_frames;
pub(super) mod cpu;
pub(super) mod dmalloc;
pub(super) mod dmprof;
mod dump_names;
pub(super) mod heap;
pub(super) mod heaptrack;
pub(super) mod leak_report;
mod ledger;
pub(super) mod massif;
pub(super) mod mtrace;
#[cfg(feature = "pprof")]
pub(super) mod pprof;
mod recorded;
mod recorded_addresses;
pub(super) mod sampled;
mod sampling;
pub(super) mod symbolized;
mod totals;
mod unloaded;
