//! The fields of a protocol buffer, taken apart without decoding them.

/// A field's key is its number, and then its wire type in this many bits.
pub(super) const WIRE_TYPE_BITS: u32 = 3;
/// The wire type of a field that holds an integer.
const VARINT: u64 = 0;
/// The wire type of a field that holds a message, a string or a list.
pub(super) const LENGTH_DELIMITED: u64 = 2;
const MAX_VARINT_SIZE: usize = 10;

/// Takes one field: its number, and its payload unless it is an integer. `None` if it is cut short, or
/// is neither a varint nor delimited by a length.
pub(super) fn field<'a>(bytes: &mut &'a [u8]) -> Option<(u64, Option<&'a [u8]>)> {
    let (key, value) = (take_varint(bytes)?, take_varint(bytes)?);
    let payload = match key % (1 << WIRE_TYPE_BITS) {
        VARINT => None,
        LENGTH_DELIMITED => Some(bytes.split_off(..usize::try_from(value).ok()?)?),
        _ => return None,
    };
    Some((key >> WIRE_TYPE_BITS, payload))
}

/// Decodes the varint that `bytes` start with, and moves past it. `None` if it is cut short or too long.
fn take_varint(bytes: &mut &[u8]) -> Option<u64> {
    let last = bytes
        .iter()
        .take(MAX_VARINT_SIZE)
        .position(|byte| byte & 0x80 == 0)?;
    let groups = bytes.split_off(..=last)?.iter();
    Some(groups.rfold(0, |value, byte| value << 7 | u64::from(byte & 0x7f)))
}

/// Whether all of `bytes` are the fields of some protocol buffer: at least three, each numbered from 1
/// to 99 as a schema would.
pub(in crate::format) fn is_protocol_buffer(mut bytes: &[u8]) -> bool {
    const USUAL_NUMBERS: std::ops::Range<u64> = 1..100;
    let mut fields = 0;
    while let Some((number, _)) = field(&mut bytes) {
        if !USUAL_NUMBERS.contains(&number) {
            return false;
        }
        fields += 1;
        if bytes.is_empty() {
            return fields > 2;
        }
    }
    false
}
