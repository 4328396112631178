//! Cuts a stream into batches of whole lines, so that a log is named as it arrives and a report that
//! arrives at once is still seen as a whole.

use std::io::{self, Read};
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::time::{Duration, Instant};

use super::lines::{MAX_STACK_DEPTH, as_text};
use crate::format::log::{parse_frame, read_shapes};

/// A batch ends once the stream has been silent for this long.
const PAUSE: Duration = Duration::from_millis(200);
/// In a stream that is never silent, a batch ends after this time or at this size.
const MAX_WAIT: Duration = Duration::from_secs(1);
const MAX_BATCH_BYTES: usize = 16 << 20;
const READ_SIZE: usize = 64 << 10;
/// How many reads may wait to be named before the writer of the stream has to wait.
const READS_AHEAD: usize = 64;

/// A stream that is read a batch of whole lines at a time.
pub(super) struct LineBatches {
    reads: Receiver<io::Result<Vec<u8>>>,
    /// What has been read, and is in no batch yet.
    pending: Vec<u8>,
}

impl LineBatches {
    /// Reads `stream` on a thread of its own, since a read cannot be given a time limit.
    pub(super) fn new(mut stream: impl Read + Send + 'static) -> io::Result<Self> {
        let (sender, reads) = sync_channel(READS_AHEAD);
        std::thread::Builder::new().spawn(move || {
            let mut buffer = vec![0; READ_SIZE];
            loop {
                let read = match stream.read(&mut buffer) {
                    Ok(0) => break,
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                    read => read.map(|length| buffer[..length].to_vec()),
                };
                let has_failed = read.is_err();
                if sender.send(read).is_err() || has_failed {
                    break;
                }
            }
        })?;
        Ok(Self {
            reads,
            pending: Vec::new(),
        })
    }

    /// Waits for the next batch of whole lines, which ends after 200 ms of silence, after a second
    /// or at 16 MiB. Only a full batch or the last may end within a line. Returns `None` at the end
    /// of the stream.
    pub(super) fn next_batch(&mut self) -> io::Result<Option<Vec<u8>>> {
        let mut started = Instant::now();
        loop {
            let end = match self.reads.recv_timeout(PAUSE) {
                Ok(read) => {
                    self.pending.extend(read?);
                    self.end_of_overdue_batch(started)
                }
                Err(RecvTimeoutError::Timeout) => {
                    started = Instant::now();
                    end_of_last_line(&self.pending)
                }
                Err(RecvTimeoutError::Disconnected) if self.pending.is_empty() => return Ok(None),
                Err(RecvTimeoutError::Disconnected) => self.pending.len(),
            };
            if end > 0 {
                return Ok(Some(self.pending.drain(..end).collect()));
            }
        }
    }

    /// Where the batch ends if it is too old or too large, and otherwise 0. It ends before any stack
    /// that may be unfinished, unless a full batch has nothing else.
    fn end_of_overdue_batch(&self, started: Instant) -> usize {
        let is_full = self.pending.len() >= MAX_BATCH_BYTES;
        if !is_full && started.elapsed() < MAX_WAIT {
            return 0;
        }
        match start_of_last_stack(&self.pending[..end_of_last_line(&self.pending)]) {
            0 if is_full => self.pending.len(),
            start => start,
        }
    }
}

/// The position just past the last line feed in `bytes`, or 0 if there is none.
fn end_of_last_line(bytes: &[u8]) -> usize {
    memchr::memrchr(b'\n', bytes).map_or(0, |position| position + 1)
}

/// The position of the first of the frames that `lines` end with, up to 1,024 of them, or the end
/// of `lines` if the last is no frame. More of that stack may be on its way.
fn start_of_last_stack(lines: &[u8]) -> usize {
    let backwards = lines.split_inclusive(|&byte| byte == b'\n').rev();
    let frames = backwards.take(MAX_STACK_DEPTH).take_while(|line| {
        let line = as_text(line);
        parse_frame(&line).is_some() || !read_shapes(&line, None, &mut |_| true).numbers.is_empty()
    });
    lines.len() - frames.map(<[u8]>::len).sum::<usize>()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_of_nothing_but_frames_is_held_back_by_one_stack_at_most() {
        let frame = "./app(+0x11a2)[0x5610]\n";
        let lines = frame.repeat(MAX_STACK_DEPTH + 3);
        assert_eq!(start_of_last_stack(lines.as_bytes()), 3 * frame.len());
    }
}
