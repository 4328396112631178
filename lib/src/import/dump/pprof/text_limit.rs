//! Limits the text that a profile stands for. A record refers to a string in two bytes, and costs
//! as much as the whole string once it has been copied or hashed.

use foldhash::{HashMap, HashSet};

use super::strings::Strings;
use crate::Result;
use crate::format::limit::check_limit;
use crate::format::pprof::{Profile, Sample};

/// The most bytes in strings, where a string counts again each time that it is used.
const MAX_TEXT_BYTES: usize = 512 << 20;

/// The bytes of the strings that a profile's records have referred to so far.
pub(super) struct TextLimit<'a> {
    strings: &'a Strings,
    bytes: usize,
}

impl<'a> TextLimit<'a> {
    pub(super) fn new(strings: &'a Strings) -> Self {
        Self { strings, bytes: 0 }
    }

    /// Counts the strings of everything but the samples, and refuses a profile that has too much.
    pub(super) fn count_records(&mut self, message: &Profile) -> Result<()> {
        for kind in &message.sample_type {
            self.count(&[kind.r#type, kind.unit])?;
        }
        self.count(&message.comment)?;
        let mut paths = HashMap::default();
        for mapping in &message.mapping {
            self.count(&[mapping.filename, mapping.build_id])?;
            paths.insert(mapping.id, mapping.filename);
        }
        let functions: HashMap<_, _> = message.function.iter().map(|it| (it.id, it)).collect();
        let mut counted_functions = HashSet::default();
        for location in &message.location {
            // A location with no name is called after its mapping.
            let path = paths.get(&location.mapping_id).copied();
            self.count(path.as_slice())?;
            for line in &location.line {
                let Some(function) = functions.get(&line.function_id) else {
                    continue;
                };
                self.count(&[function.filename])?;
                // A function is made once for each mapping that it is in.
                if counted_functions.insert((function.id, location.mapping_id)) {
                    self.count(&[function.name, function.system_name])?;
                    self.count(path.as_slice())?;
                }
            }
        }
        Ok(())
    }

    /// Counts the strings of the text labels of `sample`, and refuses a profile that has too much.
    pub(super) fn count_labels(&mut self, sample: &Sample) -> Result<()> {
        for label in sample.label.iter().filter(|label| label.str != 0) {
            self.count(&[label.key, label.str])?;
        }
        Ok(())
    }

    /// Adds the lengths of the strings at `indices` to the total, and fails once that passes the limit.
    fn count(&mut self, indices: &[i64]) -> Result<()> {
        for &index in indices {
            // A string that is missing is an error only where it is needed.
            self.bytes += self.strings.get(index).map_or(0, |text| text.len());
            check_limit(self.bytes, MAX_TEXT_BYTES, "bytes of text in its records")?;
        }
        Ok(())
    }
}
