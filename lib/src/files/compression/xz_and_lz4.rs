//! The decoders that the feature `compression` adds.

use std::io::{self, BufRead, Read};

/// A reader that unpacks `source` as xz, and goes on through any streams that are joined to the
/// first.
pub(super) fn xz_decoder(source: impl BufRead) -> io::Result<impl Read> {
    Ok(lzma_rust2::XzReader::new(source, true))
}

/// A reader that unpacks every lz4 frame of `source`, and not only the first.
pub(super) fn lz4_decoder(source: impl BufRead) -> io::Result<impl Read> {
    Ok(Lz4Frames(lz4_flex::frame::FrameDecoder::new(source)))
}

/// Every frame of an lz4 stream; `lz4_flex`'s own reader signals the end after each.
struct Lz4Frames<R: BufRead>(lz4_flex::frame::FrameDecoder<R>);

impl<R: BufRead> Read for Lz4Frames<R> {
    /// Decompresses into `buffer`, going on from frame to frame until the input ends.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let length = self.0.read(buffer)?;
            if length > 0 || buffer.is_empty() || self.0.get_mut().fill_buf()?.is_empty() {
                return Ok(length);
            }
        }
    }
}
