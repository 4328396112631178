//! Rewrites a heap dump, a CPU profile or a dmalloc log in its own format.

mod layout;
mod names;

use std::io;

use layout::Layout;
use names::NameFinder;

use super::{Contents, Rewritten, Source};
use crate::address::{RuntimeAddress, Shift, Width};
use crate::diagnostic::{Cut, DumpWarning, Facts, PartOfFile, RewriteWarning};
use crate::files::{Input, text};
use crate::format::Format;
use crate::format::cpu::CpuProfile;
use crate::format::dmalloc::Log;
use crate::format::heap::{self, Mappings, gperftools, jemalloc};
use crate::format::stacks::Stacks;
use crate::locate::{AddressSpace, CallStack, Location, Locator, Method, Placement};
use crate::text::counted;
use crate::{Error, ErrorKind, Hint, Result, Warning};

pub(crate) fn gperftools_heap<'a>(dump: &'a Input, locator: &Locator) -> Result<Rewritten<'a>> {
    rewrite(dump, Format::GperftoolsHeap, locator, |job| {
        job.move_heap_dump(gperftools::parse)
    })
}

pub(crate) fn jemalloc<'a>(dump: &'a Input, locator: &Locator) -> Result<Rewritten<'a>> {
    rewrite(dump, Format::Jemalloc, locator, |job| {
        job.move_heap_dump(jemalloc::parse)
    })
}

pub(crate) fn gperftools_cpu<'a>(dump: &'a Input, locator: &Locator) -> Result<Rewritten<'a>> {
    rewrite(dump, Format::GperftoolsCpu, locator, |job| {
        job.move_cpu_profile()
    })
}

pub(crate) fn dmalloc<'a>(dump: &'a Input, locator: &Locator) -> Result<Rewritten<'a>> {
    rewrite(dump, Format::Dmalloc, locator, |job| job.move_dmalloc_log())
}

