//! What a gmon.out holds, and whether the binaries fit it.

use serde::Serialize;

use super::description::{Description, Facts};
use crate::address::{RuntimeAddress, Shift};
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

#[derive(Debug, Serialize)]
pub(super) struct HistogramFacts {
    low: RuntimeAddress,
    high: RuntimeAddress,
    bins: usize,
    rate: Option<u32>,
}

impl Description {
    pub(super) fn gmon(
        &mut self,
        file: &Input,
        locator: &Locator,
        batch: &mut Batch,
    ) -> Result<()> {
        let mut run = Run::read(file, locator)?;
        let histograms = run.file.gmon.histograms.iter();
        self.details.extend(
            histograms
                .clone()
                .take(MAX_LISTED_HISTOGRAMS)
                .map(describe_histogram),
        );
        if let Some(more @ 1..) = histograms.len().checked_sub(MAX_LISTED_HISTOGRAMS) {
            self.details
                .push(format!("and {}", counted(more as u64, "more histogram")));
        }
        let histograms = histograms.map(HistogramFacts::of).collect();
        let word = run.file.gmon.word;

        self.warnings.extend(locator.binaries.warnings());
        let mut candidates = None;
        if locator.binaries.given().is_empty() && !run.has_process_maps()? {
            let nearby = run.nearby_binaries_that_fit(batch);
            self.describe_candidates(&nearby);
            candidates = Some(nearby);
            run.skip_locating()?;
        } else {
            self.locate(&mut run, batch)?;
        }
        self.summary = run.summary();
        self.warnings.extend(run.warnings());
        self.warnings.extend(run.warning_of_inlined_arcs());
        self.warnings.extend(run.reasons_for_empty_report(batch));
        self.facts = Facts::Gmon {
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

    fn describe_candidates(&mut self, paths: &[String]) {
        if !paths.is_empty() {
            self.details.push(format!(
                "of the binaries nearby, it fits {}",
                listed(paths, MAX_LISTED_BINARIES)
            ));
        }
        self.details
            .push("with no binary, it is unknown whether it is relocated".to_owned());
        self.hint = Some(Hint::CheckWithBinary);
    }

    /// Says where the modules of `run` were. That a binary does not fit is an answer here.
    fn locate(&mut self, run: &mut Run<'_, '_>, batch: &mut Batch) -> Result<()> {
        if let Err(error) = run.locate(batch) {
            let facts = match error.kind() {
                ErrorKind::Mismatch => GmonWarning::Mismatch(Failure::from(&error)),
                ErrorKind::Ambiguous => GmonWarning::Ambiguous(Failure::from(&error)),
                _ => return Err(error),
            };
            self.warnings.push(Warning::new(facts));
            return run.skip_locating();
        }
        let placements = run.placements.iter();
        self.details
            .extend(placements.map(|at| format!("shift {}: {}", at.shift, at.evidence)));
        if run.placements.iter().any(|at| at.shift != Shift::ZERO) {
            self.details.push("its addresses are not the binary's, so gprof would print an empty report until gmonfix rewrites it".to_owned());
        }
        Ok(())
    }
}

impl HistogramFacts {
    fn of(histogram: &Histogram<'_>) -> Self {
        Self {
            low: histogram.low,
            high: histogram.high,
            bins: histogram.bins(),
            rate: histogram.rate(),
        }
    }
}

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
