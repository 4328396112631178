//! Finds the threads and processes that a recording's processes start.
//!
//! Linux hands out IDs in ascending order, and `/proc/loadavg` has the last one. So a round looks only
//! at the IDs that are new since the round before. Now and then, all of `/proc` is listed in their place.

use std::fs;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use nix::libc::SIGCHLD;

use super::proc_file::{ProcFile, Stat};
use crate::process::live::procfs::ProcFolder;
use crate::record::states::ThreadId;

/// The listing finds what the IDs do not show: those of a container that fakes `/proc/loadavg`, and a
/// thread that has taken another's ID by `exec`.
const LISTING_INTERVAL: Duration = Duration::from_secs(1);
/// An ID that is still not in `/proc` after this time is of a process that has ended.
const LONGEST_CLONE: Duration = Duration::from_micros(500);
/// Past this many new IDs, listing is cheaper than trying each.
const MOST_NEW_IDS: u32 = 4096;

/// The threads that belong to a recording.
pub(super) struct Discovery {
    /// The process of each thread.
    members: HashMap<u32, u32>,
    /// The process with which the recording began, until it has been reported.
    first: Option<u32>,
    /// This process, if its children belong to the recording: it adopts the orphans of a command.
    adopter: Option<u32>,
    /// The processes that the last listing found not to belong.
    strangers: HashSet<u32>,
    /// The parent of each process that was cloned to work on that parent unseen, as LeakSanitizer's
    /// tracer is. Such a process sends no `SIGCHLD` when it ends.
    helpers: HashMap<u32, u32>,
    load: ProcFile,
    last_id: Option<u32>,
    /// The latest ID that was handed out, but was not in `/proc`, and since when. Its `clone` may be under way.
    awaited: Option<(u32, Instant)>,
    /// Whether the last answer about helpers has rested on such an ID.
    has_doubted: bool,
    /// The threads that have not been reported yet.
    unreported: Vec<ThreadId>,
    listed: Instant,
}

impl Discovery {
    pub(super) fn new(first: u32, adopter: Option<u32>) -> Self {
        Self {
            members: HashMap::default(),
            first: Some(first),
            adopter,
            strangers: HashSet::default(),
            helpers: HashMap::default(),
            load: ProcFile::new("/proc/loadavg"),
            last_id: None,
            awaited: None,
            has_doubted: false,
            unreported: Vec::new(),
            listed: Instant::now(),
        }
    }

    /// The threads that belong, and that have not been reported or have been forgotten since.
    pub(super) fn new_threads(&mut self) -> Vec<ThreadId> {
        self.look();
        std::mem::take(&mut self.unreported)
    }

    /// Tries the IDs that are new since the last look.
    fn look(&mut self) {
        let last_id = self
            .load
            .read(|line| line.split_ascii_whitespace().last()?.parse().ok());
        let mut found = std::mem::take(&mut self.unreported);
        let unseen = last_id.filter(|&id| last_id != self.last_id && Kin::of(id).is_none());
        if let Some((id, _)) = self.awaited.take_if(|&mut (id, _)| Kin::of(id).is_some()) {
            self.try_id(id, &mut found);
        }
        self.awaited = unseen.map(|id| (id, Instant::now())).or(self.awaited);
        if let Some(first) = self.first.take() {
            // The command has an ID even if it has already ended.
            self.add(
                ThreadId {
                    process: first,
                    thread: first,
                },
                &mut found,
            );
            // All that a command starts has a later ID.
            self.last_id = self.adopter.and(Some(first));
        }
        match std::mem::replace(&mut self.last_id, last_id).zip(last_id) {
            Some((earlier, last))
                if last.wrapping_sub(earlier) <= MOST_NEW_IDS
                    && self.listed.elapsed() < LISTING_INTERVAL =>
            {
                (earlier + 1..=last).for_each(|id| _ = self.try_id(id, &mut found));
            }
            _ => self.list_all(&mut found),
        }
        self.unreported = found;
    }

