//! `gmonfix record`

#[cfg(has_recorder)]
mod launch;
#[cfg(has_recorder)]
mod obstacles;

use std::ffi::OsString;
use std::path::PathBuf;

#[cfg(has_recorder)]
pub(crate) use launch::run;

/// Run a Linux program, and profile every thread, library and plugin of it
#[derive(clap::Args)]
#[command(after_help = "\
Time is sampled in all code, and calls are counted in code that was compiled with -pg.

Example:
  gmonfix record -o prof -- ./host --its-flag
  gmonfix report prof/gmon.*.out")]
pub(crate) struct Arguments {
    /// The folder for each process's gmon.PID.out and gmon.PID.maps
    #[arg(short, long, value_name = "DIR", default_value = ".")]
    output: PathBuf,
    /// The most samples in a second of a thread's CPU time; the kernel's tick may allow fewer
    #[arg(long, value_name = "HZ", default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..=1000))]
    rate: u32,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

#[cfg(not(has_recorder))]
pub(crate) fn run(_: Arguments) -> anyhow::Result<crate::Outcome> {
    anyhow::bail!(
        "`record` needs Linux with glibc, on x86-64 or AArch64; on Windows, link the recorder that `gmonfix runtime` writes"
    )
}
