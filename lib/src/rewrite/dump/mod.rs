//! Rewrites a heap dump, a CPU profile or a dmalloc log in its own format.

mod frames;
mod layout;
mod names;

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use frames::{ModuleFrame, ModuleStacks};
use layout::Layout;

use super::{Contents, Rewritten, Source};
use crate::address::{AddressKind, CodeAddress, RuntimeAddress, Shift, Width};
use crate::diagnostic::{Cut, DumpWarning, Facts, PartOfFile, RewriteWarning};
use crate::files::{Input, text};
use crate::format::Format;
use crate::format::cpu::CpuProfile;
use crate::format::dmalloc::Log;
use crate::format::heap::Dump;
use crate::format::maps::Mappings;
use crate::format::stacks::RawStacks;
use crate::locate::{
    AddressSpace, Location, Locator, Method, Place, Placement, ResolvedStacks, Resolver,
    resolver_of_returns,
};
use crate::symbolize::libraries::is_standard_module;
use crate::symbolize::{Detail, StackStart, StackSymbolizer};
use crate::text::{counted, file_name};
use crate::{Error, ErrorKind, Hint, Result, Warning};

/// Rewrites a heap dump of gperftools or jemalloc, whichever `format` is, with its addresses and
/// mappings moved to a layout that is the same in every run.
pub(crate) fn heap<'a>(
    dump: &'a Input,
    format: Format,
    locator: &Locator,
) -> Result<Rewritten<'a>> {
    rewrite(dump, format, locator, |job| job.move_heap_dump())
}

/// Rewrites a CPU profile of gperftools, with its addresses and mappings moved to a layout that is
/// the same in every run.
pub(crate) fn gperftools_cpu<'a>(dump: &'a Input, locator: &Locator) -> Result<Rewritten<'a>> {
    rewrite(dump, Format::GperftoolsCpu, locator, |job| {
        job.move_cpu_profile()
    })
}

/// Rewrites a dmalloc log, with its return addresses moved to a layout that is the same in every
/// run, or by a shift that the user gave.
pub(crate) fn dmalloc<'a>(dump: &'a Input, locator: &Locator) -> Result<Rewritten<'a>> {
    rewrite(dump, Format::Dmalloc, locator, |job| job.move_dmalloc_log())
}

/// Copies `dump`, which is of `format`, after a list of the names of its addresses. Any format but
/// those of gperftools and jemalloc is an error.
pub(crate) fn with_names<'a>(
    dump: &'a Input,
    format: Format,
    locator: &Locator,
) -> Result<Rewritten<'a>> {
    let write: fn(&mut DumpRewrite<'_>) -> _ = match format {
        // gperftools' pprof refuses the mark that jeprof writes before a heap dump.
        Format::GperftoolsHeap => |job| job.heap_with_names(None),
        Format::Jemalloc => |job| job.heap_with_names(Some("--- heap")),
        Format::GperftoolsCpu => |job| job.cpu_with_names(),
        _ => {
            let cause = format!(
                "this is {format}, and only the dumps of gperftools and jemalloc can carry their names"
            );
            let error = Error::new(ErrorKind::Unsupported, cause).with_hint(Hint::MakeReport);
            return Err(error.in_file(dump.path()));
        }
    };
    rewrite(dump, format, locator, write)
}

/// Rewrites `dump` with `write`, and returns the new file with its summary and warnings. `write`
/// makes the new file's bytes, and leaves in the job what there is to say about them.
fn rewrite<'a>(
    dump: &'a Input,
    format: Format,
    locator: &Locator,
    write: fn(&mut DumpRewrite<'_>) -> Result<Vec<u8>>,
) -> Result<Rewritten<'a>> {
    let mut job = DumpRewrite {
        dump,
        locator,
        source: Source {
            path: dump.path().display().to_string(),
            summary: format.to_string(),
            modules: Vec::new(),
        },
        warnings: Vec::new(),
    };
    let bytes = write(&mut job);
    Ok(Rewritten {
        format,
        calls_of_pe_statics: 0,
        names_for_gprof: None,
        contents: Contents::Bytes(bytes.map_err(|error| error.in_file(dump.path()))?),
        sources: vec![job.source],
        warnings: job.warnings,
        inputs: Vec::new(),
    })
}

struct DumpRewrite<'a> {
    dump: &'a Input,
    locator: &'a Locator,
    source: Source,
    warnings: Vec<Warning>,
}

