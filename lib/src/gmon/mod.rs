//! What is particular to gmon.out, which names neither its binaries nor where they were loaded: its
//! producers, the evidence for a shift, and the checks of a recording.
//!
//! A [`Run`] is one file, and the way in. The other files each answer one question:
//!
//! | File | Answers |
//! |---|---|
//! | `binary`, `hooks` | What does a binary show of how it is profiled? |
//! | `producer`, `records` | Which runtime wrote the file, and what are its habits? |
//! | `span`, `bounds`, `arcs`, `evidence`, `wording` | How well does one shift explain the file? |
//! | `infer`, `claim`, `refusal`, `choice` | Which shift of one binary is right, and if none, why? |
//! | `select`, `nearby`, `process` | Which binaries does the file cover? |
//! | `checks`, `diagnosis` | What does the recording lack? |
//! | `batch` | What shows only across the files of a job? |

mod arcs;
mod batch;
mod binary;
mod bounds;
mod checks;
mod choice;
mod claim;
mod diagnosis;
mod evidence;
mod hooks;
mod infer;
mod nearby;
mod process;
mod producer;
mod records;
mod refusal;
mod run;
mod select;
mod span;
mod wording;

pub(crate) use batch::Batch;
pub(crate) use hooks::is_profiler_function;
#[cfg(feature = "pprof")]
pub(crate) use process::RecordedStacks;
pub(crate) use producer::ArcKind;
pub(crate) use run::Run;

#[cfg(test)]
mod tests;
