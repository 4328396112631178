//! Decodes and encodes a profile within the limits, its samples one at a time.

use std::fmt;

use foldhash::HashMap;
use prost::Message;

use super::messages::{Profile, Sample};
use super::wire::{LENGTH_DELIMITED, WIRE_TYPE_BITS, field};
use crate::address::RuntimeAddress;
use crate::format::stacks::check_totals;
use crate::text::bytes_of_hex;
use crate::{Error, ErrorKind, Result};

// The numbers of fields in `profile.proto`.
const PROFILE_SAMPLE: u64 = 2;
const PROFILE_LOCATION: u64 = 4;
const SAMPLE_LOCATION_ID: u64 = 1;
const LOCATION_LINE: u64 = 4;

const MAX_SIZE: usize = 512 << 20;
/// The most locations, lines, functions, mappings and strings. Each may cost 500 bytes once named.
const MAX_RECORDS: usize = 1 << 21;
/// The deepest stack that is allowed takes about half of this.
const MAX_SAMPLE_SIZE: usize = 2 << 20;

/// Decodes everything but the samples, once the whole profile has been checked against the limits.
pub(crate) fn parse(bytes: &[u8]) -> Result<Profile> {
    check_limits(bytes)?;
    Profile::decode(bytes).map_err(malformed)
}

/// The build ID of each mapping that has one, by the mapping's first address.
pub(crate) fn build_ids(bytes: &[u8]) -> Result<HashMap<RuntimeAddress, Vec<u8>>> {
    let profile = parse(bytes)?;
    let ids = profile.mapping.iter().filter_map(|mapping| {
        let digits = profile
            .string_table
            .get(usize::try_from(mapping.build_id).ok()?)?;
        let id = bytes_of_hex(str::from_utf8(digits).ok()?).filter(|id| !id.is_empty())?;
        Some((RuntimeAddress(mapping.memory_start), id))
    });
    Ok(ids.collect())
}

/// Passes each sample to `visit`. The profile must have been through [`parse`].
pub(crate) fn for_each_sample(
    mut bytes: &[u8],
    mut visit: impl FnMut(&Sample) -> Result<()>,
) -> Result<()> {
    let mut sample = Sample::default();
    while let Some((number, payload)) = field(&mut bytes) {
        if let (PROFILE_SAMPLE, Some(payload)) = (number, payload) {
            sample.clear();
            sample.merge(payload).map_err(malformed)?;
            visit(&sample)?;
        }
    }
    Ok(())
}

/// Appends `sample` to an encoded profile.
///
/// Its stack is most of a profile, so that is encoded here in one pass, where prost takes three.
pub(crate) fn encode_sample(sample: &mut Sample, encoded: &mut Vec<u8>) {
    let stack = std::mem::take(&mut sample.location_id);
    encode_field(PROFILE_SAMPLE, encoded, |encoded| {
        encode_field(SAMPLE_LOCATION_ID, encoded, |encoded| {
            stack.iter().for_each(|&id| encode_varint(id, encoded));
        });
        sample.encode(encoded).expect("a vector has room");
    });
    sample.location_id = stack;
}

/// Appends a field whose payload `write` appends, after its number and its length.
fn encode_field(number: u64, encoded: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    encode_varint(number << WIRE_TYPE_BITS | LENGTH_DELIMITED, encoded);
    let start = encoded.len();
    write(encoded);
    let end = encoded.len();
    encode_varint((end - start) as u64, encoded);
    let length_size = encoded.len() - end;
    encoded[start..].rotate_right(length_size);
}

fn encode_varint(mut value: u64, encoded: &mut Vec<u8>) {
    while value >= 0x80 {
        encoded.push(value as u8 | 0x80);
        value >>= 7;
    }
    encoded.push(value as u8);
}

fn malformed(error: prost::DecodeError) -> Error {
    Error::malformed(error.to_string()).with_source(error)
}

