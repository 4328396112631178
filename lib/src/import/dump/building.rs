//! The steps that the importers of dumps and logs share.

use crate::diagnostic::{BinaryWarning, Cut, DumpWarning, PartOfFile, WhyNoLines};
use crate::format::maps::Mapping;
use crate::format::maps::Mappings;
use crate::format::stacks::RawStacks;
use crate::format::symbolized::AddressNames;
use crate::import::job::Job;
use crate::locate::{RecordedNames, Resolver};
use crate::profile::{Builder, Metric, Profile, StackId, Unit, weigh_gaps};
use crate::symbolize::{Detail, StackStart, StackSymbolizer};
use crate::{Result, Warning};

impl Job<'_> {
    /// An empty profile that is named after the file.
    pub(super) fn builder(self, metrics: Vec<Metric>, default_metric: usize) -> Builder {
        Builder::new(
            self.file.path().display().to_string(),
            metrics,
            default_metric,
        )
    }

    /// A profile of live memory and, if the file tells, of all that was ever allocated.
    pub(super) fn heap_builder(self, has_allocated: bool) -> Builder {
        let mut metrics = vec![
            Metric::new("inuse_space", Unit::Bytes),
            Metric::new("inuse_objects", Unit::Count),
        ];
        if has_allocated {
            metrics.push(Metric::new("alloc_space", Unit::Bytes));
            metrics.push(Metric::new("alloc_objects", Unit::Count));
        }
        self.builder(metrics, 0)
    }

    /// The resolver for the file, which has `mappings`.
    pub(super) fn resolver(self, mappings: Vec<Mapping>) -> Result<Resolver> {
        Resolver::new(mappings, self.locator, self.file.path())
    }

    /// Names all the `stacks` of the file, adds them to `builder`, and returns their IDs. It refuses a binary
    /// or a location of the user's that they contradict. A given binary that no stack uses gets a warning.
    pub(super) fn name_stacks(
        self,
        builder: &mut Builder,
        resolver: Resolver,
        stacks: RawStacks,
        start: StackStart,
    ) -> Result<Vec<StackId>> {
        let mut symbolizer = StackSymbolizer::new(resolver, self.detail);
        let mut named = symbolizer.symbolize(stacks, start, builder);
        symbolizer.remove_stray_frames(&mut named, builder);
        // Another file of the same report may well use such a binary, so the warning names this one.
        for unused in symbolizer.resolver.check_given_binaries()? {
            builder.push_warning(unused);
        }
        symbolizer.finish(builder);
        named.add_to(builder)
    }

    /// Names all the `stacks` of a file that has no list of mappings, and adds them to
    /// `builder`. It refuses a binary or a location of the user's that they contradict.
    pub(super) fn name_unmapped_stacks(
        self,
        builder: &mut Builder,
        stacks: RawStacks,
        start: StackStart,
    ) -> Result<Vec<StackId>> {
        self.name_stacks(builder, self.resolver(Vec::new())?, stacks, start)
    }

    /// Names the `stacks` of a dump of gperftools or jemalloc by its `mappings`, adds them to
    /// `builder`, and warns of a cut or skipped lines among the mappings. Names that the file `carried` stand
    /// unless a given binary replaces them.
    pub(super) fn name_dump_stacks(
        self,
        builder: &mut Builder,
        mappings: Option<Mappings>,
        carried: &AddressNames,
        mut stacks: RawStacks,
        start: StackStart,
    ) -> Result<Vec<StackId>> {
        let Mappings { list, skipped } = mappings.unwrap_or_default();
        builder.push_optional_warning(skipped.warning(PartOfFile::Mappings));
        if ends_among_mappings(&list, &stacks) {
            builder.warn(DumpWarning::CutShort(Cut::InMappings));
        }
        let mut resolver = self.resolver(list)?;
        if !carried.is_empty() {
            stacks = carried.added_to(&stacks)?;
            resolver.recorded_names = RecordedNames::ReplacedByGiven;
        }
        self.name_stacks(builder, resolver, stacks, start)
    }

    /// Finishes a profile that has all its samples. It warns of each gap in its names that matters,
    /// and of a lack of the lines that were asked for.
    pub(super) fn finish(self, builder: Builder) -> Profile {
        let mut profile = builder.finish();
        weigh_gaps(&mut profile);
        let lacks_lines = profile.frames.iter().all(|frame| frame.line.is_none());
        if self.detail == Detail::Lines && lacks_lines && !profile.frames.is_empty() {
            let has_names = profile.functions.iter().any(|it| it.symbol.is_some());
            let why = if has_names && profile.images.is_empty() {
                WhyNoLines::NotInFile
            } else {
                WhyNoLines::NoDwarfAnywhere
            };
            profile
                .warnings
                .push(Warning::new(BinaryWarning::NoLines(why)));
        }
        profile
    }
}

/// Whether `mappings` are the start of a longer list. Linux lists them in order of address up to the stack,
/// so a list was cut if it has no stack and most stacks have a frame above its end.
fn ends_among_mappings(mappings: &[Mapping], stacks: &RawStacks) -> bool {
    let Some(end) = mappings.iter().map(|mapping| mapping.range.end).max() else {
        return false;
    };
    // A dump that was rewritten or built lists only the mappings with code.
    let is_copy_of_maps = mappings
        .iter()
        .any(|it| it.inode != 0 && !it.may_hold_code());
    if !is_copy_of_maps || mappings.iter().any(|mapping| mapping.path == "[stack]") {
        return false;
    }
    let reaches_above = |&index: &usize| stacks.addresses_of(index).any(|address| address >= end);
    (0..stacks.len()).filter(reaches_above).count() * 2 > stacks.len()
}
