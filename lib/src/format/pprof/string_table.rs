//! The table of strings of a profile that is being written.

use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::messages::{Label, ValueType};

/// Each text once. The first is the empty one, as the format demands.
pub(crate) struct StringTable(IndexSet<String, RandomState>);

impl Default for StringTable {
    fn default() -> Self {
        Self(IndexSet::from_iter([String::new()]))
    }
}

impl StringTable {
    /// The position of `text`, which is added if it is new.
    pub(crate) fn position(&mut self, text: &str) -> i64 {
        let known = self.0.get_index_of(text);
        known.unwrap_or_else(|| self.0.insert_full(text.into()).0) as i64
    }

    pub(crate) fn value_type(&mut self, name: &str, unit: &str) -> ValueType {
        ValueType {
            r#type: self.position(name),
            unit: self.position(unit),
        }
    }

    pub(crate) fn label(&mut self, key: &str, value: &str) -> Label {
        Label {
            key: self.position(key),
            str: self.position(value),
            ..Label::default()
        }
    }

    /// The table as a profile holds it.
    pub(crate) fn into_bytes(self) -> Vec<Vec<u8>> {
        self.0.into_iter().map(String::into_bytes).collect()
    }
}
