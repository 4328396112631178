//! One process, as a whole.

use std::fs;
use std::time::Duration;

use nix::time::{ClockId, clock_getcpuclockid};

use super::proc_file::Stat;
use crate::format::maps::without_deleted_suffix;
use crate::process::live::procfs::ProcFolder;
use crate::process::live::tracee::Tracee;

pub(in crate::record) struct Process {
    id: u32,
    own_id: u32,
    clock: ClockId,
}

impl Process {
    /// `None` if there is no process with this ID.
    pub(in crate::record) fn open(id: u32) -> Option<Self> {
        let clock = clock_getcpuclockid(Tracee(id).pid()).ok()?;
        let in_namespaces = ProcFolder::of_thread(id, id).status_field(id, "NStgid");
        let innermost = in_namespaces.and_then(|ids| ids.rsplit('\t').next()?.parse().ok());
        Some(Self {
            id,
            own_id: innermost.unwrap_or(id),
            clock,
        })
    }

    /// The ID that it has for itself, which differs in a container.
    pub(in crate::record) fn own_id(&self) -> u32 {
        self.own_id
    }

    /// The processor time of all its threads, those that have ended included.
    pub(in crate::record) fn cpu_time(&self) -> Option<Duration> {
        self.clock.now().ok().map(Duration::from)
    }

    /// The processor time of the children that it has waited for, and of all that those waited for.
    pub(in crate::record) fn cpu_time_of_children(&self) -> Option<Duration> {
        Some(Stat::of(self.id)?.time_of_children)
    }

    /// The path of the program that it is running.
    pub(in crate::record) fn executable(&self) -> Option<String> {
        let path = fs::read_link(format!("/proc/{}/exe", self.id)).ok()?;
        Some(without_deleted_suffix(&path.to_string_lossy()).to_owned())
    }

    /// Whether all of its threads have ended. The first stays a zombie for as long as others run.
    pub(in crate::record) fn has_ended(&self) -> bool {
        Stat::of(self.id).is_none_or(|stat| stat.has_ended() && stat.thread_count <= 1)
    }
}
