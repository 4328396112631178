//! The names on which the recorder and the readers of its files agree.

use std::path::{Path, PathBuf};

use crate::text::file_name;

/// The made-up mapping in which a gmon.out has the processor time that was not sampled.
pub(crate) const NOT_SAMPLED_PATH: &str = "[not sampled]";

/// The function that stands for processor time without a sample.
pub(crate) const NOT_SAMPLED: &str = "(not sampled)";
/// The function that stands for all code that is in no module.
pub(crate) const GENERATED_CODE: &str = "(generated code)";
/// The function that stands for all code of the call counter.
pub(crate) const RECORDER: &str = "(the recorder)";

/// The metric of each thread's time, with a processor or without.
pub(crate) const WALL: &str = "wall";

/// The labels of a sample's thread.
pub(crate) const THREAD_NAME: &str = "thread";
pub(crate) const THREAD_ID: &str = "thread_id";

/// Whether `path` is that of the call counter, under the name that it is built with.
pub(crate) fn is_counter(path: &str) -> bool {
    let names = ["libgmonfix_rt.so", "gmonfix_rt.dll"];
    names
        .iter()
        .any(|name| name.eq_ignore_ascii_case(file_name(path)))
}

/// The file that has the modules of `profile`, a `gmon.PID.out`.
pub(crate) fn maps_beside(profile: &Path) -> PathBuf {
    profile.with_extension("maps")
}

/// The file that has the stacks of `profile`, a `gmon.PID.out`.
pub(crate) fn stacks_beside(profile: &Path) -> PathBuf {
    profile.with_extension("pb.gz")
}
