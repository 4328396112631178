//! `gmonfix record`

mod job;
#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use gmonfix::record::{HeapRecorder, Options, Recorder};
pub(crate) use job::Job;
use job::advance_until;
pub(crate) use system::run_command;

use crate::Outcome;
use crate::console::{self, quoted};
use crate::profiles::has_recording;

/// Run or watch a program, and sample the stacks of all its threads and children
#[derive(clap::Args)]
#[command(after_help = "\
Nothing needs to be rebuilt. Calls are counted too, in code that was compiled with -pg.

Examples:
  gmonfix record -o prof -- ./host --its-flag
  gmonfix record -o prof --pid 4711 --for 10
  gmonfix record -o prof --heap -- ./server
  gmonfix report prof")]
pub(crate) struct Arguments {
    /// The folder for the files of each process
    #[arg(short, long, value_name = "DIR", default_value = ".")]
    output: PathBuf,
    /// The most samples of a thread in a second
    #[arg(long, value_name = "HZ", default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..=1000))]
    rate: u32,
    /// Sample waiting threads too, to see where the wall time goes
    #[arg(long)]
    wall: bool,
    /// Note every allocation in place of time: the live, peak and allocated bytes of each stack
    #[arg(long, conflicts_with_all = ["pid", "rate", "wall", "no_calls"])]
    heap: bool,
    /// Count no calls, and leave the environment as it is
    #[arg(long, conflicts_with = "pid")]
    no_calls: bool,
    /// Watch a running process, until it ends or Ctrl-C is pressed
    #[arg(long, value_name = "N", conflicts_with = "command")]
    pid: Option<u32>,
    /// With --pid, stop after this long
    #[arg(long = "for", value_name = "SECONDS", requires = "pid", conflicts_with = "command", value_parser = seconds)]
    duration: Option<Duration>,
    /// Be the sampler of another gmonfix, and leave the command's exit code in this file
    #[cfg(windows)]
    #[arg(long, hide = true)]
    sampler: Option<PathBuf>,
    /// The program and its arguments
    #[arg(required_unless_present = "pid", trailing_var_arg = true)]
    command: Vec<OsString>,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.strip_suffix('s').unwrap_or(text).parse().ok();
    let duration = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    (duration.filter(|it| !it.is_zero())).ok_or("it must be a number of seconds, such as 10 or 0.5")
}

pub(crate) fn run(arguments: Arguments) -> anyhow::Result<Outcome> {
    #[cfg(windows)]
    if arguments.sampler.is_none() && !arguments.heap {
        return system::stand_in(arguments.pid.is_some());
    }
    let mut options = Options::in_folder(&arguments.output);
    options.rate = arguments.rate;
    options.samples_waiting = arguments.wall;
    options.counts_calls = !arguments.no_calls;
    if has_recording(&options.folder) {
        console::warn(&format!(
            "{} has the profiles of an earlier run, which a report of them all would add to this one",
            options.folder.display()
        ));
    }
    if let Some(process) = arguments.pid {
        return watch(process, arguments.duration, options);
    }
    // A person is told how to read the profile, and a log gets only the command's own output.
    if std::io::stderr().is_terminal() {
        let folder = quoted(&options.folder);
        console::note(&format!("recording; afterwards: gmonfix report {folder}"));
    }
    let command = command_of(&arguments.command);
    if arguments.heap {
        return run_command(command, |it| {
            Ok(HeapRecorder::for_profiles(it, options.folder)?)
        });
    }
    #[cfg(windows)]
    system::report_status_in(arguments.sampler);
    run_command(command, |it| Ok(Recorder::launch(it, options)?))
}

/// Records a running process until it ends, `duration` has passed or the user interrupts.
fn watch(process: u32, duration: Option<Duration>, options: Options) -> anyhow::Result<Outcome> {
    let mut is_interrupted = system::watch_interrupts()?;
    let folder = options.folder.clone();
    let mut recorder = Recorder::attach(process, options)?;
    let until = if duration.is_some() {
        ""
    } else {
        " until Ctrl-C"
    };
    console::note(&format!(
        "recording{until}; afterwards: gmonfix report {}",
        quoted(folder)
    ));
    let start = Instant::now();
    advance_until(&mut recorder, |_| {
        is_interrupted() || duration.is_some_and(|it| start.elapsed() >= it)
    });
    recorder.conclude()
}

/// The command that `words` spell.
pub(crate) fn command_of(words: &[OsString]) -> Command {
    let mut command = Command::new(system::program_named(&words[0]));
    command.args(&words[1..]);
    command
}
