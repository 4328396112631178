//! A stack on each line, outermost first: `main;parse;tokenize 17`. With a baseline a line has two
//! numbers, the old and the new.

use std::borrow::Cow;
use std::io::{self, Write};

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::amounts::{ESTIMATE, estimated};
use super::stack_namer::StackNamer;
use super::whole::{Rounder, WholeMetric};
use crate::profile::Unit;
use crate::report::{Report, Row};
use crate::text::printable;

/// Writes a line for each stack with its cost as a whole number. A profile of time gives its counts
/// of samples, if it has them and no metric was chosen. Those of a recording differ in weight, so it
/// gives milliseconds in their place.
pub(super) fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    // The tools that read this call the numbers samples.
    let is_time = report.shown_metric().unit == Unit::Seconds;
    let samples = report.profile().metric(Some("samples")).ok();
    let whole = match samples.filter(|_| is_time && report.options.metric.is_none()) {
        Some(_) if report.is_recording() => WholeMetric::milliseconds(report.metric()),
        column => WholeMetric::new(report.profile(), column.unwrap_or(report.metric())),
    };
    let mut folded = Folded::new(report, whole, usize::MAX);
    folded.add_frames_for_estimates();
    folded.lines().try_for_each(|line| writeln!(out, "{line}"))
}

/// The distinct stacks of a report.
pub(super) struct Folded<'a> {
    /// Those of the rows, and then those of the frames that are no function.
    names: Vec<Cow<'a, str>>,
    /// Positions in `names`, outermost first, to the value in the profile and in the baseline.
    pub stacks: IndexMap<Vec<u32>, [i64; 2], RandomState>,
    is_difference: bool,
    /// For each row, what is known of its boxes if their widths are estimates.
    estimates: Vec<Option<BoxEstimate>>,
}

/// The boxes of a function, in a profile that has no stacks of its own.
struct BoxEstimate {
    /// The least and the most that one of them can be in the profile, in words.
    range: String,
    /// Whether there may be several, among which the function's total is shared by its calls.
    is_shared: bool,
}

impl BoxEstimate {
    /// That of each of `rows` whose boxes were not measured, in the metric of `column`.
    fn of_rows(report: &Report, rows: &[Row<'_>], column: usize) -> Vec<Option<Self>> {
        let (estimates, has_several) = (
            report.estimates_in(column).without_baseline(),
            report.has_several_boxes(),
        );
        let unit = &report.metrics()[column].unit;
        let whole = estimates.whole().unwrap_or_default().high;
        let of_row = |row: &Row<'_>| {
            let is_shared = *has_several.get(row.id.index())?;
            let bounds = estimated(estimates.of_box(row.id, is_shared))?;
            let [low, high] =
                [bounds.low, bounds.high].map(|end| unit.format_in_column(end, whole));
            let range = format!("{low} to {high}");
            Some(Self { range, is_shared })
        };
        rows.iter().map(of_row).collect()
    }
}

impl<'a> Folded<'a> {
    /// Adds up the equal stacks of the profile and of its baseline, as whole numbers in the unit of
    /// `whole`, and sorts them. Samples that round to 0 are dropped, and a stack deeper than
    /// `most_depth` loses its middle.
    pub(super) fn new(report: &'a Report, whole: WholeMetric<'_>, most_depth: usize) -> Self {
        let rows = report.functions();
        let mut namer = StackNamer::new(report, &rows);
        let mut stacks = IndexMap::<_, [i64; 2], _>::default();
        for (side, profile) in report.stacks().iter().enumerate() {
            namer.start_profile(profile);
            let mut rounder = Rounder::new(profile, whole);
            for sample in profile.samples() {
                let value = rounder.round(sample);
                if value == 0 {
                    continue;
                }
                let mut stack = namer.stack_of(profile, sample);
                namer.shorten(&mut stack, most_depth);
                let sum = &mut stacks.entry(stack).or_default()[side];
                *sum = sum.saturating_add(value);
            }
        }
        stacks.sort_unstable_keys();
        Self {
            names: namer.into_names(),
            stacks,
            is_difference: report.is_difference(),
            estimates: BoxEstimate::of_rows(report, &rows, whole.column),
        }
    }

    /// Marks the name of each function whose boxes are estimates, and adds their range to it.
    #[cfg_attr(not(feature = "exports"), expect(dead_code))]
    pub(super) fn mark_names_of_estimates(&mut self) {
        for (name, estimate) in self.names.iter_mut().zip(&self.estimates) {
            if let Some(BoxEstimate { range, .. }) = estimate {
                *name = format!("{ESTIMATE}{name} [{range}]").into();
            }
        }
    }

    /// Adds a frame with a range to each stack, at the place from which it is an estimate. The names of
    /// functions stay, since other tools add up by them.
    fn add_frames_for_estimates(&mut self) {
        let mut markers = vec![None; self.estimates.len()];
        for ((marker, estimate), row) in markers.iter_mut().zip(&self.estimates).zip(0..) {
            if let Some(BoxEstimate {
                range,
                is_shared: true,
            }) = estimate
            {
                let name = format!("(estimated share of {}: {range})", self.names[row]);
                *marker = Some(self.names.len() as u32);
                self.names.push(name.into());
            }
        }
        let stacks = std::mem::take(&mut self.stacks)
            .into_iter()
            .map(|(mut stack, values)| {
                let marker_at =
                    |(depth, &name): (usize, &u32)| Some((depth, (*markers.get(name as usize)?)?));
                if let Some((depth, marker)) = stack.iter().enumerate().find_map(marker_at) {
                    stack.insert(depth, marker);
                }
                (stack, values)
            });
        self.stacks = stacks.collect();
    }

    /// A line of the folded format for each stack. In a comparison it has two numbers, the old and the
    /// new.
    pub(super) fn lines(&self) -> impl Iterator<Item = String> {
        let names: Vec<String> = self.names.iter().map(|name| frame(name)).collect();
        self.stacks.iter().map(move |(stack, [new, old])| {
            let frames: Vec<&str> = stack.iter().map(|&name| &*names[name as usize]).collect();
            if self.is_difference {
                format!("{} {old} {new}", frames.join(";"))
            } else {
                format!("{} {new}", frames.join(";"))
            }
        })
    }
}

/// Makes `name` safe as a frame of a folded line, which has no escapes. `;` becomes `:`, an empty name
/// becomes `(unnamed)`, and spaces become `_` if the name would read as a comment or as ending in a
/// count.
fn frame(name: &str) -> String {
    let name = printable(name.trim()).replace(';', ":");
    let is_count = |word: &str| word.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'.'));
    match name.rsplit_once(' ') {
        None if name.is_empty() => "(unnamed)".into(),
        Some((_, last)) if is_count(last) || name.starts_with("# ") => name.replace(' ', "_"),
        _ => name,
    }
}
