//! Finishes a read or a write that a stop has cut short.
//!
//! A large write to a pipe or a socket, and a large read of `/dev/zero` or of random bytes, return
//! early when a signal is pending, and a stop counts as one. Alone, the program would have seen the
//! whole transfer, and many rely on that. So the thread stays stopped while the recorder moves the rest
//! of the bytes. Its result is kept up to date, so that it is true even if the recorder is killed.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, IoSlice, Read, Write};
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::time::{Duration, Instant};

use nix::libc;
use nix::poll::{PollFd, PollFlags};
use nix::sys::socket::{self, MsgFlags, SockType, getsockopt, sockopt};
use nix::sys::time::TimeValLike;
use nix::sys::uio::{RemoteIoVec, process_vm_writev};

use super::system_call::{Call, StoppedCall};
use crate::process::live::procfs::ProcFolder;
use crate::process::live::tracee::Tracee;

/// How much is moved at a time, and how many times before the other threads get their turn.
const PIECE_SIZE: u64 = 64 << 10;
const PIECES_PER_TURN: usize = 16;
/// Linux moves no more than this in one call, and takes no more buffers than this.
const MOST_BYTES: u64 = 0x7fff_f000;
const MOST_BUFFERS: u64 = 1024;
/// The major and minor numbers of `/dev/zero`, `/dev/full`, `/dev/random` and `/dev/urandom`.
const ENDLESS_DEVICES: [(u32, u32); 4] = [(1, 5), (1, 7), (1, 8), (1, 9)];

/// The rest of one call's transfer. Dropping it lets the thread go on.
pub(super) struct Transfer {
    call: StoppedCall,
    file: File,
    kind: Kind,
    /// The parts of the thread's memory that are still to be moved.
    left: VecDeque<Range<u64>>,
    moved: u64,
    /// When the timeout of its socket ends it.
    deadline: Option<Instant>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    ToPipe,
    ToSocket,
    FromSocket,
    FromDevice,
}

impl Transfer {
    /// The rest of the transfer that `call` has made, if only a signal can have ended it early.
    pub(super) fn cut_short_in(call: &StoppedCall) -> Option<Self> {
        let (which, result) = call.finished()?;
        let moved = u64::try_from(result)
            .ok()
            .filter(|&it| it > 0 && it < MOST_BYTES)?;
        let mut left = buffers_of(which, call)?;
        drop_first_bytes(&mut left, moved);
        left.front()?;
        let (file, kind) = open_file_of(which, call)?;
        Some(Self {
            call: call.clone(),
            deadline: timeout_of(&file, kind).and_then(|it| Instant::now().checked_add(it)),
            file,
            kind,
            left,
            moved,
        })
    }

    pub(super) fn thread(&self) -> Tracee {
        self.call.thread
    }

    /// What to poll for, to learn when it can go on.
    pub(super) fn readiness(&self) -> PollFd<'_> {
        let event = match self.kind {
            Kind::ToPipe | Kind::ToSocket => PollFlags::POLLOUT,
            Kind::FromSocket | Kind::FromDevice => PollFlags::POLLIN,
        };
        PollFd::new(self.file.as_fd(), event)
    }

    /// Moves what can be moved without waiting. Returns whether it is to go on. As the call itself would,
    /// it ends at an error, at the end of the data, at its timeout, and when a signal comes.
    pub(super) fn advance(&mut self) -> bool {
        for _ in 0..PIECES_PER_TURN {
            let Some(next) = self.left.front() else {
                return false;
            };
            let length = (next.end - next.start)
                .min(PIECE_SIZE)
                .min(MOST_BYTES - self.moved);
            match self.move_piece(next.start, length as usize) {
                Ok(length @ 1..) => {
                    self.moved += length as u64;
                    self.call.set_result(self.moved.cast_signed());
                    drop_first_bytes(&mut self.left, length as u64);
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                _ => return false,
            }
        }
        let has_time = self.deadline.is_none_or(|it| Instant::now() < it);
        !self.left.is_empty() && has_time && !has_signal_waiting(&self.call)
    }

    /// Moves at most `length` bytes between the file and `address`, and returns how many.
    fn move_piece(&mut self, address: u64, length: usize) -> io::Result<usize> {
        let (mut piece, thread) = (vec![0; length], self.call.thread);
        let (socket, flags) = (self.file.as_raw_fd(), MsgFlags::MSG_DONTWAIT);
        let received = match self.kind {
            Kind::FromDevice => self.file.read(&mut piece)?,
            Kind::FromSocket => socket::recv(socket, &mut piece, flags)?,
            Kind::ToPipe | Kind::ToSocket => {
                let readable = thread.read_memory(address, &mut piece);
                return match self.kind {
                    Kind::ToPipe => self.file.write(&piece[..readable]),
                    _ => Ok(socket::send(
                        socket,
                        &piece[..readable],
                        flags | MsgFlags::MSG_NOSIGNAL,
                    )?),
                };
            }
        };
        let remote = RemoteIoVec {
            base: address as usize,
            len: received,
        };
        Ok(process_vm_writev(
            thread.pid(),
            &[IoSlice::new(&piece[..received])],
            &[remote],
        )?)
    }
}

impl Drop for Transfer {
    fn drop(&mut self) {
        self.call.thread.detach(0);
    }
}

