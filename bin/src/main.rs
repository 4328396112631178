//! The `gmonfix` command: it parses arguments, calls the library and prints.

mod advice;
mod allocator;
mod answer;
mod arguments;
mod console;
mod generate;
mod gprof_flags;
mod info;
mod leaks;
mod profiles;
#[cfg(any(target_os = "linux", windows))]
mod record;
mod report;
mod rewrite;
#[cfg(any(target_os = "linux", windows))]
mod runtime;
#[cfg(target_os = "linux")]
mod signals;
mod stacks;
mod symbolize;
mod symbols;
mod view;
mod wildcards;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use gmonfix::ErrorKind;
use gmonfix::report::{Gate, GateResult};

// The exit statuses.
const SUCCESS: u8 = 0;
const FAILURE: u8 = 1;
const WRONG_USAGE: u8 = 2;
const CHECK_FAILED: u8 = 3;

/// Says where a program's time and memory went, what leaked, and where it crashed.
///
/// With no command, gmonfix rewrites a gmon.out or a heap dump so that its addresses are those of
/// the binary, for gprof, pprof or jeprof to read.
#[derive(Parser)]
#[command(
    name = "gmonfix",
    version,
    args_conflicts_with_subcommands = true,
    max_term_width = 100
)]
#[command(after_help = "\
Examples:
  gmonfix --dll app.exe                                 gmon.out to gmon2.out, for gprof
  gmonfix --dll mydll.dll --runtime-entry 0x6F000000    the same, given where `entry` ran
  gmonfix report gmon.out --dll app.exe                 where the time went
  gmonfix record -o prof -- ./host                      profile any program, with its stacks
  gmonfix stacks core                                   where it crashed
  gmonfix leaks core                                    what leaked
  gmonfix leaks -- ./tests                              which lines leaked
  gmonfix report new --baseline old --fail-above 10%    a gate in CI")]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    rewrite: rewrite::Arguments,
}

#[cfg(any(target_os = "linux", windows))]
impl Cli {
    /// Whether the command runs or watches a program, to which signals then belong.
    fn runs_program(&self) -> bool {
        match &self.command {
            Some(Command::Leaks(arguments)) => !arguments.command.is_empty(),
            command => matches!(command, Some(Command::Record(_))),
        }
    }
}

#[derive(Subcommand)]
#[allow(clippy::large_enum_variant, reason = "there is only ever one")]
enum Command {
    Report(report::Arguments),
    #[cfg(any(target_os = "linux", windows))]
    Record(record::Arguments),
    #[cfg(any(target_os = "linux", windows))]
    Runtime(runtime::Arguments),
    Leaks(leaks::Arguments),
    Allocator(allocator::Arguments),
    Stacks(stacks::Arguments),
    Symbolize(symbolize::Arguments),
    Info(info::Arguments),
    Symbols(symbols::Arguments),
    Generate(generate::Arguments),
}

/// How a command ended that could do its job.
enum Outcome {
    Done,
    /// A `--fail-on`, `--fail-above` or `--verify` check found something.
    Found,
}

impl Outcome {
    fn of_check(has_found: bool) -> Self {
        if has_found { Self::Found } else { Self::Done }
    }

    /// The outcome of the `gate` that `flag` asks for. A failure is printed, and one that cannot decide is an error.
    fn of_gate(flag: &str, gate: Option<&Gate>) -> anyhow::Result<Self> {
        match gate {
            Some(gate) if gate.result == GateResult::Undecided => {
                anyhow::bail!("{flag} cannot decide: {}", gate.reason)
            }
            Some(gate) if gate.result == GateResult::Failed => {
                console::error(&format!("{flag} fails: {}", gate.reason));
                Ok(Self::Found)
            }
            _ => Ok(Self::Done),
        }
    }
}

/// A mistake in the arguments that the parser cannot see.
#[derive(Debug)]
struct Usage(String);

impl std::fmt::Display for Usage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Usage {}

fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => match gprof_flags::gprof_flag_error().filter(|_| error.use_stderr()) {
            Some(usage) => return ExitCode::from(fail(&usage.into())),
            None => error.exit(),
        },
    };
    console::hide_caught_panics();
    // Running a program takes a fork, and that program must inherit no signal settings of ours.
    #[cfg(target_os = "linux")]
    if !cli.runs_program() {
        signals::watch();
    }
    #[cfg(windows)]
    if !cli.runs_program() {
        let _ = ctrlc::set_handler(|| {
            /// `STATUS_CONTROL_C_EXIT`, with which Windows ends a process that has no handler.
            const INTERRUPTED: u32 = 0xC000_013A;
            gmonfix::files::abandon_outputs();
            std::process::exit(INTERRUPTED as i32);
        });
    }
    let outcome = match cli.command {
        None => rewrite::run(cli.rewrite),
        Some(Command::Report(arguments)) => report::run(arguments),
        #[cfg(any(target_os = "linux", windows))]
        Some(Command::Record(arguments)) => record::run(arguments),
        #[cfg(any(target_os = "linux", windows))]
        Some(Command::Runtime(arguments)) => runtime::run(arguments),
        Some(Command::Leaks(arguments)) => leaks::run(arguments),
        Some(Command::Allocator(arguments)) => allocator::run(arguments),
        Some(Command::Stacks(arguments)) => stacks::run(arguments),
        Some(Command::Symbolize(arguments)) => symbolize::run(arguments),
        Some(Command::Info(arguments)) => info::run(arguments),
        Some(Command::Symbols(arguments)) => symbols::run(arguments),
        Some(Command::Generate(arguments)) => generate::run(arguments),
    };
    ExitCode::from(status_of(outcome))
}

/// The exit status for the `outcome` of a command. An error is printed.
fn status_of(outcome: anyhow::Result<Outcome>) -> u8 {
    match outcome {
        Ok(Outcome::Done) => SUCCESS,
        Ok(Outcome::Found) => CHECK_FAILED,
        Err(error) if gprof_flags::is_about_flag_letters(&error) => {
            fail(&gprof_flags::gprof_flag_error().map_or(error, Into::into))
        }
        Err(error) => fail(&error),
    }
}

/// Prints `error`, and returns the exit status for it. A closed pipe is no failure.
fn fail(error: &anyhow::Error) -> u8 {
    let kind = error.downcast_ref().map(gmonfix::Error::kind);
    if kind == Some(ErrorKind::BrokenPipe) {
        return SUCCESS;
    }
    match error.downcast_ref::<gmonfix::Error>() {
        Some(error) => console::error(&advice::ADVISOR.complete(&error.to_string(), error.hint())),
        None => console::error(&format!("{error:#}")),
    }
    if kind == Some(ErrorKind::Usage) || error.is::<Usage>() {
        WRONG_USAGE
    } else {
        FAILURE
    }
}
