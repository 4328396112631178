//! Turns compressed files and streams into bytes that can be read at any offset.

use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};

use flate2::bufread::MultiGzDecoder;
use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

use super::input::Contents;
use crate::text::grouped;
use crate::{Error, ErrorKind, Result};

/// From the first unpacked bytes, the most bytes that there may be in all; or a refusal.
pub(crate) type Limit = fn(head: &[u8]) -> Result<u64>;

/// Anything longer goes to a temporary file.
const CHUNK: usize = 4 << 20;
const PAGE: usize = 4096;
const MAX_UNPACKED: u64 = 2 << 30;

pub(super) fn default_limit(head: &[u8]) -> Result<u64> {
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

#[derive(Clone, Copy)]
enum Compression {
    Gzip,
    Zstd,
}

impl Compression {
    fn of(head: &[u8]) -> Option<Self> {
        match head {
            [0x1f, 0x8b, 8, ..] => Some(Self::Gzip),
            // The second is a skippable frame, which `pzstd` writes first.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            _ => None,
        }
    }

    fn unpack(self, source: impl BufRead, limit: Limit) -> Result<Contents> {
        match self {
            Self::Gzip => spool(MultiGzDecoder::new(source), "unpack it as gzip", limit),
            Self::Zstd => spool(
                Zstd {
                    source,
                    frame: FrameDecoder::new(),
                },
                "unpack it as zstd",
                limit,
            ),
        }
    }
}

pub(super) fn if_compressed(contents: Contents, limit: Limit) -> Result<Contents> {
    match Compression::of(&contents) {
        Some(compression) => compression.unpack(&contents[..], limit),
        None => Ok(contents),
    }
}

pub(super) fn stream(mut source: impl Read, limit: Limit) -> Result<Contents> {
    let mut head = Vec::new();
    source
        .by_ref()
        .take(4)
        .read_to_end(&mut head)
        .map_err(|error| Error::io("read it", error))?;
    let whole = head.as_slice().chain(source);
    match Compression::of(&head) {
        Some(compression) => compression.unpack(BufReader::new(whole), limit),
        None => spool(whole, "read it", limit),
    }
}

/// Keeps a short stream in memory, and a long one in a private, sparse temporary file.
fn spool(mut source: impl Read, action: &str, limit: Limit) -> Result<Contents> {
    let mut refill = |chunk: &mut Vec<u8>| {
        chunk.clear();
        let read = source.by_ref().take(CHUNK as u64).read_to_end(chunk);
        read.map_err(|error| Error::io(action, error))
    };
    let mut chunk = Vec::new();
    if refill(&mut chunk)? < CHUNK {
        return Ok(Contents::Owned(chunk));
    }
    let limit = limit(&chunk)?;
    let failed = |error| {
        Error::io(
            "unpack it to a temporary file (TMPDIR chooses the folder)",
            error,
        )
    };
    let mut file = tempfile::tempfile().map_err(failed)?;
    let mut length = 0;
    while !chunk.is_empty() {
        length += chunk.len() as u64;
        if length > limit {
            let cause = format!(
                "it unpacks to more than the limit of {} bytes; unpack it to a file first",
                grouped(limit)
            );
            return Err(Error::new(ErrorKind::Limit, cause));
        }
        write_sparse(&mut file, &chunk).map_err(failed)?;
        refill(&mut chunk)?;
    }
    file.set_len(length).map_err(failed)?;
    Contents::map(file)
}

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

/// Every frame of a zstd stream; `ruzstd`'s own reader stops after the first.
struct Zstd<R> {
    source: R,
    frame: FrameDecoder,
}

impl<R: BufRead> Read for Zstd<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.frame.can_collect() == 0 {
            if !self.frame.is_finished() {
                let blocks = BlockDecodingStrategy::UptoBytes(buffer.len().max(1));
                self.frame
                    .decode_blocks(&mut self.source, blocks)
                    .map_err(io::Error::other)?;
                continue;
            }
            if let Some(stored) = self.frame.get_checksum_from_data()
                && self.frame.get_calculated_checksum() != Some(stored)
            {
                return Err(io::Error::other("the checksum is wrong"));
            }
            if self.source.fill_buf()?.is_empty() {
                return Ok(0);
            }
            match self.frame.reset(&mut self.source) {
                Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame {
                    length,
                    ..
                })) => {
                    io::copy(
                        &mut self.source.by_ref().take(length.into()),
                        &mut io::sink(),
                    )?;
                }
                other => other.map_err(io::Error::other)?,
            }
        }
        self.frame.read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use ruzstd::encoding::{CompressionLevel, compress_to_vec};

    use super::*;

    fn zstd(bytes: &[u8]) -> Vec<u8> {
        compress_to_vec(bytes, CompressionLevel::Fastest)
    }

    #[test]
    fn every_zstd_frame_is_read() {
        let skippable = vec![0x50, 0x2a, 0x4d, 0x18, 1, 0, 0, 0, 9];
        let packed = [skippable, zstd(b"one "), zstd(b"two")].concat();
        assert_eq!(&stream(&packed[..], default_limit).unwrap()[..], b"one two");
    }

    #[test]
    fn a_cut_zstd_stream_is_an_error() {
        let packed = zstd(b"some text that is cut");
        assert!(stream(&packed[..packed.len() - 6], default_limit).is_err());
    }

    #[test]
    fn holes_in_a_long_stream_read_back_as_zeros() {
        let mut bytes = vec![0; CHUNK + 3 * PAGE + 5];
        bytes[7] = 1;
        bytes[CHUNK + PAGE] = 2;
        assert!(stream(&bytes[..], default_limit).unwrap()[..] == bytes[..]);
    }

    #[test]
    fn an_endless_stream_is_refused() {
        let kind = |limit| stream(io::repeat(0), limit).err().map(|error| error.kind());
        assert_eq!(kind(default_limit), Some(ErrorKind::Unsupported));
        assert_eq!(kind(|_| Ok(1 << 23)), Some(ErrorKind::Limit));
    }
}
