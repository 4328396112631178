//! pprof's `profile.proto`, which is nearly always gzipped.

#[cfg(feature = "pprof")]
mod codec;
#[cfg(feature = "pprof")]
mod messages;
#[cfg(feature = "pprof")]
mod string_table;
mod wire;

#[cfg(feature = "pprof")]
pub(crate) use codec::{Comment, build_ids, encode_sample, for_each_sample, parse};
#[cfg(feature = "pprof")]
pub(crate) use messages::*;
#[cfg(feature = "pprof")]
pub(crate) use string_table::StringTable;
use wire::field;
pub(super) use wire::is_protocol_buffer;

/// A build that cannot read the format knows no build ID.
#[cfg(not(feature = "pprof"))]
pub(crate) fn build_ids(
    _: &[u8],
) -> crate::Result<foldhash::HashMap<crate::address::RuntimeAddress, Vec<u8>>> {
    Ok(foldhash::HashMap::default())
}

/// Whether `bytes` start as a pprof profile does. A protocol buffer has no magic number, so this walks
/// the outer fields until it has seen three that a profile has, one of them unmistakable.
pub(super) fn is_pprof(mut bytes: &[u8]) -> bool {
    let (mut fields, mut is_unmistakable) = (0, false);
    while !is_unmistakable || fields < 3 {
        let Some((number, payload)) = field(&mut bytes) else {
            return false;
        };
        match (number, payload) {
            (1 | 11, Some(value_type)) if is_value_type(value_type) => is_unmistakable = true,
            // The string table starts with the empty string.
            (6, Some(text)) => is_unmistakable |= text.is_empty(),
            (1 | 11, Some([])) | (2..=5 | 13, Some(_)) | (7..=10 | 12..=15, None) => {}
            _ => return false,
        }
        fields += 1;
    }
    true
}

/// Whether `bytes` are an encoded `ValueType`: a type, perhaps a unit, and nothing else.
fn is_value_type(mut bytes: &[u8]) -> bool {
    matches!(field(&mut bytes), Some((1, None)))
        && (bytes.is_empty() || matches!(field(&mut bytes), Some((2, None))) && bytes.is_empty())
}
