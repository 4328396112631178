//! Names the runtime addresses of a whole process.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use super::gaps::NamelessFrames;
use super::image::ImageNames;
use super::unloaded::{UnloadedImageNames, notes_on_unloaded};
use crate::address::{RuntimeAddress, StaticAddress};
use crate::diagnostic::{BinaryWarning, WhyNoLines};
use crate::format::perf_map::PerfMap;
use crate::import::job::Detail;
use crate::locate::{AddressSpace, CallStack, CodeAddress, UnloadedFrames};
use crate::profile::{Builder, Frame, FrameId, Function, Module, Profile};
use crate::text::file_name;
use crate::{Result, Warning};

/// A return address belongs to the instruction before it.
pub(crate) fn call_site(address: RuntimeAddress) -> RuntimeAddress {
    CodeAddress::of_return(address).lookup_address()
}

/// Adds the frames of one process to one profile.
pub(crate) struct ProcessNames<'a> {
    space: &'a AddressSpace<'a>,
    detail: Detail,
    perf_map: Arc<PerfMap>,
    /// By the module's position in `space`.
    names: HashMap<usize, ImageNames>,
    nameless: NamelessFrames,
    /// Where in `frames` those of an address are.
    known: HashMap<RuntimeAddress, Range<usize>>,
    frames: Vec<FrameId>,
    unloaded: UnloadedFrames<'a>,
    unloaded_names: UnloadedImageNames,
}

impl<'a> ProcessNames<'a> {
    pub(crate) fn new(space: &'a AddressSpace<'a>, detail: Detail) -> Self {
        Self {
            space,
            detail,
            perf_map: Arc::default(),
            names: HashMap::default(),
            nameless: NamelessFrames::default(),
            known: HashMap::default(),
            frames: Vec::new(),
            unloaded: UnloadedFrames::new(space, Arc::default()),
            unloaded_names: UnloadedImageNames::new(detail),
        }
    }

    /// As [`new`](Self::new), with the names in the perf maps that the user gave.
    pub(crate) fn with_perf_maps(space: &'a AddressSpace<'a>, detail: Detail) -> Result<Self> {
        Ok(Self::new(space, detail).with_perf_map(space.binaries().perf_map()?))
    }

    /// Names the code outside every binary from a perf map that is already read.
    pub(crate) fn with_perf_map(self, perf_map: Arc<PerfMap>) -> Self {
        let unloaded = UnloadedFrames::new(self.space, Arc::clone(&perf_map));
        Self {
            perf_map,
            unloaded,
            ..self
        }
    }

    /// The frames of an address inside an instruction, innermost first. For a return address, pass
    /// the byte before it.
    pub(crate) fn frames(&mut self, builder: &mut Builder, address: RuntimeAddress) -> &[FrameId] {
        let range = self.known.get(&address).cloned().unwrap_or_else(|| {
            let count = self
                .frames_in(builder, self.space.module_at(address), address)
                .len();
            let range = self.frames.len() - count..self.frames.len();
            self.known.insert(address, range.clone());
            range
        });
        &self.frames[range]
    }

    /// As [`frames`](Self::frames), for a file that says which module each address is in and lists
    /// each once.
    pub(crate) fn frames_in(
        &mut self,
        builder: &mut Builder,
        module: Option<usize>,
        address: RuntimeAddress,
    ) -> &[FrameId] {
        let start = self.frames.len();
        let placed = module.and_then(|index| Some((index, self.space.place(index).ok()?)));
        if let Some((index, placed)) = placed {
            let names = self.names.entry(index).or_insert_with(|| {
                if self.detail == Detail::Lines {
                    let returns = self.space.modules()[index].returns().iter();
                    let calls = returns.map(|&address| call_site(address));
                    placed
                        .image
                        .prepare_source_lines(calls.map(|call| placed.to_static(call)));
                }
                ImageNames::new(builder, Arc::clone(&placed.image), self.detail)
            });
            names.push_frames(builder, placed.to_static(address), &mut self.frames);
        } else {
            let frame = self.frame_without_binary(builder, module, address);
            self.frames.push(frame);
        }
        let outermost = self.frames[self.frames.len() - 1];
        let has_name = builder[builder[outermost].function].symbol.is_some();
        self.nameless.record(module, outermost, has_name);
        &self.frames[start..]
    }

