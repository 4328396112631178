//! `gmonfix record`

#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use gmonfix::record::{Options, Recorder};

use crate::Outcome;
use crate::console::{self, quoted};
use crate::profiles::recorded_in;

/// Run or watch a program, and sample the stacks of all its threads and children
#[derive(clap::Args)]
#[command(after_help = "\
Nothing needs to be rebuilt. Calls are counted too, in code that was compiled with -pg.

Examples:
  gmonfix record -o prof -- ./host --its-flag
  gmonfix record -o prof --pid 4711 --for 10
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
    let Some(status_file) = arguments.sampler else {
        return system::stand_in(arguments.pid.is_some());
    };
    let mut options = Options::in_folder(&arguments.output);
    options.rate = arguments.rate;
    options.samples_waiting = arguments.wall;
    options.counts_calls = !arguments.no_calls;
    if recorded_in(&options.folder).is_some() {
        console::warn(&format!(
            "{} has the profiles of an earlier run, which a report of them all would add to this one",
            options.folder.display()
        ));
    }
    match arguments.pid {
        Some(process) => watch(process, arguments.duration, options),
        None => {
            let mut command = Command::new(system::program_named(&arguments.command[0]));
            command.args(&arguments.command[1..]);
            system::run_command(
                command,
                options,
                #[cfg(windows)]
                &status_file,
            )
        }
    }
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
    sample_until(&mut recorder, |_| {
        is_interrupted() || duration.is_some_and(|it| start.elapsed() >= it)
    });
    save(&mut recorder)?;
    Ok(Outcome::Done)
}

/// Starts `command`. A person is told how to read its profile, and a log gets only the command's own output.
fn launch(command: Command, options: Options) -> anyhow::Result<Recorder> {
    let folder = quoted(&options.folder);
    if std::io::stderr().is_terminal() {
        console::note(&format!("recording; afterwards: gmonfix report {folder}"));
    }
    Ok(Recorder::launch(command, options)?)
}

/// Samples until the command has ended, and a moment longer for what it has just told to end.
fn sample_command(recorder: &mut Recorder) {
    const LAST_MOMENT: Duration = Duration::from_millis(100);
    sample_until(recorder, |recorder| recorder.exit_status().is_some());
    let ended = Instant::now();
    sample_until(recorder, |_| ended.elapsed() > LAST_MOMENT);
}

/// Samples until every process has ended, or `is_done`. A profile that cannot be written is no reason
/// to stop the program, so the first such failure is only reported.
fn sample_until(recorder: &mut Recorder, mut is_done: impl FnMut(&Recorder) -> bool) {
    let mut has_failed = false;
    while !recorder.is_over() && !is_done(recorder) {
        if let Err(error) = recorder.sample()
            && !std::mem::replace(&mut has_failed, true)
        {
            console::error(&error.to_string());
        }
    }
}

fn save(recorder: &mut Recorder) -> anyhow::Result<()> {
    console::warnings(&recorder.save()?.warnings);
    Ok(())
}
