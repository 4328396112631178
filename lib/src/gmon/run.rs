//! One gmon.out, from its bytes to the address space that it was recorded in.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use super::batch::Batch;
use super::binary::BinaryFacts;
use super::checks::inlined;
use super::choice::LocatedBinary;
use super::process::{self, ProcessMaps, RecordedStacks};
use super::producer::{self, ArcKind, HistogramRange, Producer};
use super::records::GmonFile;
use super::{nearby, refusal, select};
use crate::address::RuntimeAddress;
use crate::diagnostic::Missing;
use crate::diagnostic::{GmonWarning, WhyNotCovered};
use crate::files::Input;
use crate::format::gmon::{Histogram, Hit};
use crate::format::maps::Mapping;
use crate::image::Image;
use crate::locate::{AddressSpace, Location, Locator, Method, Placed, Placement};
use crate::{Error, Hint, Result, Warning};

/// One gmon.out, and what is known of the process that wrote it.
///
/// After [`read`](Self::read), call either [`locate`](Self::locate) or
/// [`skip_locating`](Self::skip_locating): both complete the records.
pub(crate) struct Run<'a, 'l> {
    pub file: GmonFile<'a>,
    locator: &'l Locator,
    pub producer: &'static Producer,
    /// The bins with samples, for each histogram.
    pub hits: Vec<Vec<Hit>>,
    pub space: AddressSpace,
    /// The binaries that evidence located. With a maps file there are none.
    pub(super) binaries: Vec<LocatedBinary>,
    /// The maps file that says where the modules were, if the profile is of a whole process.
    pub maps: Option<PathBuf>,
    /// The stacks that our recorder has left beside it.
    pub stacks: Option<RecordedStacks>,
    /// The position of our call counter among the modules.
    pub recorder: Option<usize>,
    /// The addresses at which the recorder counts the time that it could not sample.
    pub not_sampled: Range<RuntimeAddress>,
    /// The number of the recording that it is a process of, if its maps have one.
    pub recording_number: Option<u64>,
    /// Where each module that holds part of the profile was.
    pub placements: Vec<Placement>,
    /// What is doubtful about the file and its location, without the file's name.
    pub(super) doubts: Vec<Warning>,
}

impl<'a, 'l> Run<'a, 'l> {
    /// Parses `input` and guesses its producer from the records alone, but locates nothing yet. If
    /// the file was salvaged, the warning is kept among the doubts.
    pub(crate) fn read(input: &'a Input, locator: &'l Locator) -> Result<Self> {
        let read = GmonFile::read(input, locator);
        let (file, salvaged) = read.map_err(|error| error.in_file(input.path()))?;
        Ok(Self {
            producer: producer::identify_producer(&file.gmon, file.dialect, None),
            hits: Vec::new(),
            space: AddressSpace::new(Vec::new(), &locator.binaries, file.path),
            binaries: Vec::new(),
            maps: None,
            stacks: None,
            recorder: None,
            not_sampled: Range::default(),
            recording_number: None,
            placements: Vec::new(),
            doubts: Vec::from_iter(salvaged),
            file,
            locator,
        })
    }

    /// Whether a maps file makes this a profile of a whole process, which needs no binary named.
    pub(crate) fn has_process_maps(&self) -> Result<bool> {
        Ok(ProcessMaps::of(&self.file, self.locator, &mut Vec::new())?.is_some())
    }

    /// Finds the modules and where they were, looking for a binary nearby if none is named. It also
    /// completes the records, and tells `batch` which binaries were used and what it needs to detect
    /// forks.
    pub(crate) fn locate(&mut self, batch: &mut Batch) -> Result<()> {
        // Scanning the bins of a large program takes about as long as locating it.
        let (histograms, mut hits) = (self.file.gmon.histograms.clone(), Vec::new());
        let found = rayon::in_place_scope(|scope| {
            scope.spawn(|_| hits = hits_of(&histograms));
            self.find_modules(batch)
        });
        self.hits = hits;
        found
            .and_then(|()| self.normalize_records())
            .map_err(|error| error.in_file(self.file.path))?;
        if self.maps.is_some() {
            self.place_mapped_modules(batch);
        }
        self.compare_for_forks(batch);
        Ok(())
    }

