//! The leak reports in the logs of LeakSanitizer, Valgrind's Memcheck and Dr. Memory. A log may hold
//! other text around them, the reports of several processes, and several reports of one.

mod check;
pub(crate) mod dr_memory;
pub(crate) mod lsan;
pub(crate) mod valgrind;

pub(crate) use check::{LeakCheck, LeakKind, LeakLog};
