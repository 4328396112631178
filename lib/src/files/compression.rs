//! Recognizes a compressed stream, and gives a reader of what it holds.

use std::io::{self, BufRead, Read};

/// The bytes that are enough to recognize any compression.
pub(super) const MAGIC_LENGTH: u64 = 6;

/// The largest window of `zstd --long`, as a power of two.
const ZSTD_WINDOW_LOG: u32 = 31;

#[derive(Clone, Copy)]
pub(super) enum Compression {
    Gzip,
    Zstd,
    Xz,
    Lz4,
}

impl Compression {
    pub(super) fn of(head: &[u8]) -> Option<Self> {
        match head {
            [0x1f, 0x8b, 8, ..] => Some(Self::Gzip),
            // The second is a skippable frame, which `pzstd` writes first.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Self::Xz),
            [0x04, 0x22, 0x4d, 0x18, ..] => Some(Self::Lz4),
            _ => None,
        }
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Gzip => "gzip",
            Self::Zstd => "zstd",
            Self::Xz => "xz",
            Self::Lz4 => "lz4",
        }
    }

    /// A reader of every frame of `source`. If that is cut short, it fails with `UnexpectedEof`.
    pub(super) fn decoder<'a>(self, source: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
        match self {
            Self::Gzip => Ok(Box::new(flate2::bufread::MultiGzDecoder::new(source))),
            Self::Zstd => Ok(Box::new(zstd_decoder(source)?)),
            #[cfg(feature = "compression")]
            Self::Xz => Ok(Box::new(lzma_rust2::XzReader::new(source, true))),
            #[cfg(feature = "compression")]
            Self::Lz4 => Ok(Box::new(Lz4Frames(lz4_flex::frame::FrameDecoder::new(
                source,
            )))),
            #[cfg(not(feature = "compression"))]
            Self::Xz | Self::Lz4 => Err(io::Error::other(
                "this build lacks the feature `compression`",
            )),
        }
    }
}

/// Every frame of an lz4 stream; `lz4_flex`'s own reader signals the end after each.
#[cfg(feature = "compression")]
struct Lz4Frames<R: BufRead>(lz4_flex::frame::FrameDecoder<R>);

#[cfg(feature = "compression")]
impl<R: BufRead> Read for Lz4Frames<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let length = self.0.read(buffer)?;
            if length > 0 || buffer.is_empty() || self.0.get_mut().fill_buf()?.is_empty() {
                return Ok(length);
            }
        }
    }
}

#[cfg(all(feature = "compression", target_os = "linux"))]
fn zstd_decoder(source: impl BufRead) -> io::Result<impl Read> {
    let mut decoder = zstd::Decoder::with_buffer(source)?;
    decoder.window_log_max(ZSTD_WINDOW_LOG)?;
    Ok(decoder)
}

#[cfg(not(all(feature = "compression", target_os = "linux")))]
use portable_zstd::zstd_decoder;

/// zstd in Rust alone, which is several times slower but builds for any target with no C compiler.
#[cfg(any(test, not(all(feature = "compression", target_os = "linux"))))]
mod portable_zstd {
    use std::io::{self, BufRead, Read};

    use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
    use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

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
}

#[cfg(test)]
mod tests {
    use ruzstd::encoding::{CompressionLevel, compress_to_vec};

    use super::*;

    fn zstd(bytes: &[u8]) -> Vec<u8> {
        compress_to_vec(bytes, CompressionLevel::Fastest)
    }

    /// What this build's decoder and the portable one make of `packed`.
    fn unpacked(packed: &[u8]) -> [io::Result<String>; 2] {
        [
            zstd_decoder(packed).and_then(io::read_to_string),
            portable_zstd::zstd_decoder(packed).and_then(io::read_to_string),
        ]
    }

    #[test]
    fn every_zstd_frame_is_read() {
        let skippable = vec![0x50, 0x2a, 0x4d, 0x18, 1, 0, 0, 0, 9];
        for text in unpacked(&[skippable, zstd(b"one "), zstd(b"two")].concat()) {
            assert_eq!(text.unwrap(), "one two");
        }
    }

    #[test]
    fn a_cut_zstd_stream_is_told_from_a_damaged_one() {
        let packed = zstd(b"some text that is cut");
        for text in unpacked(&packed[..packed.len() - 6]) {
            assert_eq!(text.unwrap_err().kind(), io::ErrorKind::UnexpectedEof);
        }
    }
}
