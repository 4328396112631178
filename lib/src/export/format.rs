//! The formats of a report, and what each cannot hold.

use std::path::Path;

use crate::diagnostic::ReportWarning;
use crate::import::Detail;
use crate::report::Report;
use crate::{Error, Result, Warning};

/// How a report is written. Writing HTML, SVG, JSON or CSV takes the feature `exports`, and writing
/// pprof's format takes `pprof`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Tables for a terminal.
    #[default]
    Text,
    /// One page that works offline.
    Html,
    /// A flame graph.
    Svg,
    /// Every row, for scripts.
    Json,
    /// A table for spreadsheets.
    Csv,
    /// gprof's flat profile and call graph.
    Gprof,
    /// pprof's gzipped protocol buffer.
    Pprof,
    /// For KCachegrind and `callgrind_annotate`.
    Callgrind,
    /// A stack on each line, for flame graph tools.
    Folded,
    /// The call graph, for Graphviz.
    Dot,
}

impl Format {
    /// Every format, with the name that a user would call it by.
    pub const NAMED: &[(&str, Self)] = &[
        ("text", Self::Text),
        ("html", Self::Html),
        ("svg", Self::Svg),
        ("json", Self::Json),
        ("csv", Self::Csv),
        ("gprof", Self::Gprof),
        ("pprof", Self::Pprof),
        ("callgrind", Self::Callgrind),
        ("folded", Self::Folded),
        ("dot", Self::Dot),
    ];

    /// The format that a file of this name usually has.
    pub fn of_path(path: impl AsRef<Path>) -> Option<Self> {
        let name = path.as_ref().file_name()?.to_string_lossy().to_lowercase();
        Some(match name.rsplit_once('.')?.1 {
            "txt" => Self::Text,
            "html" | "htm" => Self::Html,
            "svg" => Self::Svg,
            "json" => Self::Json,
            "csv" => Self::Csv,
            "gprof" => Self::Gprof,
            "pprof" | "pb" => Self::Pprof,
            "gz" if name.ends_with(".pb.gz") || name.ends_with(".pprof.gz") => Self::Pprof,
            "callgrind" => Self::Callgrind,
            "folded" | "collapsed" => Self::Folded,
            "dot" | "gv" => Self::Dot,
            _ if name.starts_with("callgrind.out") => Self::Callgrind,
            _ => return None,
        })
    }

    /// The least that profiles must be read with to fill this format's fields.
    pub fn detail(self) -> Detail {
        match self {
            Self::Text | Self::Gprof | Self::Folded | Self::Dot => Detail::Functions,
            _ => Detail::Files,
        }
    }

    /// The warnings of `report`, and those about what this format cannot show, with
    /// their hints worded. They are those that [`save`](super::save) returns. It fails for the
    /// gprof and callgrind formats if the report is a difference or has negative costs.
    pub fn warnings(self, report: &Report) -> Result<Vec<Warning>> {
        let mut warnings = report.warnings().to_vec();
        let has_negatives = || {
            let mut samples = report.sides().profiles().flat_map(|side| side.samples());
            samples.any(|sample| sample.values[report.metric()] < 0.0)
        };
        let is_unsigned = matches!(self, Self::Gprof | Self::Callgrind);
        if is_unsigned && (report.is_difference() || has_negatives()) {
            return Err(Error::usage(
                "the gprof and callgrind formats cannot hold a difference; the others can",
            ));
        }
        let draws_flames = matches!(self, Self::Svg | Self::Html);
        if draws_flames && has_negatives() {
            warnings.push(Warning::new(ReportWarning::NegativeStacks));
        }
        if report.by_policy().is_some() && (is_unsigned || self == Self::Dot) {
            warnings.push(Warning::new(ReportWarning::GroupsNotShown));
        }
        let has_place = matches!(self, Self::Text | Self::Json | Self::Html);
        if !report.listings().is_empty() && !has_place {
            warnings.push(Warning::new(ReportWarning::SourceNotShown));
        }
        let advisor = report.options.advisor;
        Ok(warnings
            .iter()
            .map(|warning| warning.advised(advisor))
            .collect())
    }
}
