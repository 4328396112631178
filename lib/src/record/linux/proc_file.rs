//! The small files under `/proc` that are read in every round.

use std::fs::File;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::LazyLock;
use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit};

use crate::record::states::Clock;

/// All that is needed of each is within this many bytes.
const BUFFER_SIZE: usize = 1024;

/// A file that stays open once it has been read, since opening it costs more than reading.
pub(super) struct ProcFile {
    path: PathBuf,
    file: Option<File>,
}

impl ProcFile {
    pub(super) fn new(path: impl Into<PathBuf>) -> Self {
        Self {
            path: path.into(),
            file: None,
        }
    }

    /// Has `parse` read what the file says now. `None` if its thread has ended.
    pub(super) fn read<T>(&mut self, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        let file = self.file.take().or_else(|| File::open(&self.path).ok())?;
        let mut buffer = [0; BUFFER_SIZE];
        let length = file.read_at(&mut buffer, 0).ok()?;
        self.file = Some(file).filter(|file| has_descriptors_to_spare(file.as_raw_fd()));
        parse(&String::from_utf8_lossy(&buffer[..length]))
    }
}

/// Whether enough descriptors come after `last` to read binaries and to write the profiles.
fn has_descriptors_to_spare(last: RawFd) -> bool {
    const SPARE: u64 = 64;
    static LIMIT: LazyLock<u64> =
        LazyLock::new(|| getrlimit(Resource::RLIMIT_NOFILE).map_or(0, |it| it.0));
    u64::from(last.cast_unsigned()) + SPARE < *LIMIT
}

/// Parses a thread's `schedstat`.
pub(super) fn parse_clock(line: &str) -> Option<Clock> {
    let mut numbers = line.split_ascii_whitespace().map(|it| it.parse().ok());
    Some(Clock {
        cpu_time: Duration::from_nanos(numbers.next()??),
        queued_time: Duration::from_nanos(numbers.next()??),
        turns: numbers.next()??,
    })
}

/// The fields of a thread's `stat` that the recorder needs.
#[derive(Clone, Debug)]
pub(super) struct Stat {
    pub name: String,
    pub state: char,
    /// Whether it has been forked or cloned, and has not called `exec` since.
    pub has_only_forked: bool,
    /// Whether it has begun to end, and so may have lost its executable.
    pub is_exiting: bool,
    /// The processor time of the children that its process has waited for.
    pub time_of_children: Duration,
    pub thread_count: u32,
    /// Where the code and the stack of its program start. These read as 0 or 1 during an `exec`, and
    /// for a process that we may not trace.
    pub code_start: u64,
    pub stack_start: u64,
    /// The signal that its parent gets when it ends.
    pub exit_signal: i32,
    /// The processor that it runs on, or is in the queue for.
    pub processor: usize,
}

impl Stat {
    /// Parses the line, whose fields `proc_pid_stat(5)` numbers from 1.
    pub(super) fn parse(line: &str) -> Option<Self> {
        const PF_EXITING: u32 = 0x4;
        const PF_FORKNOEXEC: u32 = 0x40;
        const TICK: Duration = Duration::from_millis(10);
        const FIRST_AFTER_NAME: usize = 3;
        // The name may itself hold blanks and parentheses.
        let (name, rest) = line.split_once('(')?.1.rsplit_once(')')?;
        let fields = Vec::from_iter(rest.split_ascii_whitespace());
        fn field<T: FromStr>(fields: &[&str], number: usize) -> Option<T> {
            fields.get(number - FIRST_AFTER_NAME)?.parse().ok()
        }
        Some(Self {
            name: name.to_owned(),
            state: field(&fields, 3)?,
            has_only_forked: field::<u32>(&fields, 9)? & PF_FORKNOEXEC != 0,
            is_exiting: field::<u32>(&fields, 9)? & PF_EXITING != 0,
            time_of_children: TICK * field(&fields, 16)? + TICK * field(&fields, 17)?,
            thread_count: field(&fields, 20)?,
            code_start: field(&fields, 26)?,
            stack_start: field(&fields, 28)?,
            exit_signal: field(&fields, 38)?,
            processor: field(&fields, 39)?,
        })
    }

    /// The `stat` of the process or the thread with this ID.
    pub(super) fn of(id: u32) -> Option<Self> {
        ProcFile::new(format!("/proc/{id}/task/{id}/stat")).read(Self::parse)
    }

    /// Whether it is a zombie, or dead.
    pub(super) fn has_ended(&self) -> bool {
        matches!(self.state, 'Z' | 'X')
    }
}
