//! Turns streams and compressed files into bytes that can be read at any offset.

use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};

use super::compression::{Compression, MAGIC_LENGTH};
use super::contents::FileBytes;
use crate::text::grouped;
use crate::{Error, ErrorKind, Result};

/// From the first unpacked bytes, the most bytes that there may be in all; or a refusal.
pub(crate) type UnpackLimit = fn(head: &[u8]) -> Result<u64>;

/// A stream is read in chunks of this size. One that fills a chunk goes to a temporary file.
const CHUNK: usize = 4 << 20;
const PAGE: usize = 4096;
const MAX_UNPACKED: u64 = 2 << 30;

/// Reads a stream to its end: a short one into memory, and a long one into a private, sparse file.
#[derive(Clone, Copy)]
pub(super) struct Spooler {
    pub limit: UnpackLimit,
    /// Whether a compressed stream that is cut short gives the part before the cut, and no error.
    pub keeps_cut_stream: bool,
}

impl Default for Spooler {
    /// A spooler that takes up to 2 GiB, and fails on a compressed stream that is cut short.
    fn default() -> Self {
        Self {
            limit: default_limit,
            keeps_cut_stream: false,
        }
    }
}

/// The most that any file but a core may unpack to, which is 2 GiB. It is an error if `head` is 4
/// MiB of one byte.
fn default_limit(head: &[u8]) -> Result<u64> {
    // No format starts with megabytes of one byte, but `/dev/zero` and most bombs do.
    if head.len() == CHUNK && head[1..] == head[..CHUNK - 1] {
        let cause = format!(
            "it starts with 4 MiB of the byte {:#04x}, as no known format does",
            head[0]
        );
        return Err(Error::new(ErrorKind::Unsupported, cause));
    }
    Ok(MAX_UNPACKED)
}

impl Spooler {
    /// Returns `contents`, unpacked if they are compressed.
    pub(super) fn unpack(self, contents: FileBytes) -> Result<FileBytes> {
        match Compression::of(&contents) {
            Some(compression) => self.decompress(compression, &contents[..]),
            None => Ok(contents),
        }
    }

    /// Reads `stream` to its end, unpacking it if it is compressed: into memory or, from 4 MiB on,
    /// into a temporary file. Going past the spooler's limit is an error.
    pub(super) fn read(self, mut stream: impl Read) -> Result<FileBytes> {
        let mut magic = Vec::new();
        let read = stream.by_ref().take(MAGIC_LENGTH).read_to_end(&mut magic);
        read.map_err(|error| Error::io("read it", error))?;
        let whole = magic.as_slice().chain(stream);
        match Compression::of(&magic) {
            Some(compression) => self.decompress(compression, BufReader::new(whole)),
            None => self.spool(whole, "read it"),
        }
    }

    /// Unpacks `packed` into memory or, if it is large, into a temporary file.
    fn decompress(self, compression: Compression, packed: impl BufRead) -> Result<FileBytes> {
        let action = format!("unpack it as {}", compression.name());
        match compression.decoder(packed) {
            Ok(decoder) => self.spool(decoder, &action),
            Err(error) => Err(Error::io(&action, error)),
        }
    }

    /// Reads `stream` to its end: into memory if it is under 4 MiB, and otherwise into a sparse
    /// temporary file that is then mapped. Going past the limit is an error, and `action` names the
    /// step if reading fails.
    fn spool(self, mut stream: impl Read, action: &str) -> Result<FileBytes> {
        let mut chunk = Vec::new();
        self.refill(&mut chunk, &mut stream, action)?;
        if chunk.len() < CHUNK {
            return Ok(FileBytes::Owned(chunk));
        }
        let limit = (self.limit)(&chunk)?;
        let mut file = tempfile::tempfile().map_err(cannot_unpack)?;
        let (mut length, mut next_chunk) = (0, Vec::new());
        loop {
            length += chunk.len() as u64;
            if length > limit {
                return Err(too_long_error(limit));
            }
            if chunk.len() < CHUNK {
                write_sparse(&mut file, &chunk).map_err(cannot_unpack)?;
                break;
            }
            // Writing a chunk takes about as long as unpacking the next, so another thread does it.
            let mut written = Ok(());
            rayon::in_place_scope(|scope| {
                scope.spawn(|_| written = write_sparse(&mut file, &chunk));
                self.refill(&mut next_chunk, &mut stream, action)
            })?;
            written.map_err(cannot_unpack)?;
            std::mem::swap(&mut chunk, &mut next_chunk);
        }
        file.set_len(length).map_err(cannot_unpack)?;
        FileBytes::map(file)
    }

    /// Replaces `chunk` with the next bytes of `stream`. Only the last chunk is short. A stream
    /// that is cut short is an error, unless `keeps_cut_stream` is set.
    fn refill(self, chunk: &mut Vec<u8>, stream: impl Read, action: &str) -> Result<()> {
        chunk.clear();
        match stream.take(CHUNK as u64).read_to_end(chunk) {
            Ok(_) => Ok(()),
            Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => {
                Err(Error::io(action, error))
            }
            Err(_) if self.keeps_cut_stream => Ok(()),
            Err(error) => {
                let cause = format!("cannot {action}: it is cut short");
                Err(Error::new(ErrorKind::Io, cause).with_source(error))
            }
        }
    }
}

/// Wraps any I/O error of the temporary file in one that says how to choose another folder.
fn cannot_unpack(error: io::Error) -> Error {
    Error::io(
        "unpack it to a temporary file (TMPDIR chooses the folder)",
        error,
    )
}

/// The error for a stream that unpacks to more than `limit` bytes, which advises unpacking it by
/// hand.
fn too_long_error(limit: u64) -> Error {
    let cause = format!(
        "it unpacks to more than the limit of {} bytes; unpack it to a file first",
        grouped(limit)
    );
    Error::new(ErrorKind::Limit, cause)
}

/// Writes `bytes`, but leaves a hole in the file for each page of zeros.
fn write_sparse(file: &mut (impl Write + Seek), mut bytes: &[u8]) -> io::Result<()> {
    let is_zero = |page: &[u8]| page == &[0; PAGE][..page.len()];
    while let Some(first) = bytes.chunks(PAGE).next() {
        let hole = is_zero(first);
        let length = bytes
            .chunks(PAGE)
            .take_while(|page| is_zero(page) == hole)
            .map(<[u8]>::len)
            .sum();
        let (run, rest) = bytes.split_at(length);
        if hole {
            file.seek(SeekFrom::Current(run.len() as i64))?;
        } else {
            file.write_all(run)?;
        }
        bytes = rest;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn holes_in_a_long_stream_read_back_as_zeros() {
        let mut bytes = vec![0; CHUNK + 3 * PAGE + 5];
        bytes[7] = 1;
        bytes[CHUNK + PAGE] = 2;
        assert!(Spooler::default().read(&bytes[..]).unwrap()[..] == bytes[..]);
    }

    #[test]
    fn an_endless_stream_is_refused() {
        let kind = |spooler: Spooler| spooler.read(io::repeat(0)).err().map(|error| error.kind());
        assert_eq!(kind(Spooler::default()), Some(ErrorKind::Unsupported));
        let limited = Spooler {
            limit: |_| Ok(1 << 23),
            ..Spooler::default()
        };
        assert_eq!(kind(limited), Some(ErrorKind::Limit));
    }
}