impl DumpRewrite<'_> {
    /// Returns the heap dump, written again with its addresses and mappings moved to the new layout.
    fn move_heap_dump(&mut self) -> Result<Vec<u8>> {
        let mut dump = Dump::parse_with_warnings(self.dump, &mut self.warnings)?;
        let start = StackStart::of_dump(&dump);
        self.move_stacks(&mut dump.stacks, start, &mut dump.mappings)?;
        written(|out| dump.write(out))
    }

    /// Returns the CPU profile, written again with its addresses and mappings moved to the new layout.
    fn move_cpu_profile(&mut self) -> Result<Vec<u8>> {
        let mut profile = CpuProfile::parse(self.dump)?;
        self.move_stacks(
            &mut profile.stacks,
            StackStart::Anywhere,
            &mut profile.mappings,
        )?;
        written(|out| profile.write(out))
    }

    /// Lays the modules out anew, moves each frame of `stacks` with the module that a report would
    /// give it, and replaces `mappings` to match. It records the placements, and warns of frames
    /// that their binaries contradict.
    fn move_stacks(
        &mut self,
        stacks: &mut RawStacks,
        start: StackStart,
        mappings: &mut Option<Mappings>,
    ) -> Result<()> {
        let mut symbolizer = self.symbolizer(stacks, mappings.take(), Detail::Functions)?;
        let resolved = symbolizer.locate(stacks.clone(), start);
        let resolver = &symbolizer.resolver;
        let located = ModuleStacks::new(stacks, &resolved, resolver);
        let frames = Vec::from_iter(located.frames.iter().copied());
        let layout = self.checked_layout(resolver, &located.space, &frames)?;
        self.warn_of_contradicted(&resolved, &resolver.space);
        *stacks = located.moved(|frame| layout.new_address(frame))?;
        *mappings = Some(layout.mappings().into());
        Ok(())
    }

    /// Returns the heap dump as it is, after a list of its addresses' names and any `mark` of its
    /// kind.
    fn heap_with_names(&mut self, mark: Option<&str>) -> Result<Vec<u8>> {
        let dump = Dump::parse_with_warnings(self.dump, &mut self.warnings)?;
        let start = StackStart::of_dump(&dump);
        self.named_copy(dump.stacks, start, dump.mappings, mark)
    }

    /// Returns the CPU profile with a list of its addresses' names before it, as `pprof --raw` writes one.
    fn cpu_with_names(&mut self) -> Result<Vec<u8>> {
        let CpuProfile {
            stacks, mappings, ..
        } = CpuProfile::parse(self.dump)?;
        self.named_copy(stacks, StackStart::Anywhere, mappings, Some("--- profile"))
    }

    /// The dump as it is, after the names of the frames of its `stacks` and the `mark` of its kind.
    /// It warns of frames that get no name and records where unloaded libraries were. It is an
    /// error if no frame gets one.
    fn named_copy(
        &mut self,
        stacks: RawStacks,
        start: StackStart,
        mappings: Option<Mappings>,
        mark: Option<&str>,
    ) -> Result<Vec<u8>> {
        let mut symbolizer = self.symbolizer(&stacks, mappings, Detail::Lines)?;
        let (names, nameless) = names::look_up_names(&stacks, start, &mut symbolizer);
        let resolver = &symbolizer.resolver;
        self.warnings.extend(resolver.check_given_binaries()?);
        if names.is_empty() {
            let cause = "none of its addresses could be named";
            return Err(Error::new(ErrorKind::NotFound, cause).with_hint(Hint::FindBinary));
        }
        self.warnings.extend(resolver.warnings());
        self.source.modules.extend(resolver.unloaded_placements());
        for warning in nameless {
            self.warnings.push(warning.about(&self.source.path));
        }
        let binary = resolver
            .space
            .modules()
            .first()
            .map_or("", |module| module.path());
        written(|out| {
            names.write_header(binary, mark, out)?;
            out.extend_from_slice(&text::decode_if_marked(self.dump.bytes()));
            Ok(())
        })
    }

    /// Returns the dmalloc log with its return addresses moved to the new layout or, given a shift
    /// and no binary, by that shift alone.
    fn move_dmalloc_log(&mut self) -> Result<Vec<u8>> {
        let (log, path) = (Log::decode(self.dump.bytes()), self.dump.path());
        let returns = log.return_addresses();
        self.source.summary += &format!(", {}", counted(returns.len() as u64, "call site"));
        let (resolver, mask) = resolver_of_returns(&returns, log.is_ebcdic, self.locator, path)?;
        let masked = |address: RuntimeAddress| RuntimeAddress(address.0 & mask);
        if let ([], Some(&Location::Shift(shift))) = (
            self.locator.binaries.given(),
            self.locator.location(path, None)?,
        ) {
            self.note_given_shift(shift);
            return Ok(log.moved(|address| shift.to_static(masked(address), Width::Bits64).0));
        }
        let frame_at = |address| {
            let (address, kind) = (masked(address), AddressKind::Return);
            let code = CodeAddress { address, kind };
            let module = resolver.space.module_at(code.instruction());
            ModuleFrame { module, code }
        };
        let frames = Vec::from_iter(returns.iter().copied().map(frame_at));
        let layout = self.checked_layout(&resolver, &resolver.space, &frames)?;
        Ok(log.moved(|address| layout.new_address(frame_at(address))))
    }

    /// Records for the summary that the user's `shift` was applied, unverified, to every return address.
    fn note_given_shift(&mut self, shift: Shift) {
        self.source.modules.push(Placement {
            path: None,
            shift,
            method: Method::Shift,
            verified: false,
            evidence: "as given, for every return address".to_owned(),
        });
    }

    /// Makes the symbolizer for the dump's process, and adds the number of `stacks` to the summary.
    /// It warns if the mappings are missing or damaged.
    fn symbolizer(
        &mut self,
        stacks: &RawStacks,
        mappings: Option<Mappings>,
        detail: Detail,
    ) -> Result<StackSymbolizer> {
        self.source.summary += &format!(", {}", counted(stacks.len() as u64, "stack"));
        match &mappings {
            None => self.warn(DumpWarning::CutShort(Cut::BeforeMappings)),
            Some(Mappings { skipped, .. }) => {
                let skipped = skipped.warning(PartOfFile::Mappings);
                self.warnings
                    .extend(skipped.map(|it| it.about(&self.source.path)));
            }
        }
        let mappings = mappings.unwrap_or_default().list;
        let resolver = Resolver::new(mappings, self.locator, self.dump.path())?;
        Ok(StackSymbolizer::new(resolver, detail))
    }

    /// Decides where each module of `space` goes, records the placements, and warns of what cannot
    /// be moved well. It refuses a dump with no mappings, or a given binary that is not in it,
    /// unless there are no `frames`: that is only a warning.
    fn checked_layout<'s>(
        &mut self,
        resolver: &Resolver,
        space: &'s AddressSpace,
        frames: &[ModuleFrame],
    ) -> Result<Layout<'s>> {
        let unused = resolver.check_given_binaries()?;
        let layout = Layout::new(space);
        if frames.is_empty() {
            self.warn(RewriteWarning::NoAddresses);
            return Ok(layout);
        }
        if let Some(unused) = unused.first() {
            return Err(
                Error::new(ErrorKind::Mismatch, unused.to_string()).with_hint(unused.hint())
            );
        }
        if space.modules().is_empty() {
            return Err(Error::usage("it has no mappings").with_hint(Hint::GiveBinaryAndLocation));
        }
        self.warnings.extend(resolver.warnings());

        self.source.modules.extend(resolver.unloaded_placements());
        self.note_placements(space, &layout, frames);
        self.warn_of_displaced(&layout, frames);
        Ok(layout)
    }

    /// Records where each given binary was, or warns if it cannot get its static addresses. It also
    /// warns of each module that `frames` are in and whose binary is missing, unless that is the
    /// kernel's.
    fn note_placements(
        &mut self,
        space: &AddressSpace,
        layout: &Layout<'_>,
        frames: &[ModuleFrame],
    ) {
        let used = BTreeSet::from_iter(frames.iter().filter_map(|frame| frame.module));
        for module in 0..space.modules().len() {
            let is_used = used.contains(&module);
            let path = space.modules()[module].path();
            match space.placed_binary(module) {
                Ok(_) if !space.is_given(module) || space.modules()[module].is_copy() => {}
                Ok(_) if layout.is_static(module) => {
                    let noted = &mut self.source.modules;
                    let is_new = |new: &Placement| {
                        !noted
                            .iter()
                            .any(|it| it.path == new.path && it.shift == new.shift)
                    };
                    noted.extend(space.placement(module).filter(is_new));
                }
                Ok(_) => self.warn(RewriteWarning::NotStatic {
                    module: path.to_owned(),
                }),
                Err(missing) if is_used && !space.modules()[module].is_kernels() => {
                    self.warn(RewriteWarning::KeepsPath {
                        module: path.to_owned(),
                        missing: missing.clone(),
                    });
                }
                Err(_) => {}
            }
        }
    }

    /// Warns, with their number, of the addresses outside every module that are lost because a
    /// module moves over them.
    fn warn_of_displaced(&mut self, layout: &Layout<'_>, frames: &[ModuleFrame]) {
        let displaced = frames.iter().filter(|&&frame| layout.is_displaced(frame));
        let displaced = BTreeSet::from_iter(displaced.map(|frame| frame.code.address)).len();
        if displaced > 0 {
            self.warn(RewriteWarning::Displaced { frames: displaced });
        }
    }

    /// Warns of the frames that move with a module whose binary contradicts them. Stray frames in a
    /// standard library are normal.
    fn warn_of_contradicted(&mut self, resolved: &ResolvedStacks, space: &AddressSpace) {
        let mut counts = BTreeMap::<&str, usize>::new();
        for frame in &resolved.frames {
            if let (Some(module), Place::Contradicted(_)) = (frame.module, &frame.place) {
                *counts.entry(space.modules()[module].path()).or_default() += 1;
            }
        }
        counts.retain(|path, _| !is_standard_module(file_name(path)));
        for (path, frames) in counts {
            let module = path.to_owned();
            self.warn(RewriteWarning::Contradicted { module, frames });
        }
    }

    fn warn(&mut self, facts: impl Into<Facts>) {
        self.warnings
            .push(Warning::new(facts).about(&self.source.path));
    }
}

/// Returns the bytes that `write` puts in an empty buffer.
fn written(write: impl FnOnce(&mut Vec<u8>) -> io::Result<()>) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    write(&mut bytes).map_err(|error| Error::io("rewrite it", error))?;
    Ok(bytes)
}
