//! What there is to say about a run: its summary, its notes and the results of the checks.

use super::batch::Batch;
use super::checks::{coverage, empty, limits, threads};
use super::choice::LocatedBinary;
use super::hooks::Hooks;
use super::producer::{ArcKind, HistogramRange};
use super::records::GmonFile;
use super::run::Run;
use super::span::Span;
use crate::Warning;
use crate::address::StaticAddress;
use crate::text::counted;

impl Run<'_, '_> {
    /// Says how many calls are left out with the `inlined` arcs, if there are any.
    pub(crate) fn note_on_inlined_arcs(&self, inlined: &[usize]) -> Option<String> {
        let counts = inlined
            .iter()
            .map(|&index| self.file.gmon.arcs[index].count);
        let calls = counted(counts.reduce(u64::saturating_add)?, "call");
        Some(format!(
            "{calls} are of functions that were inlined, and are left out"
        ))
    }

    /// Sentences that each start with the file's path: how the addresses were located, what to know
    /// of the producer, and why a recording has no calls. Several files give notes that are the same
    /// for all, unless their shifts are unchecked.
    pub(crate) fn notes(&self, batch: &Batch) -> Vec<String> {
        if self.stacks.is_some() {
            return Vec::new();
        }
        // A recording may have hundreds of processes, and a report shows equal notes once.
        if self.is_recorded() && batch.has_several {
            return vec!["each process's modules are located by its maps file".to_owned()];
        }
        if batch.has_several
            && self.maps.is_none()
            && !self.binaries.is_empty()
            && self.placements.iter().all(|it| it.verified)
        {
            let binaries = self.placements.iter().filter_map(|it| it.path.as_ref());
            let notes = binaries
                .map(|path| format!("{path} is located in each file that covers it, and fits"));
            return notes.chain(self.producer.note.map(str::to_owned)).collect();
        }
        let mut notes = Vec::new();
        if let Some(maps) = &self.maps {
            let modules = counted(self.placements.len() as u64, "module");
            notes.push(format!("{modules} located by {}", maps.display()));
        } else {
            for placement in &self.placements {
                notes.push(format!("shift {}: {}", placement.shift, placement.evidence));
            }
        }
        notes.extend(self.producer.note.map(str::to_owned));
        if self.is_recorded() && self.file.gmon.arcs.is_empty() {
            notes.push(
                "no function that was compiled with -pg ran, so there are no call counts"
                    .to_owned(),
            );
        }
        let path = self.file.path.display();
        notes.iter().map(|note| format!("{path}: {note}")).collect()
    }

    /// What the file is and holds, in a line: its dialect, producer and word size, and how many
    /// samples, arcs and basic blocks it has.
    pub(crate) fn summary(&self) -> String {
        let GmonFile { gmon, dialect, .. } = &self.file;
        let mut summary = dialect.to_string();
        if let Some(name) = self.producer.name
            && self.producer.dialect == *dialect
        {
            summary += &format!(" ({name})");
        }
        summary += &format!(
            ", {}, {}, {}",
            gmon.word,
            counted(self.samples(), "sample"),
            counted(gmon.arcs.len() as u64, "arc")
        );
        if let blocks @ 1.. = gmon.blocks().count() {
            summary += &format!(", {}", counted(blocks as u64, "basic block"));
        }
        summary
    }

    /// The warnings about the file: doubts about its location and its binaries, arcs into unknown
    /// code, full tables and counters, unsampled time, code outside the histogram, wide bins and
    /// threads.
    pub(crate) fn warnings(&self) -> Vec<Warning> {
        let (gmon, producer) = (&self.file.gmon, self.producer);
        let mut warnings = self.doubts.clone();
        warnings.extend(coverage::foreign_arcs_warning(self.count_foreign_arcs()));
        warnings.extend(limits::full_arc_table_warning(gmon, producer));
        warnings.extend(limits::full_call_count_warning(gmon, producer));
        warnings.extend(limits::full_bins_warning(gmon, &self.hits, producer));
        warnings.extend(self.warning_of_time_not_sampled());
        for located in &self.binaries {
            warnings.extend(self.warnings_about_binary(located).into_iter().flatten());
        }
        let mut warnings = self.prefixed_with_path(warnings);
        warnings.extend(self.doubts_of_mapped_binaries());
        warnings
    }

