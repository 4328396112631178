//! Keeps the last dump of each process. A block is in every dump during its life, so those of one
//! process do not add up.
//!
//! A dump does not say which process wrote it, but the profilers put that in its name. Where a dump was
//! renamed, the place at which the loader happened to put a library tells.

use std::iter::Peekable;

use foldhash::HashSet;

use crate::profile::Profile;
use crate::{Error, ErrorKind, Hint, Result};

/// Gives the last dump of each process, and every other profile as it is.
pub(super) struct LastDumps<Profiles: Iterator> {
    profiles: Peekable<Profiles>,
    /// The processes whose last dump has been given.
    ended: HashSet<String>,
}

/// What the name of a dump says.
struct DumpName {
    /// The path up to the counter.
    process: String,
    counter: u64,
    /// Whether the counter cannot be a process ID instead.
    is_certain: bool,
}

impl<Profiles: Iterator<Item = Result<Profile>>> LastDumps<Profiles> {
    pub(super) fn of(profiles: Profiles) -> Self {
        Self {
            profiles: profiles.peekable(),
            ended: HashSet::default(),
        }
    }

    /// Takes the dumps of the same process that follow `last`, and returns the latest, with the inputs
    /// of all and a note that they were a series. It fails if that process's dumps were already given
    /// earlier. Any other profile is returned as it is.
    fn last_of_process(&mut self, mut last: Profile) -> Result<Profile> {
        let Some(mut name) = DumpName::of(&last) else {
            return Ok(self.last_with_same_layout(last));
        };
        if name.is_certain && !self.ended.insert(name.process.clone()) {
            let cause = "another dump of its process is given earlier; give those of one process \
                         together, or only the last";
            let error = Error::usage(cause).in_file(last.name());
            return Err(error.with_hint(Hint::CompareDumps));
        }
        let mut dumps = 1;
        while let Some(Ok(next)) = self.profiles.peek()
            && let Some(next_name) = DumpName::of(next).filter(|it| it.is_of_process_of(&name))
            && (name.is_certain
                || next_name.is_certain
                || next.random_libc_address == last.random_libc_address)
            && let Some(Ok(mut next)) = self.profiles.next()
        {
            if last
                .random_libc_address
                .zip(next.random_libc_address)
                .is_some_and(|(one, other)| one != other)
            {
                let cause = format!(
                    "it is numbered like {}, but another process wrote it; one is left from an earlier run",
                    last.name()
                );
                return Err(Error::new(ErrorKind::Mismatch, cause).in_file(next.name()));
            }
            dumps += 1;
            if next_name.counter > name.counter {
                std::mem::swap(&mut last, &mut next);
                name.counter = next_name.counter;
            }
            last.inputs.append(&mut next.inputs);
        }
        Ok(with_note_on_series(last, dumps))
    }

    /// Takes the dumps that follow `last` and have its random layout, and returns the latest: the one that
    /// had allocated the most, or else the last given. Names that tell processes apart win, since a forked
    /// child has its parent's layout.
    fn last_with_same_layout(&mut self, mut last: Profile) -> Profile {
        let age = |dump: &Profile| {
            let allocated = dump.metric(Some("alloc_space")).map(|it| dump.totals()[it]);
            (dump.time, allocated.ok())
        };
        let mut dumps = 1;
        while let Some(Ok(mut next)) = self.profiles.next_if(|next| {
            next.as_ref().is_ok_and(|next| {
                last.random_libc_address.is_some()
                    && next.random_libc_address == last.random_libc_address
                    && next.is_of_memory()
                    && next.metrics == last.metrics
                    && DumpName::of(next).is_none()
            })
        }) {
            dumps += 1;
            if age(&next) >= age(&last) {
                std::mem::swap(&mut last, &mut next);
            }
            last.inputs.append(&mut next.inputs);
        }
        with_note_on_series(last, dumps)
    }
}

/// `last`, with a note if it stands for several `dumps`.
fn with_note_on_series(mut last: Profile, dumps: usize) -> Profile {
    if dumps > 1 {
        let name = last.name();
        let note = format!(
            "{dumps} dumps are a series of one process, so the figures are those of the last, {name}"
        );
        last.notes.push(note);
    }
    last
}

impl<Profiles: Iterator<Item = Result<Profile>>> Iterator for LastDumps<Profiles> {
    type Item = Result<Profile>;

    /// The next profile. Consecutive dumps of one process are all consumed, and only the latest is
    /// given.
    fn next(&mut self) -> Option<Self::Item> {
        let first = self.profiles.next()?;
        Some(first.and_then(|first| self.last_of_process(first)))
    }
}

impl DumpName {
    /// Reads the process and the counter from the name of a heap dump: `PREFIX.0001.heap`, as
    /// gperftools and dmprof write it, or jemalloc's `PREFIX.PID.COUNTER.i0.heap`. `None` for any
    /// other name, or for a profile that is not of memory.
    fn of(dump: &Profile) -> Option<Self> {
        let (stem, _) = dump.name().rsplit_once(".heap")?;
        let (before, last) = stem.rsplit_once('.')?;
        let cause_counter = last.strip_prefix(['i', 'm', 'u']);
        let is_jemalloc = last == "f" || cause_counter.is_some_and(|it| it.parse::<u64>().is_ok());
        let (process, counter) = if is_jemalloc {
            before.rsplit_once('.')?
        } else {
            (before, last)
        };
        (dump.is_of_memory() && (is_jemalloc || counter.len() >= 4)).then_some(Self {
            process: process.to_owned(),
            counter: counter.parse().ok()?,
            is_certain: is_jemalloc || counter.starts_with('0'),
        })
    }

    /// Whether this dump seems to be of the process that wrote `earlier`: their names agree up to
    /// the counter. Where both counters could be process IDs, this one must also be the next
    /// number.
    fn is_of_process_of(&self, earlier: &Self) -> bool {
        let is_next = earlier.counter.checked_add(1) == Some(self.counter);
        self.process == earlier.process && (self.is_certain || earlier.is_certain || is_next)
    }
}
