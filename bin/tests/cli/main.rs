//! The command, run as a user runs it.
//!
//! Tests marked `#[ignore]` are the second tier: they need outside tools, and `.ci/run` runs them.

#[cfg(target_os = "linux")]
mod archives;
#[cfg(target_os = "linux")]
mod bad_input;
#[cfg(target_os = "linux")]
mod edges;
mod examples;
mod gmon;
mod harness;
mod heap;
#[cfg(target_os = "linux")]
mod hook;
mod json_fields;
mod leaks;
mod logs;
mod manual;
mod names;
mod page;
mod printed_names;
#[cfg(target_os = "linux")]
mod record;
#[cfg(target_os = "linux")]
mod stacks;
mod windows;