/// Refuses a profile with a damaged field, or with too many bytes, records, samples or frames. It
/// counts them before any is decoded, since two bytes can stand for a message of seventy.
fn check_limits(bytes: &[u8]) -> Result<()> {
    let (mut records, mut samples, mut frames) = (0, 0, 0);
    let mut rest = bytes;
    while !rest.is_empty() {
        let offset = (bytes.len() - rest.len()) as u64;
        let Some((number, payload)) = field(&mut rest) else {
            let cause = "a field is damaged, or the file ends in the middle of it";
            return Err(Error::new(ErrorKind::Truncated, cause).at_byte(offset));
        };
        let payload = payload.unwrap_or_default();
        match number {
            PROFILE_SAMPLE if payload.len() > MAX_SAMPLE_SIZE => {
                let cause = "a sample is larger than the limit of 2 MiB";
                return Err(Error::new(ErrorKind::Limit, cause).at_byte(offset));
            }
            PROFILE_SAMPLE => {
                samples += 1;
                frames += count_frames(payload);
                check_totals(samples, frames)?;
            }
            PROFILE_LOCATION => records += 1 + fields_numbered(LOCATION_LINE, payload).count(),
            _ => records += 1,
        }
        if records > MAX_RECORDS || bytes.len() > MAX_SIZE {
            let cause = "it is past the limit of 512 MiB, or of 2,097,152 records besides its \
                         samples, for a pprof profile";
            return Err(Error::new(ErrorKind::Limit, cause));
        }
    }
    Ok(())
}

/// The number of locations in an encoded sample, which may list them singly or packed.
fn count_frames(sample: &[u8]) -> usize {
    let last_bytes = |packed: &[u8]| packed.iter().filter(|byte| *byte & 0x80 == 0).count();
    let fields = fields_numbered(SAMPLE_LOCATION_ID, sample);
    fields.map(|payload| payload.map_or(1, last_bytes)).sum()
}

/// The payloads of those fields of `message` that have this number.
fn fields_numbered(wanted: u64, mut message: &[u8]) -> impl Iterator<Item = Option<&[u8]>> {
    let fields = std::iter::from_fn(move || field(&mut message));
    fields.filter_map(move |(number, payload)| (number == wanted).then_some(payload))
}

/// What our exports say in a profile's comments, for which the format has no field.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Comment {
    /// The profile was made from a gmon.out, which has no stacks.
    EstimatedStacks,
    /// The profile is the sum of this many runs.
    Runs(u32),
    /// The profile is of a whole leak check that found no leak.
    NothingLeaked,
    /// The profile was made from a file that lacks part of its run.
    Incomplete,
    /// The profile has real stacks, and its last metric counts calls: each has a callee and its caller.
    CountedCalls,
    /// The profile is one process of the recording with this name.
    Recording(String),
    /// The recorder's words for a part of the run that it could not record.
    Unrecorded(String),
}

impl Comment {
    const ESTIMATED_STACKS: &str = "Stacks are estimated from call counts; self values are exact.";
    const NOTHING_LEAKED: &str = "Nothing leaked.";
    const INCOMPLETE: &str = "Part of the run is missing.";
    const COUNTED_CALLS: &str = "Calls were counted apart from the stacks.";
    const RECORDING: &str = "Recording: ";
    const UNRECORDED: &str = "Not recorded: ";
    const RUNS: &str = "Runs added up: ";

    /// Recognizes one of the comments that our exports write. Returns `None` for any other.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        if let Some(name) = text.strip_prefix(Self::RECORDING) {
            return Some(Self::Recording(name.to_owned()));
        }
        if let Some(words) = text.strip_prefix(Self::UNRECORDED) {
            return Some(Self::Unrecorded(words.to_owned()));
        }
        match text {
            Self::ESTIMATED_STACKS => Some(Self::EstimatedStacks),
            Self::NOTHING_LEAKED => Some(Self::NothingLeaked),
            Self::COUNTED_CALLS => Some(Self::CountedCalls),
            Self::INCOMPLETE => Some(Self::Incomplete),
            _ => text.strip_prefix(Self::RUNS)?.parse().ok().map(Self::Runs),
        }
    }
}

impl fmt::Display for Comment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::EstimatedStacks => f.write_str(Self::ESTIMATED_STACKS),
            Self::NothingLeaked => f.write_str(Self::NOTHING_LEAKED),
            Self::CountedCalls => f.write_str(Self::COUNTED_CALLS),
            Self::Incomplete => f.write_str(Self::INCOMPLETE),
            Self::Recording(name) => write!(f, "{}{name}", Self::RECORDING),
            Self::Unrecorded(words) => write!(f, "{}{words}", Self::UNRECORDED),
            Self::Runs(runs) => write!(f, "{}{runs}", Self::RUNS),
        }
    }
}
