//! The backtraces of a process and the cause of its end, as data.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;

use super::naming::backtraces_of;
use super::stopped::StoppedProcess;
use crate::address::RuntimeAddress;
use crate::files::Input;
use crate::format::Format;
use crate::format::minidump::Minidump;
use crate::image::Binaries;
use crate::process::{Process, open_dump};
use crate::profile::SourcePlace;
use crate::text::file_name;
use crate::{Result, Warning};

/// The stack of every thread of a process. It serializes to the documented JSON.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Backtraces {
    /// The path of the file, or `process N`.
    pub source: String,
    /// The file name of the executable, if the dump lists its files.
    #[serde(skip)]
    pub program: Option<String>,
    /// What ended the process, if it crashed.
    pub crash: Option<Crash>,
    /// The threads, the one that crashed first.
    pub threads: Vec<ThreadBacktrace>,
    /// The modules in those stacks for which no binary fits.
    pub missing: Vec<MissingBinary>,
    /// Why frames have no names, and what the file lacks.
    #[serde(skip)]
    pub warnings: Vec<Warning>,
    /// The files that were read, none of which an output may replace.
    #[serde(skip)]
    pub inputs: Vec<PathBuf>,
}

/// What ended a process. It displays as a clause: `SIGSEGV at address 0x0 in thread 7, in f (a.c:3)`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Crash {
    /// The name of the signal or of the exception.
    pub signal: String,
    /// The address that could not be accessed, or that of an instruction which could not be run.
    pub address: Option<RuntimeAddress>,
    /// Whether that address is at the top of the thread's stack, which so had no more room. Windows has an
    /// exception of its own for this.
    #[serde(skip)]
    pub is_stack_overflow: bool,
    /// The id of the thread.
    pub thread: u32,
    /// The innermost frame of that thread in the user's own code, or else outside the standard libraries.
    pub site: Option<StackFrame>,
    /// If that is in a signal handler, the innermost frame of the user's that the signal interrupted.
    pub interrupted: Option<StackFrame>,
    /// What glibc said as it aborted, such as the text of an assertion.
    pub message: Option<String>,
}

/// The stack of one thread.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ThreadBacktrace {
    /// The id that the system had for it.
    pub id: u32,
    /// Its name. A core of Linux has none.
    pub name: Option<String>,
    /// Whether the frames surely reach the one with which the thread began.
    pub complete: bool,
    /// Why they may not, as a clause for a person.
    pub stopped: Option<String>,
    /// Innermost first. Threads with the same stack share them.
    pub frames: Arc<[StackFrame]>,
}

/// One function's part in a frame. It displays as `function (file:line)`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct StackFrame {
    /// The return address, or the instruction that was running.
    pub address: RuntimeAddress,
    /// The path of the module.
    pub module: Option<Arc<str>>,
    /// The function, or `module+0xoffset` where none is known.
    pub name: Arc<str>,
    /// The source file.
    pub file: Option<Arc<str>>,
    /// The source line.
    pub line: Option<u32>,
    /// Whether the function was inlined into that of the next frame.
    pub inlined: bool,
    /// Whether it was found from code whose binary is not at hand, so that frames before it may be lacking.
    pub guessed: bool,
}

/// A module whose binary was not found, or is another build.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct MissingBinary {
    /// Its path in the process.
    pub path: String,
    /// Its build ID in hex. For a Windows module it is the time stamp and the size, by which a symbol
    /// server knows it.
    pub build_id: Option<String>,
}

impl Backtraces {
    /// Reads a core or a minidump, plain or compressed, or standard input for `-`.
    pub fn open(path: impl AsRef<Path>, binaries: &Binaries) -> Result<Self> {
        Self::from_input(open_dump(path.as_ref())?, binaries)
    }

    /// Reads a core or a minidump that is already open.
    pub fn from_input(file: Input, binaries: &Binaries) -> Result<Self> {
        let mut backtraces = if Format::detect(file.bytes()) == Some(Format::Minidump) {
            let dump = Minidump::parse(file.bytes()).map_err(|it| it.in_file(file.path()))?;
            Self::of_minidump(&dump, &file, binaries)?
        } else {
            Self::of_process(&Process::from_input(file.clone())?, binaries)?
        };
        backtraces.inputs.push(file.path().to_owned());
        Ok(backtraces)
    }

    /// Unwinds the threads of a core, or of the snapshot of a running process.
    pub fn of_process(process: &Process, binaries: &Binaries) -> Result<Self> {
        Ok(backtraces_of(StoppedProcess::of_process(
            process, binaries,
        )?))
    }

    /// Unwinds the threads of `dump`, which was read from `file`.
    pub(crate) fn of_minidump(dump: &Minidump, file: &Input, binaries: &Binaries) -> Result<Self> {
        Ok(backtraces_of(StoppedProcess::of_minidump(
            dump, file, binaries,
        )?))
    }
}

impl Crash {
    /// What ended `process`, if it crashed. Only the thread that crashed is unwound.
    pub fn of(process: &Process, binaries: &Binaries) -> Result<Option<Self>> {
        let mut stopped = StoppedProcess::of_process(process, binaries)?;
        let crashed = stopped.crash.as_ref().map(|crash| crash.thread);
        stopped.threads.retain(|thread| Some(thread.id) == crashed);
        Ok(backtraces_of(stopped).crash)
    }
}

impl fmt::Display for Crash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.signal)?;
        if let Some(address) = self.address {
            write!(f, " at address {address}")?;
        }
        if self.is_stack_overflow {
            f.write_str(" (a stack overflow)")?;
        }
        write!(f, " in thread {}", self.thread)?;
        if let Some(site) = &self.site {
            let doubt = if site.guessed { "probably " } else { "" };
            write!(f, ", {doubt}in {site}")?;
        }
        match &self.interrupted {
            Some(frame) => write!(f, ", while it handled a signal that came in {frame}"),
            None => Ok(()),
        }
    }
}

impl StackFrame {
    /// The same frame, with the function and the line of `place`.
    pub(super) fn at(&self, place: SourcePlace) -> Self {
        Self {
            name: place.function,
            file: place.file,
            line: place.line,
            ..self.clone()
        }
    }
}

impl fmt::Display for StackFrame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        match self.file.as_ref().zip(self.line) {
            Some((file, line)) => write!(f, " ({}:{line})", file_name(file)),
            None => Ok(()),
        }
    }
}