/// The buffers of `call`, which is `which`, if it is one that waits until all of them are moved.
fn buffers_of(which: Call, call: &StoppedCall) -> Option<VecDeque<Range<u64>>> {
    let [first, second, third, fourth] = call.arguments()?;
    let word = call.word_size();
    let one = |start: u64, length| Some(start..start.checked_add(length)?);
    let many = |vector: u64, count: u64| {
        let field = |number: u64| call.pointer_at(vector.checked_add(number * word)?);
        (0..count.min(MOST_BUFFERS))
            .map(|it| one(field(2 * it)?, field(2 * it + 1)?))
            .collect()
    };
    let is_plain =
        |flags: u64| flags & !((libc::MSG_NOSIGNAL | libc::MSG_MORE) as u64) & 0xffff_ffff == 0;
    let only = match which {
        Call::Read | Call::Write => one(second, third),
        Call::Send if is_plain(fourth) => one(second, third),
        Call::Receive if fourth as i32 == libc::MSG_WAITALL => one(second, third),
        Call::GetRandom => one(first, second),
        Call::ReadVector | Call::WriteVector => return many(second, third),
        Call::SendMessage if is_plain(third) => {
            return many(
                call.pointer_at(second + 2 * word)?,
                call.pointer_at(second + 3 * word)?,
            );
        }
        _ => None,
    };
    Some(VecDeque::from([only?]))
}

/// Takes `count` bytes off the front of `buffers`, and any buffer that is then empty.
fn drop_first_bytes(buffers: &mut VecDeque<Range<u64>>, mut count: u64) {
    while let Some(first) = buffers.front_mut() {
        let taken = count.min(first.end - first.start);
        (first.start, count) = (first.start + taken, count - taken);
        if !first.is_empty() {
            break;
        }
        buffers.pop_front();
    }
}

/// Our own way to the file of `call`, if that is of a kind on which it would have gone on.
fn open_file_of(which: Call, call: &StoppedCall) -> Option<(File, Kind)> {
    if which == Call::GetRandom {
        return Some((File::open("/dev/urandom").ok()?, Kind::FromDevice));
    }
    let descriptor = call.arguments()?[0] as i32;
    let folder = ProcFolder::of_thread(call.process, call.thread.0);
    let path = folder.path(&format!("fd/{descriptor}"));
    let metadata = fs::metadata(&path).ok()?;
    let file_type = metadata.file_type();
    if matches!(which, Call::Read | Call::ReadVector) {
        let device = (libc::major(metadata.rdev()), libc::minor(metadata.rdev()));
        let is_endless = file_type.is_char_device() && ENDLESS_DEVICES.contains(&device);
        return Some((
            is_endless.then(|| File::open(&path).ok())??,
            Kind::FromDevice,
        ));
    }
    if !is_blocking(&folder, descriptor) {
        return None;
    }
    if file_type.is_fifo() {
        let mut options = File::options();
        let pipe = options
            .write(true)
            .custom_flags(libc::O_NONBLOCK)
            .open(&path);
        return Some((pipe.ok()?, Kind::ToPipe));
    }
    let socket = file_type
        .is_socket()
        .then(|| copy_descriptor(call.process, descriptor))??;
    let kind = match which {
        Call::Receive => Kind::FromSocket,
        _ => Kind::ToSocket,
    };
    let is_stream = getsockopt(&socket, sockopt::SockType) == Ok(SockType::Stream);
    is_stream.then(|| (socket.into(), kind))
}

/// How long a call may wait for `file`, if that is a socket with a limit.
fn timeout_of(file: &File, kind: Kind) -> Option<Duration> {
    let timeout = match kind {
        Kind::FromSocket => getsockopt(file, sockopt::ReceiveTimeout).ok()?,
        Kind::ToSocket => getsockopt(file, sockopt::SendTimeout).ok()?,
        Kind::ToPipe | Kind::FromDevice => return None,
    };
    let microseconds = u64::try_from(timeout.num_microseconds()).ok()?;
    (microseconds > 0).then(|| Duration::from_micros(microseconds))
}

fn is_blocking(folder: &ProcFolder, descriptor: i32) -> bool {
    let info = fs::read_to_string(folder.path(&format!("fdinfo/{descriptor}"))).unwrap_or_default();
    let octal = info.lines().find_map(|line| line.strip_prefix("flags:"));
    let flags = octal.and_then(|digits| i32::from_str_radix(digits.trim(), 8).ok());
    flags.is_some_and(|flags| flags & libc::O_NONBLOCK == 0)
}

/// A copy of another process's descriptor. That takes Linux 5.6.
#[expect(unsafe_code)]
fn copy_descriptor(process: u32, descriptor: i32) -> Option<OwnedFd> {
    // SAFETY: both calls take only numbers, and return a new descriptor that nothing else owns, or -1.
    unsafe {
        let owned =
            |result: libc::c_long| (result >= 0).then(|| OwnedFd::from_raw_fd(result as i32));
        let process = owned(libc::syscall(libc::SYS_pidfd_open, process, 0))?;
        owned(libc::syscall(
            libc::SYS_pidfd_getfd,
            process.as_raw_fd(),
            descriptor,
            0,
        ))
    }
}

/// Whether the thread of `call` has a signal waiting that it would not ignore, or has ended.
fn has_signal_waiting(call: &StoppedCall) -> bool {
    const IGNORED_BY_DEFAULT: u64 = 1 << (libc::SIGCHLD - 1)
        | 1 << (libc::SIGCONT - 1)
        | 1 << (libc::SIGURG - 1)
        | 1 << (libc::SIGWINCH - 1);
    let folder = ProcFolder::of_thread(call.process, call.thread.0);
    let status = fs::read(folder.path("status")).unwrap_or_default();
    let status = String::from_utf8_lossy(&status);
    let set = |field| {
        let digits = status.lines().find_map(|line| line.strip_prefix(field))?;
        u64::from_str_radix(digits.trim(), 16).ok()
    };
    let waiting = || {
        let ignored = set("SigIgn:")? | IGNORED_BY_DEFAULT & !set("SigCgt:")?;
        Some((set("SigPnd:")? | set("ShdPnd:")?) & !set("SigBlk:")? & !ignored)
    };
    waiting() != Some(0)
}
