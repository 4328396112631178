//! pprof's `profile.proto`, which is nearly always gzipped.

#[cfg(feature = "pprof")]
mod messages;

#[cfg(feature = "pprof")]
pub(crate) use messages::*;

/// Decodes a profile. Two bytes of it can stand for a message of seventy, so they are counted first.
#[cfg(feature = "pprof")]
pub(crate) fn parse(bytes: &[u8]) -> crate::Result<Profile> {
    use crate::{Error, ErrorKind};
    const MAX_SIZE: usize = 512 << 20;
    const MAX_MESSAGES: usize = 1 << 24;

    let (mut rest, mut messages) = (bytes, 0);
    while !rest.is_empty() {
        let offset = (bytes.len() - rest.len()) as u64;
        let Some((number, payload)) = field(&mut rest) else {
            let cause = "a field is damaged, or the file ends in the middle of it";
            return Err(Error::new(ErrorKind::Truncated, cause).at_byte(offset));
        };
        messages += 1;
        // Samples hold labels, and locations hold lines.
        if let (2 | 4, Some(mut inner)) = (number, payload) {
            let fields = std::iter::from_fn(|| field(&mut inner));
            messages += fields
                .filter(|(number, payload)| *number > 2 && payload.is_some())
                .count();
        }
        if messages > MAX_MESSAGES || bytes.len() > MAX_SIZE {
            let cause = "it is past the limit of 512 MiB or 16,777,216 records for a pprof profile";
            return Err(Error::new(ErrorKind::Limit, cause));
        }
    }
    prost::Message::decode(bytes)
        .map_err(|error| Error::malformed(error.to_string()).with_source(error))
}

/// A protocol buffer has no magic number, so this walks the outer fields until it has seen a few
/// that a profile has, one of them unmistakable.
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

fn is_value_type(mut bytes: &[u8]) -> bool {
    matches!(field(&mut bytes), Some((1, None)))
        && (bytes.is_empty() || matches!(field(&mut bytes), Some((2, None))) && bytes.is_empty())
}

/// Takes one field: its number, and its payload unless it is an integer.
fn field<'a>(bytes: &mut &'a [u8]) -> Option<(u64, Option<&'a [u8]>)> {
    let (key, value) = (varint(bytes)?, varint(bytes)?);
    let payload = match key & 7 {
        0 => None,
        2 => Some(bytes.split_off(..usize::try_from(value).ok()?)?),
        _ => return None,
    };
    Some((key >> 3, payload))
}

fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let last = bytes.iter().take(10).position(|byte| byte & 0x80 == 0)?;
    let groups = bytes.split_off(..=last)?.iter();
    Some(groups.rfold(0, |value, byte| value << 7 | u64::from(byte & 0x7f)))
}
