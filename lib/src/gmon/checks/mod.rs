//! What a recording lacks, which way its figures are off, and how to record better.

pub(super) mod coverage;
pub(super) mod empty;
pub(super) mod forks;
pub(super) mod inlined;
pub(super) mod limits;
pub(super) mod threads;