    /// The warnings about the binaries that a maps file led to. They name the binary and not the
    /// profile, so that those of many processes are one warning.
    fn doubts_of_mapped_binaries(&self) -> Vec<Warning> {
        if self.maps.is_none() {
            return Vec::new();
        }
        self.space.warnings()
    }

    /// Warns if the recorder counted a notable part of the time without an address.
    fn warning_of_time_not_sampled(&self) -> Option<Warning> {
        // A recording with stacks has said why as it ended, and its report has a row for that time.
        if self.not_sampled.is_empty() || self.stacks.is_some() {
            return None;
        }
        let bins = self
            .sampled_bins()
            .filter(|(address, _)| self.not_sampled.contains(address));
        let missed = bins.map(|(_, count)| u64::from(count)).sum();
        coverage::not_sampled_warning(missed, self.samples())
    }

    /// Counts the arcs that end outside both the histograms and the code of every binary. It is 0 if
    /// there is no histogram or no located binary, or if the arcs count samples.
    fn count_foreign_arcs(&self) -> usize {
        let gmon = &self.file.gmon;
        let Some(span) = Span::covering(&gmon.histograms) else {
            return 0;
        };
        if self.binaries.is_empty() || self.producer.arcs == ArcKind::Sampled {
            return 0;
        }
        let is_in_binary = |address| {
            self.binaries.iter().any(|located| {
                let address = located.placement.shift.to_static(address, gmon.word.width);
                located.binary.image.code_at(address).is_some()
            })
        };
        let callees = gmon.arcs.iter().map(|arc| arc.to);
        callees
            .filter(|&callee| !span.contains(callee, gmon.word.width) && !is_in_binary(callee))
            .count()
    }

    /// Warns of what the recording lost of one binary: code outside the histogram, functions that
    /// share bins, and the work of its threads.
    fn warnings_about_binary(&self, located: &LocatedBinary) -> [Option<Warning>; 3] {
        let (gmon, producer) = (&self.file.gmon, self.producer);
        let (binary, shift) = (&*located.binary, located.placement.shift);
        let callees = gmon.arcs.iter().map(|arc| {
            let address = shift.to_static(arc.to, gmon.word.width);
            StaticAddress(binary.image.code_pointer(address.0))
        });
        let hooks = Hooks::new(binary, callees);
        let covered = located
            .span
            .filter(|_| producer.range == HistogramRange::StartupSymbols)
            .map(|span| span.to_static(shift, gmon.word.width));
        [
            covered
                .and_then(|covered| coverage::outside_histogram_warning(binary, &hooks, &covered)),
            limits::wide_bins_warning(gmon, &self.hits, producer, &binary.image, shift),
            threads::threads_warning(binary, &hooks, producer, !gmon.arcs.is_empty()),
        ]
    }

    /// Warns of whatever would leave a report without times, calls or names: no samples, an assumed
    /// rate, no arcs or a stripped binary. Our recorder's files may lack arcs, and one of several
    /// may lack samples.
    pub(crate) fn reasons_for_empty_report(&self, batch: &Batch) -> Vec<Warning> {
        let gmon = &self.file.gmon;
        let binary = self.binaries.first().map(|located| &*located.binary);
        let mut reasons = Vec::new();
        // The recorder is also for programs without `-pg`, and follows each short-lived child.
        let is_recorded = self.is_recorded();
        if self.samples() > 0 {
            reasons.extend(empty::assumed_rate_warning(gmon));
        } else if !(is_recorded && batch.has_several) {
            reasons.push(empty::no_samples_warning(gmon, self.producer, binary));
        }
        if gmon.arcs.is_empty() && !is_recorded {
            reasons.push(empty::no_calls_warning(self.producer, binary));
        }
        for located in &self.binaries {
            let image = &located.binary.image;
            let addresses = gmon
                .arcs
                .iter()
                .map(|arc| arc.to)
                .chain(self.sampled_addresses());
            let to_static = |address| located.placement.shift.to_static(address, gmon.word.width);
            reasons.extend(empty::stripped_warning(image, addresses.map(to_static)));
        }
        self.prefixed_with_path(reasons)
    }

    /// Puts the profile's path before each of `warnings`.
    fn prefixed_with_path(&self, warnings: Vec<Warning>) -> Vec<Warning> {
        let path = self.file.path.display();
        warnings
            .into_iter()
            .map(|warning| warning.about(&path))
            .collect()
    }
}
