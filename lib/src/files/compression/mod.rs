//! Recognizes a compressed stream, and gives a reader of what it holds.

#[cfg(all(feature = "compression", target_os = "linux"))]
mod native_zstd;
#[cfg(any(test, not(all(feature = "compression", target_os = "linux"))))]
mod portable_zstd;
#[cfg_attr(not(feature = "compression"), path = "without_xz_and_lz4.rs")]
mod xz_and_lz4;

use std::io::{self, BufRead, Read};

#[cfg(all(feature = "compression", target_os = "linux"))]
use native_zstd::zstd_decoder;
#[cfg(not(all(feature = "compression", target_os = "linux")))]
use portable_zstd::zstd_decoder;

/// The bytes that are enough to recognize any compression.
pub(super) const MAGIC_LENGTH: u64 = 6;

/// The largest window of `zstd --long`, as a power of two.
const ZSTD_WINDOW_LOG: u32 = 31;

#[derive(Clone, Copy)]
pub(crate) enum Compression {
    /// Only sections of binaries are packed so, and it has no magic number.
    #[cfg(feature = "dwarf")]
    Zlib,
    Gzip,
    Zstd,
    Xz,
    Lz4,
}

impl Compression {
    /// The compression whose magic number `head` starts with, if any.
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
            #[cfg(feature = "dwarf")]
            Self::Zlib => "zlib",
            Self::Gzip => "gzip",
            Self::Zstd => "zstd",
            Self::Xz => "xz",
            Self::Lz4 => "lz4",
        }
    }

    /// A reader of every frame of `source`. If that is cut short, it fails with `UnexpectedEof`.
    pub(crate) fn decoder<'a>(self, source: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
        match self {
            #[cfg(feature = "dwarf")]
            Self::Zlib => Ok(Box::new(flate2::bufread::ZlibDecoder::new(source))),
            Self::Gzip => Ok(Box::new(flate2::bufread::MultiGzDecoder::new(source))),
            Self::Zstd => Ok(Box::new(zstd_decoder(source)?)),
            Self::Xz => Ok(Box::new(xz_and_lz4::xz_decoder(source)?)),
            Self::Lz4 => Ok(Box::new(xz_and_lz4::lz4_decoder(source)?)),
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
