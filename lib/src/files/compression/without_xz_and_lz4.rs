//! Refuses xz and lz4, in a build without the feature `compression`.

use std::io::{self, BufRead};

pub(super) use {refuse as lz4_decoder, refuse as xz_decoder};

/// Stands for the xz and lz4 decoders, and always fails with an error that names the missing
/// feature.
pub(super) fn refuse(_: impl BufRead) -> io::Result<io::Empty> {
    Err(io::Error::other(
        "this build lacks the feature `compression`",
    ))
}