    /// Completes the records of a file whose addresses are to stay as they are: lists the bins with
    /// samples, and undoes the producer's quirks.
    pub(crate) fn skip_locating(&mut self) -> Result<()> {
        self.hits = hits_of(&self.file.gmon.histograms);
        self.normalize_records()
            .map_err(|error| error.in_file(self.file.path))
    }

    /// Takes the user's shift on trust if they gave one and no binary, and says whether they did. The
    /// shift becomes the run's placement, with a warning that nothing checked it.
    pub(crate) fn take_unchecked_shift(&mut self) -> Result<bool> {
        if !self.locator.binaries.given().is_empty() {
            return Ok(false);
        }
        let Some(&Location::Shift(shift)) = self.locator.location(self.file.path, None)? else {
            return Ok(false);
        };
        self.doubts
            .push(Warning::new(GmonWarning::ShiftWithoutBinary));
        self.placements.push(Placement {
            path: None,
            shift,
            method: Method::Shift,
            verified: false,
            evidence: "as given".to_owned(),
        });
        Ok(true)
    }

    /// The paths of the binaries nearby that the profile confirms.
    pub(crate) fn nearby_binaries_that_fit(&self, batch: &mut Batch) -> Vec<String> {
        let fitting = self.confirmed_nearby(batch).into_iter();
        fitting
            .filter_map(|located| located.placement.path)
            .collect()
    }

    /// Locates each binary in the folders near the profile, and returns those that the profile
    /// confirms.
    fn confirmed_nearby(&self, batch: &mut Batch) -> Vec<LocatedBinary> {
        let near = batch.binaries_near(self.file.path, &self.locator.binaries);
        nearby::confirmed_binaries(&self.file, &near, self.locator)
    }

    /// Fills the address space and settles the producer: from a maps file, from the binaries that were
    /// named, or from one nearby. If no binary fits one of several files of Cygwin's profiler, the
    /// module in its file name is used.
    fn find_modules(&mut self, batch: &mut Batch) -> Result<()> {
        if let Some(mut maps) = ProcessMaps::of(&self.file, self.locator, &mut self.doubts)? {
            let (path, is_recorders) = (maps.path.clone(), maps.is_recorders());
            self.stacks = maps.open_stacks(self.file.path)?;
            self.not_sampled = maps.not_sampled();
            self.recording_number = maps.recording_number();
            self.space = maps.into_resolver(&self.file, self.locator)?.space;
            self.maps = Some(path);
            self.recorder = process::find_recorder(&self.space, &self.file);
            self.producer = if is_recorders || self.recorder.is_some() {
                &producer::RECORDER
            } else {
                &producer::FINE_BINS
            };
            return Ok(());
        }
        let given = self.locator.binaries.given();
        let given: Vec<_> = given
            .iter()
            .map(|image| batch.binary_facts(image))
            .collect();
        let found = match &given[..] {
            [] => self.find_nearby(batch),
            given => select::select_binaries(&self.file, given, self.locator),
        };
        match (found, self.named_module_without_binary(&given, batch)) {
            (Ok(binaries), _) => self.use_located_binaries(binaries, batch),
            (Err(_), Some(module)) => self.use_module_of_file_name(&module, batch),
            (Err(error), None) => return Err(error),
        }
        Ok(())
    }

    /// Returns the likeliest binary nearby that the profile confirms, with that noted in its evidence.
    /// It fails if there is none, or several are as likely.
    fn find_nearby(&self, batch: &mut Batch) -> Result<Vec<LocatedBinary>> {
        let mut fitting = self.confirmed_nearby(batch);
        select::keep_likeliest(&mut fitting, self.file.path);
        match &mut fitting[..] {
            [] => {
                let cause = match self.locator.binaries.search.search_dirs[..] {
                    [] => "it names no binary, and none in its folder or the current one fits it",
                    _ => {
                        "it names no binary, and none beside it or in the folders to search fits it"
                    }
                };
                let no_binary = Error::usage(cause).with_hint(Hint::GiveBinary);
                Err(refusal::missing_maps_error(&self.file).unwrap_or(no_binary))
            }
            [only] => {
                let path = only.binary.image.path().display();
                let evidence = &mut only.placement.evidence;
                *evidence = format!("using {path}, which was found nearby; {evidence}");
                Ok(fitting)
            }
            several => Err(select::several_binaries_error(several).with_hint(Hint::GiveBinary)),
        }
    }