/// Copies `dump`, which is of `format`, after a list of the names of its addresses.
pub(crate) fn with_names<'a>(
    dump: &'a Input,
    format: Format,
    locator: &Locator,
) -> Result<Rewritten<'a>> {
    let write: fn(&mut DumpRewrite<'_>) -> _ = match format {
        // gperftools' pprof refuses the mark that jeprof writes before a heap dump.
        Format::GperftoolsHeap => |job| job.heap_with_names(gperftools::parse, None),
        Format::Jemalloc => |job| job.heap_with_names(jemalloc::parse, Some("--- heap")),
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

/// `write` makes the new file's bytes, and leaves in the job what there is to say about them.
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
        calls_of_pe_statics: 0,
        format,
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

impl<'a> DumpRewrite<'a> {
    fn move_heap_dump(&mut self, parse: fn(&str) -> Result<heap::Dump>) -> Result<Vec<u8>> {
        let dump = text::parse(self.dump, &mut self.warnings, parse)?;
        let text = text::decode(self.dump.bytes());
        let returns = dump.stacks.addresses.clone();
        let space = self.locate_modules(&dump.stacks, dump.mappings, returns)?;
        let layout = self.checked_layout(&space, dump.stacks.addresses.iter().copied())?;
        written(|out| {
            heap::write_moved(
                &text,
                dump.ends_in_half_a_row,
                |address| layout.new_address(address),
                &layout.mappings(),
                out,
            )
        })
    }

    fn move_cpu_profile(&mut self) -> Result<Vec<u8>> {
        let mut profile = CpuProfile::parse(self.dump.bytes())?;
        let (mappings, returns) = (profile.mappings.take(), profile.return_addresses());
        let space = self.locate_modules(&profile.stacks, mappings, returns)?;
        let layout = self.checked_layout(&space, profile.stacks.addresses.iter().copied())?;
        written(|out| {
            profile.write_moved(
                |address| layout.new_address(address),
                &layout.mappings(),
                out,
            )
        })
    }

    fn heap_with_names(
        &mut self,
        parse: fn(&str) -> Result<heap::Dump>,
        mark: Option<&str>,
    ) -> Result<Vec<u8>> {
        let dump = text::parse(self.dump, &mut self.warnings, parse)?;
        let space =
            self.locate_modules(&dump.stacks, dump.mappings, dump.stacks.addresses.clone())?;
        let mut finder = NameFinder::new(&space)?;
        let stacks = dump.stacks.iter();
        finder.add_stacks(
            stacks.map(|stack| CallStack::of_allocation(addresses_of(stack, &dump.stacks))),
        );
        self.named_copy(&space, &finder, mark)
    }

    fn cpu_with_names(&mut self) -> Result<Vec<u8>> {
        let mut profile = CpuProfile::parse(self.dump.bytes())?;
        let (mappings, returns) = (profile.mappings.take(), profile.return_addresses());
        let space = self.locate_modules(&profile.stacks, mappings, returns)?;
        let mut finder = NameFinder::new(&space)?;
        finder.add_stacks(profile.stacks.iter().filter_map(|stack| {
            let mut addresses = addresses_of(stack, &profile.stacks);
            Some(CallStack::of_sample(addresses.next()?, addresses))
        }));
        self.named_copy(&space, &finder, Some("--- profile"))
    }

    /// The dump as it is, after the names that `finder` has and the `mark` of its kind.
    fn named_copy(
        &mut self,
        space: &AddressSpace<'_>,
        finder: &NameFinder<'_>,
        mark: Option<&str>,
    ) -> Result<Vec<u8>> {
        if finder.names.is_empty() {
            let cause = "none of its addresses could be named";
            return Err(Error::new(ErrorKind::NotFound, cause).with_hint(Hint::FindBinary));
        }
        let unloaded = finder.unloaded_modules();
        self.warnings
            .extend(space.warnings_with_unloaded(&unloaded));
        self.source.modules.extend(unloaded);
        for warning in finder.warnings() {
            self.warnings.push(warning.about(&self.source.path));
        }
        let binary = space.modules().first().map_or("", |module| module.path());
        written(|out| {
            finder.names.write_header(binary, mark, out)?;
            out.extend_from_slice(&text::decode_if_marked(self.dump.bytes()));
            Ok(())
        })
    }

    fn move_dmalloc_log(&mut self) -> Result<Vec<u8>> {
        let (log, path) = (Log::decode(self.dump.bytes()), self.dump.path());
        let returns = log.return_addresses();
        self.source.summary += &format!(", {}", counted(returns.len() as u64, "call site"));
        let (space, mask) = AddressSpace::of_log(&returns, log.is_ebcdic, self.locator, path)?;
        let masked = |address: RuntimeAddress| RuntimeAddress(address.0 & mask);
        if let ([], Some(&Location::Shift(shift))) = (
            self.locator.binaries.given(),
            self.locator.location(path, None)?,
        ) {
            self.note_given_shift(shift);
            return Ok(log.moved(|address| shift.to_static(masked(address), Width::Bits64).0));
        }
        let layout = self.checked_layout(&space, returns.iter().copied().map(masked))?;
        Ok(log.moved(|address| layout.new_address(masked(address))))
    }

    fn note_given_shift(&mut self, shift: Shift) {
        self.source.modules.push(Placement {
            path: None,
            shift,
            method: Method::Shift,
            verified: false,
            evidence: "as given, for every return address".to_owned(),
        });
    }

    /// Finds the modules of the dump's process, and warns if its mappings are missing or damaged.
    fn locate_modules(
        &mut self,
        stacks: &Stacks,
        mappings: Option<Mappings>,
        returns: Vec<RuntimeAddress>,
    ) -> Result<AddressSpace<'a>> {
        self.source.summary += &format!(", {}", counted(stacks.len() as u64, "stack"));
        match &mappings {
            None => self.warn(DumpWarning::CutShort(Cut::BeforeMappings)),
            Some(Mappings { skipped, .. }) => {
                let skipped = skipped.warning(PartOfFile::Mappings);
                self.warnings
                    .extend(skipped.map(|it| it.about(&self.source.path)));
            }
        }
        AddressSpace::of_dump(
            mappings.unwrap_or_default().list,
            returns,
            self.locator,
            self.dump.path(),
        )
    }

    /// Decides where each module goes. Refuses a dump with no mappings, or a binary that is not in it.
    fn checked_layout<'s>(
        &mut self,
        space: &'s AddressSpace<'s>,
        addresses: impl ExactSizeIterator<Item = RuntimeAddress> + Clone,
    ) -> Result<Layout<'s>> {
        let layout = Layout::new(space);
        let warnings = space.warnings();
        if addresses.len() == 0 {
            self.warn(RewriteWarning::NoAddresses);
            return Ok(layout);
        }
        if let Some(unused) = warnings.iter().find(|warning| warning.is_unused_binary()) {
            return Err(
                Error::new(ErrorKind::Mismatch, unused.to_string()).with_hint(unused.hint())
            );
        }
        if space.modules().is_empty() {
            return Err(Error::usage("it has no mappings").with_hint(Hint::GiveBinaryAndLocation));
        }
        self.warnings.extend(warnings);

        self.note_placements(space, &layout, addresses.clone());
        self.warn_of_displaced(&layout, addresses);
        Ok(layout)
    }

    /// Records where each given binary was, and warns of modules that cannot get static addresses.
    fn note_placements(
        &mut self,
        space: &AddressSpace<'_>,
        layout: &Layout<'_>,
        addresses: impl Iterator<Item = RuntimeAddress>,
    ) {
        let is_used = space.modules_holding(addresses);
        for (module, is_used) in is_used.into_iter().enumerate() {
            let path = space.modules()[module].path();
            match space.place(module) {
                Ok(_) if !space.is_given(module) || space.modules()[module].is_copy() => {}
                Ok(_) if layout.is_static(module) => {
                    self.source.modules.extend(space.placement(module))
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

    /// Counts the addresses outside every module that are lost because a module moves over them.
    fn warn_of_displaced(
        &mut self,
        layout: &Layout<'_>,
        addresses: impl Iterator<Item = RuntimeAddress>,
    ) {
        let displaced = addresses
            .filter(|&address| layout.is_displaced(address))
            .count();
        if displaced > 0 {
            self.warn(RewriteWarning::Displaced { frames: displaced });
        }
    }

    fn warn(&mut self, facts: impl Into<Facts>) {
        self.warnings
            .push(Warning::new(facts).about(&self.source.path));
    }
}

/// The addresses of `stack`, which is one of `stacks`.
fn addresses_of(stack: &[u32], stacks: &Stacks) -> impl Iterator<Item = RuntimeAddress> {
    stack.iter().map(|&frame| stacks.addresses[frame as usize])
}

fn written(write: impl FnOnce(&mut Vec<u8>) -> io::Result<()>) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    write(&mut bytes).map_err(|error| Error::io("rewrite it", error))?;
    Ok(bytes)
}
