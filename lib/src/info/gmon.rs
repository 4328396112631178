//! What a gmon.out holds, and whether the binaries fit it.

use super::findings::{Facts, Findings, HistogramFacts};
use crate::address::Shift;
use crate::diagnostic::{Failure, GmonWarning};
use crate::files::Input;
use crate::format::gmon::Histogram;
use crate::gmon::{Batch, Run};
use crate::locate::Locator;
use crate::text::{counted, grouped, listed};
use crate::{ErrorKind, Hint, Result, Warning};

/// The text lists this many histograms; the JSON has them all.
const MAX_LISTED_HISTOGRAMS: usize = 10;
/// The text lists this many of the binaries nearby that fit.
const MAX_LISTED_BINARIES: usize = 8;

/// Fills `findings` with a gmon.out's summary, histograms and warnings, including why its report
/// would be empty. If binaries were given or it has the process's mappings, it says where the
/// modules were; otherwise, which binaries nearby fit it.
pub(super) fn describe(
    findings: &mut Findings,
    file: &Input,
    locator: &Locator,
    batch: &mut Batch,
) -> Result<()> {
    let mut run = Run::read(file, locator)?;
    let histograms = run.file.gmon.histograms.iter();
    findings.details.extend(
        histograms
            .clone()
            .take(MAX_LISTED_HISTOGRAMS)
            .map(describe_histogram),
    );
    if let Some(more @ 1..) = histograms.len().checked_sub(MAX_LISTED_HISTOGRAMS) {
        findings
            .details
            .push(format!("and {}", counted(more as u64, "more histogram")));
    }
    let histograms = histograms.map(HistogramFacts::of).collect();
    let word = run.file.gmon.word;

    findings.warnings.extend(locator.binaries.warnings());
    let mut candidates = None;
    if locator.binaries.given().is_empty() && !run.has_process_maps()? {
        let nearby = run.nearby_binaries_that_fit(batch);
        describe_candidates(findings, &nearby);
        candidates = Some(nearby);
        run.skip_locating()?;
    } else {
        describe_location(findings, &mut run, batch)?;
    }
    findings.summary = run.summary();
    findings.warnings.extend(run.warnings());
    findings
        .warnings
        .extend(run.reasons_for_empty_report(batch));
    findings.facts = Facts::Gmon {
        dialect: run.file.dialect,
        bits: word.width.bits(),
        endian: word.endian,
        samples: run.samples(),
        arcs: run.file.gmon.arcs.len(),
        basic_blocks: run.file.gmon.blocks().count(),
        histograms,
        modules: run.placements,
        candidates,
    };
    Ok(())
}

/// Adds lines which say that no binary was given and which `paths` nearby would fit, up to eight,
/// and a hint to check with a binary.
fn describe_candidates(findings: &mut Findings, paths: &[String]) {
    if !paths.is_empty() {
        findings.details.push(format!(
            "of the binaries nearby, it fits {}",
            listed(paths, MAX_LISTED_BINARIES)
        ));
    }
    findings
        .details
        .push("with no binary, it is unknown whether it is relocated".to_owned());
    findings.hint = Some(Hint::CheckWithBinary);
}

/// Locates the modules of `run`, and adds a line with each one's shift and its evidence, and
/// another if gprof would print an empty report. A binary that does not fit, or fits ambiguously,
/// gives a warning and no error.
fn describe_location(
    findings: &mut Findings,
    run: &mut Run<'_, '_>,
    batch: &mut Batch,
) -> Result<()> {
    if let Err(error) = run.locate(batch) {
        let facts = match error.kind() {
            ErrorKind::Mismatch => GmonWarning::Mismatch(Failure::from(&error)),
            ErrorKind::Ambiguous => GmonWarning::Ambiguous(Failure::from(&error)),
            _ => return Err(error),
        };
        findings.warnings.push(Warning::new(facts));
        return run.skip_locating();
    }
    let placements = run.placements.iter();
    findings
        .details
        .extend(placements.map(|at| format!("shift {}: {}", at.shift, at.evidence)));
    if run.placements.iter().any(|at| at.shift != Shift::ZERO) {
        findings.details.push("its addresses are not the binary's, so gprof would print an empty report until gmonfix rewrites it".to_owned());
    }
    Ok(())
}

/// A line about the range, the bins and the rate of `histogram`.
fn describe_histogram(histogram: &Histogram<'_>) -> String {
    let rate = match (histogram.rate(), &*histogram.unit()) {
        (None, _) => "no stated rate".to_owned(),
        (Some(rate), "seconds") => format!("{rate} Hz"),
        (Some(rate), unit) => format!("counting {unit} at a rate of {rate}"),
    };
    let (bytes, bins) = (
        grouped(histogram.span()),
        counted(histogram.bins() as u64, "bin"),
    );
    format!(
        "histogram {}..{}: {bytes} bytes of code in {bins}, {rate}",
        histogram.low, histogram.high
    )
}