    /// The module that this file is named after, if it is one of several files and no binary of
    /// that name was `given`.
    ///
    /// Cygwin's profiler writes a file for each DLL, Windows's own included, and those are still part
    /// of the whole. A file that has arcs is not from that profiler, and gives `None`.
    fn named_module_without_binary(
        &self,
        given: &[Arc<BinaryFacts>],
        batch: &Batch,
    ) -> Option<String> {
        let module = select::module_in_file_name(self.file.path)?;
        let is_given = given
            .iter()
            .any(|binary| binary.image.is_named_for(module, None));
        (batch.has_several && !is_given && self.file.gmon.arcs.is_empty())
            .then(|| module.to_owned())
    }

    /// Treats the profile as that of the module `name`, after which Cygwin's profiler named it. Its
    /// binary is used if it is nearby.
    fn use_module_of_file_name(&mut self, name: &str, batch: &mut Batch) {
        let mut fitting = self.confirmed_nearby(batch);
        fitting.retain(|located| located.binary.image.is_named_for(name, None));
        fitting.truncate(1);
        if fitting.is_empty() {
            self.producer = &producer::CYGWIN_PROFILER;
            let missing = Missing {
                looked: vec![self.file.path.with_file_name(name)],
                ..Missing::default()
            };
            self.space
                .add_module(vec![Mapping::unbounded(name)], Err(missing));
        } else {
            self.use_located_binaries(fitting, batch);
        }
    }

    /// Makes `binaries`, of which there is at least one, the modules of the run: builds their address
    /// space, and keeps their producer, placements and warnings. They are marked as used in `batch`.
    fn use_located_binaries(&mut self, mut binaries: Vec<LocatedBinary>, batch: &mut Batch) {
        self.producer = binaries[0].producer;
        batch
            .reason_unused
            .get_or_insert(match self.producer.range {
                HistogramRange::Samples => WhyNotCovered::NoSample,
                _ => WhyNotCovered::OneModulePerFile,
            });
        let mut placed = Vec::new();
        for located in &mut binaries {
            let image = Arc::clone(&located.binary.image);
            batch.mark_used(&image);
            self.doubts.append(&mut located.warnings);
            self.placements.push(located.placement.clone());
            let shift = located.placement.shift;
            placed.push(Placed { image, shift });
        }
        for binary in &placed {
            for mapping in mappings_of(binary, placed.len() == 1) {
                self.space.add_module(vec![mapping], Ok(binary.clone()));
            }
        }
        self.binaries = binaries;
    }

    /// Finds the binary of each mapped module, other than the recorder, that holds a sample, a
    /// frame of a stack or an end of an arc. It keeps their placements, and marks them as used in `batch`. Any other
    /// binary that the user gave will be reported as having no sample or call.
    fn place_mapped_modules(&mut self, batch: &mut Batch) {
        let arcs = self.file.gmon.arcs.iter();
        let addresses = arcs
            .flat_map(|arc| [arc.from, arc.to])
            .chain(self.sampled_addresses());
        let is_covered = self.space.modules_holding(addresses);
        for module in (0..is_covered.len()).filter(|&it| is_covered[it] || self.stacks.is_some()) {
            if Some(module) != self.recorder
                && let Ok(placed) = self.space.placed_binary(module)
            {
                batch.mark_used(&placed.image);
                self.placements.extend(self.space.placement(module));
            }
        }
        batch
            .reason_unused
            .get_or_insert(WhyNotCovered::NoSampleOrCall);
    }

