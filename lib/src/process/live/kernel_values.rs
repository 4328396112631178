//! The values that a stopped process has handed to the kernel, as far as `/proc` shows them.
//!
//! A program may keep its only pointer to a connection in an epoll set, or to a job in a pipe.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use nix::fcntl::{FcntlArg, SpliceFFlags, fcntl, tee};
use nix::libc;

use super::procfs::ProcFolder;
use crate::Result;
use crate::address::parse_hex;
use crate::format::elf_core::{KernelStore, KernelValues};

/// Reads what the kernel holds for the process's descriptors and timers.
pub(super) fn read_all(folder: &ProcFolder) -> Result<Vec<KernelValues>> {
    let mut all = Vec::from_iter(folder.timers().map(|text| of_timers(&text)));
    let mut pipes = BTreeMap::<PathBuf, PipeEnds>::new();
    let descriptors = fs::read_dir(folder.path("fd")).map_err(|error| folder.explain(error))?;
    for descriptor in descriptors.flatten() {
        let Ok(target) = fs::read_link(descriptor.path()) else {
            continue;
        };
        let parse = match &*target.to_string_lossy() {
            "anon_inode:[eventpoll]" => of_epoll,
            "anon_inode:[io_uring]" => of_io_uring,
            "anon_inode:[eventfd]" => of_event_counter,
            name if name.starts_with("pipe:") => {
                pipes.entry(name.into()).or_default().add(descriptor.path());
                continue;
            }
            _ => continue,
        };
        let info = folder.read(&format!("fdinfo/{}", descriptor.file_name().display()))?;
        all.push(parse(&String::from_utf8_lossy(&info)));
    }
    all.extend(pipes.values().filter_map(PipeEnds::values));
    // That a ring is idle is worth keeping, since its mapping shows only that it exists.
    all.retain(|it| !it.bytes.is_empty() || it.is_partial || it.store == KernelStore::IoUring);
    Ok(all)
}

/// All that `store` holds, which is those of `numbers` that are not zero.
fn whole(store: KernelStore, numbers: impl Iterator<Item = u64>) -> KernelValues {
    let numbers = numbers.filter(|&number| number != 0);
    KernelValues {
        store,
        is_partial: false,
        bytes: numbers.flat_map(u64::to_le_bytes).collect(),
    }
}

/// The word after each `label` in `text`.
fn words_after<'a>(text: &'a str, label: &'a str) -> impl Iterator<Item = &'a str> {
    let tails = text.split(label).skip(1);
    tails.filter_map(|tail| tail.split([' ', '\t', '\n', ',']).find(|it| !it.is_empty()))
}

/// Reads lines such as `tfd: 5 events: 19 data: 55d0c0a012a0 pos:0`.
fn of_epoll(info: &str) -> KernelValues {
    let data = words_after(info, "data:").filter_map(parse_hex);
    whole(KernelStore::Epoll, data)
}

fn of_event_counter(info: &str) -> KernelValues {
    let count = words_after(info, "eventfd-count:").filter_map(parse_hex);
    whole(KernelStore::EventCounters, count)
}

/// Reads lines such as `signal: 14/000055d0c0a012a0`, which end in a timer's `sigev_value`.
fn of_timers(list: &str) -> KernelValues {
    let values = words_after(list, "signal:").filter_map(|it| parse_hex(it.split_once('/')?.1));
    whole(KernelStore::Timers, values)
}

/// Reads a ring's registered buffers, and the `user_data` of the entries that wait in its queues.
/// The kernel shows nothing of a request that it has taken and not completed, so the values are
/// partial unless the ring has completed just as many as it took, and polls for none.
fn of_io_uring(info: &str) -> KernelValues {
    let entries = words_after(info, "user_data:").chain(words_after(info, "user_data="));
    let buffers = words_after(info, ": 0x").filter_map(|it| parse_hex(it.split_once('/')?.0));
    let values = entries.filter_map(|it| it.parse().ok()).chain(buffers);
    let [taken, completed] = ["\nSqHead:", "\nCqTail:"].map(|it| words_after(info, it).next());
    let is_idle = taken.is_some() && taken == completed && !info.contains(" op=");
    KernelValues {
        is_partial: !is_idle,
        ..whole(KernelStore::IoUring, values)
    }
}

/// The ends that the process has of one pipe.
#[derive(Default)]
struct PipeEnds {
    /// The link to a descriptor that reads from the pipe.
    reader: Option<PathBuf>,
    has_writer: bool,
}

impl PipeEnds {
    /// Notes the descriptor that has `link`, whose own permissions say how it was opened.
    fn add(&mut self, link: PathBuf) {
        let metadata = link.symlink_metadata();
        let mode = metadata.map_or(0, |metadata| metadata.permissions().mode());
        self.has_writer |= mode & libc::S_IWUSR != 0;
        if mode & libc::S_IRUSR != 0 {
            self.reader = Some(link);
        }
    }

    /// What waits in the pipe, if the process has both ends. Another process has no pointers to send.
    fn values(&self) -> Option<KernelValues> {
        let bytes = peek(self.reader.as_ref().filter(|_| self.has_writer)?);
        Some(KernelValues {
            store: KernelStore::Pipes,
            is_partial: bytes.is_err(),
            bytes: bytes.unwrap_or_default(),
        })
    }
}

/// Copies the bytes that wait in the pipe at `link`, and leaves them there.
fn peek(link: &Path) -> io::Result<Vec<u8>> {
    let mut options = File::options();
    let pipe = options
        .read(true)
        .custom_flags(libc::O_NONBLOCK)
        .open(link)?;
    let (mut reader, writer) = io::pipe()?;
    let capacity = fcntl(&pipe, FcntlArg::F_GETPIPE_SZ)?;
    fcntl(&writer, FcntlArg::F_SETPIPE_SZ(capacity))?;
    let length = match tee(
        &pipe,
        &writer,
        capacity as usize,
        SpliceFFlags::SPLICE_F_NONBLOCK,
    ) {
        Err(nix::Error::EAGAIN) => 0,
        length => length?,
    };
    let mut bytes = vec![0; length];
    reader.read_exact(&mut bytes)?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ring_is_whole_only_if_no_request_is_under_way() {
        let ring = |taken: u32, polls: &str| {
            of_io_uring(&format!(
                "pos:\t0\nSqMask:\t0x7\nSqHead:\t{taken}\nCachedSqHead:\t{taken}\nCqTail:\t2\nCQEs:\t1\n    \
                 1: user_data:4096, res:0, flag:0\nUserBufs:\t1\n    0: 0x2000/312\nPollList:\n{polls}"
            ))
        };
        let idle = whole(KernelStore::IoUring, [0x1000, 0x2000].into_iter());
        assert_eq!(ring(2, ""), idle);
        assert!(ring(3, "").is_partial);
        assert!(ring(2, "  op=13, task_works=0\n").is_partial);
        // Before Linux 5.16, the counts are not shown.
        assert!(of_io_uring("pos:\t0\nUserBufs:\t0\n").is_partial);
    }
}