    /// Notes that a thread has ended.
    pub(super) fn forget(&mut self, thread: u32) {
        self.members.remove(&thread);
        self.helpers.remove(&thread);
    }

    /// Whether a helper of `process` is running, which may be about to trace its threads. One needs only
    /// microseconds for that, so this looks afresh, and a process that is just being made may be one. That
    /// counts only every other time, since on a busy machine there always is one.
    pub(super) fn may_have_helper(&mut self, process: u32) -> bool {
        self.look();
        let is_being_made = self
            .awaited
            .is_some_and(|it| it.1.elapsed() < LONGEST_CLONE);
        self.has_doubted = is_being_made && !self.has_doubted;
        self.has_doubted || self.helpers.values().any(|&parent| parent == process)
    }

    /// Tries every process that is not known to be a stranger, and the threads of those that belong.
    fn list_all(&mut self, found: &mut Vec<ThreadId>) {
        self.listed = Instant::now();
        let entries = fs::read_dir("/proc").into_iter().flatten();
        let ids = entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        let all: HashSet<u32> = ids.collect();
        self.strangers.retain(|id| all.contains(id));
        let mut untried = Vec::from_iter(all.difference(&self.strangers).copied());
        // A child may have a lower ID than its parent, so this goes on while it finds some.
        loop {
            let before = untried.len();
            untried.retain(|&id| !self.try_process(id, found));
            if untried.len() == before {
                break;
            }
        }
        self.strangers.extend(untried);
    }

    /// Adds the process with this ID and its threads, if it belongs. Returns whether it does.
    fn try_process(&mut self, id: u32, found: &mut Vec<ThreadId>) -> bool {
        let belongs = self.is_member_process(id) || self.try_id(id, found);
        if belongs {
            for thread in ProcFolder::of_thread(id, id).threads().unwrap_or_default() {
                self.try_id(thread, found);
            }
        }
        belongs
    }

    /// Adds the thread with this ID, if it lives and belongs. Returns whether it does.
    fn try_id(&mut self, thread: u32, found: &mut Vec<ThreadId>) -> bool {
        if self.members.contains_key(&thread) {
            return true;
        }
        self.strangers.remove(&thread);
        let Some(Kin {
            process,
            parent,
            has_ended,
        }) = Kin::of(thread)
        else {
            return false;
        };
        let belongs = process != std::process::id()
            && (self.is_member_process(process)
                || self.is_member_process(parent)
                || Some(parent) == self.adopter);
        if belongs && !has_ended {
            if thread == process && Stat::of(process).is_some_and(|it| it.exit_signal != SIGCHLD) {
                self.helpers.insert(process, parent);
            }
            self.add(ThreadId { process, thread }, found);
        }
        belongs
    }

    fn is_member_process(&self, process: u32) -> bool {
        // Its first thread may have ended.
        self.members.contains_key(&process) || self.members.values().any(|&it| it == process)
    }

    fn add(&mut self, id: ThreadId, found: &mut Vec<ThreadId>) {
        self.members.insert(id.thread, id.process);
        found.push(id);
    }
}

/// Whom a thread belongs to.
struct Kin {
    process: u32,
    /// The parent of that process.
    parent: u32,
    /// Whether the thread is a zombie, or dead.
    has_ended: bool,
}

impl Kin {
    fn of(thread: u32) -> Option<Self> {
        ProcFile::new(format!("/proc/{thread}/status")).read(|status| {
            let field = |name| {
                let mut lines = status.lines();
                lines.find_map(|line| Some(line.strip_prefix(name)?.trim()))
            };
            Some(Self {
                process: field("Tgid:")?.parse().ok()?,
                parent: field("PPid:")?.parse().ok()?,
                has_ended: field("State:")?.starts_with(['Z', 'X']),
            })
        })
    }
}