    /// Undoes the producer's quirks: converts its bins and lists those with samples again, clears
    /// Win64's garbage in call counts or warns of it, and widens a probe's 32-bit addresses for a
    /// 64-bit binary.
    fn normalize_records(&mut self) -> Result<()> {
        let image = self.binaries.first().map(|located| &*located.binary.image);
        if self.file.normalize_bins(self.producer)? {
            self.hits = hits_of(&self.file.gmon.histograms);
        }
        let target = self.locator.target;
        let high_halves = self
            .file
            .clear_garbage_in_counts(self.producer, target, image);
        self.doubts.extend(high_halves);
        if self.producer.has_narrow_addresses
            && let Some(word) = image.and_then(|image| image.word)
            && word.width.bits() > self.file.gmon.word.width.bits()
        {
            self.file.gmon.set_width(word.width);
        }
        Ok(())
    }

    /// Gives this file's counts to the batch, which looks for files of a parent and its forked
    /// children. It does so only for one of several files, with one histogram and one binary that
    /// can fork, whose producer lets a child repeat its parent's counts.
    fn compare_for_forks(&self, batch: &mut Batch) {
        if let ([located], [hits]) = (&self.binaries[..], &self.hits[..])
            && batch.has_several
            && self.producer.child_repeats_parent
            && located.binary.can_fork
        {
            let (image, shift) = (&located.binary.image, located.placement.shift);
            let GmonFile { path, gmon, .. } = &self.file;
            batch.forks.add(path, gmon, hits, image, shift);
        }
    }

    /// Whether our recorder has written it.
    pub(crate) fn is_recorded(&self) -> bool {
        *self.producer == producer::RECORDER
    }

    /// The number of samples in all histograms.
    pub(crate) fn samples(&self) -> u64 {
        self.hits.iter().flatten().map(|hit| u64::from(hit.1)).sum()
    }

    /// The middle and the count of each bin that has samples.
    pub(crate) fn sampled_bins(&self) -> impl Iterator<Item = (RuntimeAddress, u16)> {
        let histograms = self.file.gmon.histograms.iter().zip(&self.hits);
        histograms.flat_map(|(histogram, hits)| {
            hits.iter().map(|&(bin, count)| {
                let offsets = histogram.bin_offsets(bin);
                let middle = offsets.start.midpoint(offsets.end);
                (RuntimeAddress(histogram.low.0.wrapping_add(middle)), count)
            })
        })
    }

    /// The middle of each bin that has samples.
    pub(super) fn sampled_addresses(&self) -> impl Iterator<Item = RuntimeAddress> {
        self.sampled_bins().map(|(address, _)| address)
    }

    /// The binary, if evidence located exactly one.
    pub(crate) fn only_image(&self) -> Option<&Arc<Image>> {
        match &self.binaries[..] {
            [only] => Some(&only.binary.image),
            _ => None,
        }
    }

    /// By how many bytes, at most, the callers of arcs were rounded down.
    pub(crate) fn caller_rounding(&self) -> u64 {
        self.file.caller_rounding(self.producer)
    }

    /// The positions of the arcs that count calls of inlined functions, in ascending order. There
    /// are none unless a hook counted the arcs.
    pub(crate) fn inlined_arcs(&self) -> Vec<usize> {
        let mut binaries = self.binaries.iter();
        let is_possible =
            self.maps.is_some() || binaries.any(|located| located.may_have_inlined_hooks);
        if !is_possible || self.producer.arcs != ArcKind::Hook {
            return Vec::new();
        }
        inlined::inlined_arcs(&self.file.gmon.arcs, &self.space)
    }
}

/// Lists the bins that have samples, for each of `histograms`.
fn hits_of(histograms: &[Histogram<'_>]) -> Vec<Vec<Hit>> {
    histograms
        .iter()
        .map(|histogram| histogram.hits().collect())
        .collect()
}

/// The addresses that a binary gets in a profile with no mappings. One that `is_alone` gets all,
/// since a listing does not show where its code ends. Of several, each gets its executable sections,
/// since firmware and its ROM may interleave.
fn mappings_of(binary: &Placed, is_alone: bool) -> Vec<Mapping> {
    let whole = Mapping::unbounded(&binary.image.path().to_string_lossy());
    if is_alone {
        return vec![whole];
    }
    let sections = binary.image.code.iter().map(|code| {
        let start = binary.to_runtime(code.start);
        Mapping {
            range: start..RuntimeAddress(start.0.saturating_add(code.end.0 - code.start.0)),
            ..whole.clone()
        }
    });
    sections.collect()
}
