//! zstd by its own C library.

use std::io::{self, BufRead, Read};

/// A reader that unpacks `source` as zstd, with the large windows of `zstd --long` allowed.
pub(super) fn zstd_decoder(source: impl BufRead) -> io::Result<impl Read> {
    let mut decoder = zstd::Decoder::with_buffer(source)?;
    decoder.window_log_max(super::ZSTD_WINDOW_LOG)?;
    Ok(decoder)
}
