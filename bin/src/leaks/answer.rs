//! All that a scan has to say, in the shape of its JSON.

use std::collections::BTreeMap;

use gmonfix::Warning;
use gmonfix::export::{self, Format};
use gmonfix::files::Output;
use gmonfix::heap::Tally;
use gmonfix::leak::{Chain, Coverage, Group, Groups, Growth, Holder, Scan, Verdict};
use gmonfix::report::Report;
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

use super::subject::Heading;
use super::{Extras, text};
use crate::console;
use crate::view::View;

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
    /// What `gmonfix report` makes of the groups, already in the answer's format.
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "verbatim")]
    pub report: Option<String>,
    #[serde(skip)]
    warnings: Vec<Warning>,
}

fn verbatim<S: Serializer>(json: &Option<String>, serializer: S) -> Result<S::Ok, S::Error> {
    let raw = serde_json::from_str::<&RawValue>(json.as_deref().unwrap_or("null"));
    raw.map_err(serde::ser::Error::custom)?
        .serialize(serializer)
}

impl<'a> Answer<'a> {
    pub(super) fn new(
        heading: Heading<'a>,
        scan: &'a Scan<'a>,
        groups: &'a Groups,
        earlier: Option<&Groups>,
        extras: &Extras,
        view: &View,
    ) -> gmonfix::Result<Self> {
        let (report, warnings) = if needs_report(view) {
            let baselines = Vec::from_iter(earlier.map(|earlier| earlier.profile.clone()));
            let report = Report::new(
                vec![groups.profile.clone()],
                baselines,
                view.options.clone(),
            )?;
            let mut bytes = Vec::new();
            let warnings = export::write(&report, view.format, &mut bytes)?;
            (Some(String::from_utf8_lossy(&bytes).into_owned()), warnings)
        } else {
            let all = std::iter::once(groups).chain(earlier);
            let mut warnings = Vec::new();
            for warning in all.flat_map(|groups| groups.profile.warnings()) {
                if !warnings.contains(warning) {
                    warnings.push(warning.clone());
                }
            }
            (None, warnings)
        };
        let is_shown = |group: &&Group| extras.reachable || group.verdict != Verdict::Reachable;
        let row = |group| Row::new(group, extras.preview.then_some(scan));
        Ok(Self {
            heading,
            summary: Verdict::ALL
                .map(|verdict| (verdict, scan.total(verdict)))
                .into(),
            suppressed: scan.suppressed(),
            coverage: scan.coverage(),
            groups: groups.list.iter().filter(is_shown).map(row).collect(),
            roots: scan.holders(),
            growth: earlier.map(|earlier| groups.growth_since(earlier)),
            why: extras.why.map(|address| scan.why(address)).transpose()?,
            blocks: extras.list.then_some(Blocks(scan)),
            report,
            warnings,
        })
    }

    pub(super) fn write(&self, output: Output, view: &View) -> gmonfix::Result<()> {
        output.write(|out| match view.format {
            Format::Json => console::json(out, self, &self.warnings),
            _ => text::write(out, self, view.options.top),
        })?;
        let is_file = view.output.as_os_str() != "-";
        // A JSON document has its warnings inside.
        if view.format != Format::Json || is_file {
            console::warnings(&self.warnings);
        }
        if is_file {
            console::note(&format!("wrote {}", view.output.display()));
        }
        Ok(())
    }
}

/// Whether a flag is given that only a report of the profile can heed.
fn needs_report(View { options, .. }: &View) -> bool {
    let texts = [&options.metric, &options.focus, &options.ignore];
    options.graph
        || options.lines
        || options.sort != Default::default()
        || !options.policies.is_empty()
        || texts.iter().any(|text| text.is_some())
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
    fn new(group: &'a Group, preview: Option<&Scan<'_>>) -> Self {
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