    /// Whether a stack that has `code` must be named as a whole, by [`push_stack`](Self::push_stack),
    /// since a library that was unloaded may have been there.
    pub(crate) fn may_be_unloaded(&self, code: CodeAddress) -> bool {
        self.unloaded.is_suspect(code)
    }

    /// Looks for unloaded libraries in all of `stacks` at once, so that they support each other.
    pub(crate) fn find_unloaded(&mut self, stacks: impl Iterator<Item = CallStack>) {
        self.unloaded.identify(stacks);
    }

    /// Appends the frames of a whole stack, some of which may be in a library that was unloaded.
    pub(crate) fn push_stack(
        &mut self,
        builder: &mut Builder,
        stack: &CallStack,
        frames: &mut Vec<FrameId>,
    ) {
        let modules = self.unloaded.modules_of(stack);
        for (code, module) in stack.addresses.iter().zip(modules) {
            let address = code.lookup_address();
            match module {
                Some(placed) => self
                    .unloaded_names
                    .push_frames(builder, &placed, address, frames),
                None => frames.extend_from_slice(self.frames(builder, address)),
            }
        }
    }

    fn frame_without_binary(
        &self,
        builder: &mut Builder,
        module: Option<usize>,
        address: RuntimeAddress,
    ) -> FrameId {
        // A JIT compiler may keep its code in a file, as .NET's does.
        if let Some(name) = self.perf_map.name_at(address).map(Arc::<str>::from) {
            let function = builder.function(Function {
                symbol: Some(Arc::clone(&name)),
                name,
                ..Function::default()
            });
            return builder.frame(Frame::of(function));
        }
        let Some(loaded) = module.map(|index| &self.space.modules()[index]) else {
            return builder.named_frame(&address.to_string());
        };
        let module = builder.module(Module {
            path: loaded.path().into(),
            build_id: loaded.build_id().map(Vec::from),
        });
        let offset = StaticAddress(loaded.offset(address));
        let function = builder.function(Function {
            name: format!("{}+{offset}", file_name(loaded.path())).into(),
            module: Some(module),
            address: Some(offset),
            ..Function::default()
        });
        builder.frame(Frame {
            address: Some(offset),
            ..Frame::of(function)
        })
    }

    /// Completes a profile that others go on building, once its samples are in: warns of each
    /// module that has no names, and notes the files read.
    pub(crate) fn finish(self, builder: &mut Builder) {
        builder
            .notes
            .extend(notes_on_unloaded(&self.unloaded.placements()));
        builder.warnings.extend(self.unloaded.warnings());
        builder.gaps.extend(self.nameless.into_gaps(self.space));
        builder.weigh_gaps();
        builder.inputs.extend(self.space.binaries().inputs());
    }

    /// Finishes the profile of a dump, once its samples are in: warns of each module that has no
    /// names, of doubtful or unused binaries, and of a lack of source lines.
    pub(crate) fn into_profile(self, builder: Builder) -> Profile {
        let mut profile = builder.finish();
        let unloaded = self.unloaded.placements();
        profile.notes.extend(notes_on_unloaded(&unloaded));
        profile.warnings.extend(self.unloaded.warnings());
        for mut warning in self.space.warnings_with_unloaded(&unloaded) {
            // Another file of the same report may well use the binary.
            if warning.is_unused_binary() {
                warning = warning.about(&profile.name);
            }
            profile.warnings.push(warning);
        }
        profile.gaps.extend(self.nameless.into_gaps(self.space));
        profile.weigh_gaps();
        if self.detail == Detail::Lines && profile.frames.iter().all(|frame| frame.line.is_none()) {
            let facts = BinaryWarning::NoLines(WhyNoLines::NoDwarfAnywhere);
            profile.warnings.push(Warning::new(facts));
        }
        profile
    }
}
