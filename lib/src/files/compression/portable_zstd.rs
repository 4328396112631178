//! zstd in Rust alone, which is several times slower but builds for any target with no C compiler.

use std::io::{self, BufRead, Read};

use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

/// A reader that unpacks every zstd frame of `source`, with the large windows of `zstd --long`
/// allowed.
pub(super) fn zstd_decoder(source: impl BufRead) -> io::Result<impl Read> {
    let mut frame = FrameDecoder::new();
    frame.set_max_window_size(1 << super::ZSTD_WINDOW_LOG);
    Ok(ZstdFrames { source, frame })
}

/// Every frame of a zstd stream; `ruzstd`'s own reader stops after the first.
struct ZstdFrames<R> {
    source: R,
    frame: FrameDecoder,
}

impl<R: BufRead> ZstdFrames<R> {
    /// Decodes about `wanted` more bytes of the current frame. A failure at the end of the input is
    /// reported as `UnexpectedEof`.
    fn decode_blocks(&mut self, wanted: usize) -> io::Result<()> {
        let blocks = BlockDecodingStrategy::UptoBytes(wanted.max(1));
        match self.frame.decode_blocks(&mut self.source, blocks) {
            Ok(_) => Ok(()),
            Err(_) if self.source.fill_buf()?.is_empty() => {
                Err(io::ErrorKind::UnexpectedEof.into())
            }
            Err(error) => Err(io::Error::other(error)),
        }
    }

    /// Reads the header of the next frame, or passes over a skippable frame.
    fn start_frame(&mut self) -> io::Result<()> {
        match self.frame.reset(&mut self.source) {
            Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame {
                length,
                ..
            })) => {
                let mut skipped = self.source.by_ref().take(length.into());
                io::copy(&mut skipped, &mut io::sink()).map(drop)
            }
            other => other.map_err(io::Error::other),
        }
    }
}

impl<R: BufRead> Read for ZstdFrames<R> {
    /// Decompresses into `buffer`, going on from frame to frame, and fails if a frame's checksum is wrong.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.frame.can_collect() == 0 {
            if !self.frame.is_finished() {
                self.decode_blocks(buffer.len())?;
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
            self.start_frame()?;
        }
        self.frame.read(buffer)
    }
}
