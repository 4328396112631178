//! All that a scan has to say, in the shape of its JSON.

use std::collections::BTreeMap;

use gmonfix::heap::Tally;
use gmonfix::leak::{Chain, Coverage, Group, Growth, Holder, Scan, Verdict};
use serde::{Serialize, Serializer};

use super::subject::Heading;

/// The bytes of a block that `--preview` shows.
const PREVIEW: usize = 48;

#[derive(Serialize)]
pub(super) struct Answer<'a> {
    #[serde(flatten)]
    pub heading: Heading<'a>,
    pub summary: BTreeMap<Verdict, Tally>,
    pub suppressed: Tally,
    pub coverage: &'a Coverage,
    pub groups: Vec<Row<'a>>,
    pub roots: Vec<Holder>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub growth: Option<Vec<Growth>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub why: Option<Chain>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blocks: Option<Blocks<'a>>,
}

#[derive(Serialize)]
pub(super) struct Row<'a> {
    #[serde(flatten)]
    pub group: &'a Group,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preview: Option<Preview>,
}

#[derive(Serialize)]
pub(super) struct Preview {
    /// With a dot for each byte that is not printable ASCII.
    pub text: String,
    hex: String,
}

impl<'a> Row<'a> {
    pub(super) fn new(group: &'a Group, preview: Option<&Scan<'_>>) -> Self {
        let preview = preview.map(|scan| {
            let contents = scan.contents(group.example);
            let shown = |&byte: &u8| {
                if matches!(byte, b' '..=b'~') {
                    char::from(byte)
                } else {
                    '.'
                }
            };
            let start = &contents[..contents.len().min(PREVIEW)];
            let hex: String = start.iter().map(|byte| format!("{byte:02x}")).collect();
            Preview {
                text: start.iter().map(shown).collect(),
                hex,
            }
        });
        Self { group, preview }
    }
}

/// The blocks that are not reachable, which may be too many to gather first.
pub(super) struct Blocks<'a>(pub &'a Scan<'a>);

impl Serialize for Blocks<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.blocks())
    }
}
