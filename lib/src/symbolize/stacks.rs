//! The one way from raw stacks to named frames, for dumps, profiles, logs and leaks alike.

use std::sync::Arc;

use foldhash::HashMap;

use super::gaps::NamelessFrames;
use super::image::{Detail, ImageNames};
use super::libraries::is_standard_module;
use super::named_stacks::NamedStacks;
use super::stray::remove_stray_frames;
use super::trim::{StackStart, trim};
use crate::Warning;
use crate::address::{CodeAddress, StaticAddress};
use crate::format::frame::{ModulePosition, RawFrame, RawFunction};
use crate::format::stacks::RawStacks;
use crate::image::Image;
use crate::image::names::{is_mangled, readable};
use crate::locate::{BinaryAddress, Callee, Place, ResolvedStacks, Resolver};
use crate::profile::{
    Builder, Frame, FrameId, Function, FunctionId, Gap, GapKind, Module, ModuleId,
};
use crate::stack_list::StackList;
use crate::text::{file_name, is_library};

/// Adds the frames of one file to one profile. Its stacks may come in several batches.
pub(crate) struct StackSymbolizer {
    pub resolver: Resolver,
    detail: Detail,
    /// What names the addresses of each image. The key is the `Arc`'s pointer.
    images: HashMap<usize, ImageNames>,
    /// Maps a module's position in the address space to its id in the profile. Only modules with
    /// frames that no binary names are here.
    modules: HashMap<usize, ModuleId>,
    /// Maps each function that the input file names to its id in the profile.
    functions: HashMap<(Arc<RawFunction>, Option<ModuleId>), FunctionId>,
    nameless: NamelessFrames,
}

impl StackSymbolizer {
    pub(crate) fn new(resolver: Resolver, detail: Detail) -> Self {
        Self {
            resolver,
            detail,
            images: HashMap::default(),
            modules: HashMap::default(),
            functions: HashMap::default(),
            nameless: NamelessFrames::default(),
        }
    }

    /// Gives each frame of `stacks` its place in a binary, without the allocator's or the profiler's
    /// frames that they `start` with.
    pub(crate) fn locate(&mut self, mut stacks: RawStacks, start: StackStart) -> ResolvedStacks {
        self.resolver.add_frames(stacks.frames());
        trim(&mut stacks, start, &self.resolver);
        self.resolver.resolve(stacks, &start.callee())
    }

    /// Locates and names `stacks`, without the allocator's or the profiler's frames that they `start` with,
    /// and adds their frames to `builder`. Frames left nameless are noted for the gaps, but for those of
    /// a standard library that allocated, whose caller is what matters.
    pub(crate) fn symbolize(
        &mut self,
        stacks: RawStacks,
        start: StackStart,
        builder: &mut Builder,
    ) -> NamedStacks {
        let resolved = self.locate(stacks, start);
        if self.detail == Detail::Lines {
            prepare_lines(&resolved);
        }
        let (mut frames, mut named) = (StackList::default(), Vec::new());
        for frame in &resolved.frames {
            named.clear();
            self.push_frames(
                resolved.raw(frame),
                frame.module,
                &frame.place,
                builder,
                &mut named,
            );
            frames.push(&named);
        }
        if builder.is_of_memory() || matches!(start.callee(), Callee::Allocator) {
            self.nameless.forget_standard_modules(&self.resolver.space);
        }
        NamedStacks { resolved, frames }
    }

    /// Removes from `stacks` the frames that an unwinder made up. That takes a file which says something of
    /// its program, since a board may have code at any address.
    pub(crate) fn remove_stray_frames(&mut self, stacks: &mut NamedStacks, builder: &mut Builder) {
        if self.resolver.is_program_known() {
            self.nameless.forget(&remove_stray_frames(stacks, builder));
        }
    }

    /// The frames of an address that is in no stack, and so is no evidence. They are innermost first.
    pub(crate) fn symbolize_alone(
        &mut self,
        raw: &RawFrame,
        builder: &mut Builder,
    ) -> Vec<FrameId> {
        let module = self.resolver.module_of(raw);
        let place = self.resolver.place_in(module, raw);
        let mut frames = Vec::new();
        self.push_frames(raw, module, &place, builder, &mut frames);
        frames
    }

    /// The frames of an address whose binary is known already, innermost first.
    pub(crate) fn symbolize_place(
        &mut self,
        address: &BinaryAddress,
        builder: &mut Builder,
    ) -> Vec<FrameId> {
        let (place, mut frames) = (Place::InBinary(address.clone()), Vec::new());
        self.push_frames(&RawFrame::default(), None, &place, builder, &mut frames);
        frames
    }

    /// A gap for each module that has nameless frames so far, and one for those outside every module.
    pub(crate) fn gaps(&self) -> Vec<Gap> {
        self.nameless.gaps(&self.resolver)
    }

    /// A warning for each gap so far that a reader of single stacks would mind.
    pub(crate) fn gap_warnings(&self) -> impl Iterator<Item = Warning> {
        // Most C libraries are stripped, and a nameless caller of `main` bothers nobody.
        let matters = |gap: &Gap| {
            gap.kind == GapKind::Nameless || !is_standard_module(file_name(&gap.subject))
        };
        self.gaps()
            .into_iter()
            .filter(matters)
            .map(|gap| gap.warning(None))
    }

    /// Adds to `builder` all that there is to say about the frames: the libraries that were unloaded, the
    /// doubts about binaries, the gaps in the names, and the files that were read. Small gaps are tolerated
    /// if the file's own names are trusted.
    pub(crate) fn finish(self, builder: &mut Builder) {
        for unloaded in self.resolver.unloaded_placements() {
            // Only a library can be unloaded. An executable is missing from a file that has no mappings.
            let name = unloaded.path.as_deref().map_or("", file_name);
            let article = if is_library(name) {
                "the unloaded "
            } else {
                ""
            };
            builder
                .notes
                .push(format!("{article}{}", unloaded.evidence));
        }
        builder.random_libc_address = self.resolver.space.random_libc_address();
        builder.warnings.extend(self.resolver.warnings());
        let mut gaps = self.gaps();
        // Whoever wrote the file's own names had the binaries, and could not name the rest either.
        if self.resolver.trusts_recorded_names() {
            gaps.iter_mut().for_each(Gap::tolerate_if_small);
        }
        builder.gaps.extend(gaps);
        builder
            .inputs
            .extend(self.resolver.space.binaries().inputs());
    }

    /// Appends the frames that `raw` stands for, which is in `module` at `place`: those of its binary,
    /// or else the one that the file names, or else a nameless one. It records for the gaps whether the
    /// look-up gave a name. An inlined `raw` gets none if its binary names it.
    fn push_frames(
        &mut self,
        raw: &RawFrame,
        module: Option<usize>,
        place: &Place,
        builder: &mut Builder,
        frames: &mut Vec<FrameId>,
    ) {
        // A name in the file gives way only to a binary that has a symbol there.
        let in_binary = place
            .in_binary()
            .filter(|at| raw.function.is_none() || at.symbol().is_some());
        if let Some(at) = in_binary {
            // The binary gives the inlined functions together with the one that they are in.
            if raw.inlined {
                return;
            }
            let names = self.image_names(&at.image, builder);
            names.push_frames(builder, at.instruction(), frames);
        } else if let Some(function) = &raw.function {
            // Nothing was looked up, so this frame says nothing of the gaps in its module.
            frames.push(self.recorded_frame(raw, function, module, builder));
            return;
        } else {
            let code = raw.code.unwrap_or(CodeAddress::NONE);
            frames.push(self.nameless_frame(code, module, place, builder));
        }
        let outermost = frames[frames.len() - 1];
        let has_name = builder[builder[outermost].function].symbol.is_some();
        self.nameless.record(module, place, outermost, has_name);
    }

    /// What names the addresses of `image`. Its first use adds the module to `builder`, with any warnings
    /// about its debug info.
    fn image_names(&mut self, image: &Arc<Image>, builder: &mut Builder) -> &mut ImageNames {
        let entry = self.images.entry(Arc::as_ptr(image).addr());
        entry.or_insert_with(|| ImageNames::new(builder, Arc::clone(image), self.detail))
    }

    /// Adds the frame with the name, made readable, and the source file and line that the tool gave `raw`. It has
    /// an address, its offset in `module`, only if the file says where that was mapped.
    fn recorded_frame(
        &mut self,
        raw: &RawFrame,
        function: &Arc<RawFunction>,
        module: Option<usize>,
        builder: &mut Builder,
    ) -> FrameId {
        let module_id = module.map(|module| self.module_id(module, builder));
        let entry = self.functions.entry((Arc::clone(function), module_id));
        let function = *entry.or_insert_with(|| {
            let name: Arc<str> = readable(&function.name).into();
            // A name that a tool had half decoded is no symbol, and would keep apart what reads alike.
            let is_decoded = |it: &str| it.contains("::") && !is_mangled(it);
            let symbol = match &function.symbol {
                Some(it) if *it == function.name && is_decoded(it) => Some(Arc::clone(&name)),
                other => other.clone(),
            };
            builder.function(Function {
                name,
                symbol,
                module: module_id,
                file: function.file.clone().or_else(|| raw.file.clone()),
                ..Function::default()
            })
        });
        // A profile that has its mappings can be written again with its addresses.
        let loaded = module.map(|module| &self.resolver.space.modules()[module]);
        let mapped =
            loaded.filter(|it| matches!(it.position(), Some(ModulePosition::Mapped { .. })));
        let offset = mapped
            .zip(raw.address())
            .map(|(it, address)| it.offset(address));
        builder.frame(Frame {
            address: offset.map(StaticAddress),
            file: raw.file.clone(),
            line: raw.line.filter(|&line| line > 0),
            inlined: raw.inlined,
            ..Frame::of(function)
        })
    }

    /// Adds a stand-in frame for `code`, which neither the file nor a binary names. If a binary contradicts
    /// it, it is called after its place in that binary. Otherwise it gets the name in a perf map, or else
    /// `module+offset`, `ADDRESS in module` where the module's position is unknown, or its bare address.
    fn nameless_frame(
        &mut self,
        code: CodeAddress,
        module: Option<usize>,
        place: &Place,
        builder: &mut Builder,
    ) -> FrameId {
        if let Place::Contradicted(at) = place {
            let address = at.instruction();
            let function = self
                .image_names(&at.image, builder)
                .nameless(builder, address);
            return builder.frame(Frame::at(function, address));
        }
        let address = code.instruction();
        // A JIT compiler may keep its code in a file, as .NET's does.
        if let Some(name) = self.resolver.perf_map().name_at(address) {
            let function = builder.function(Function {
                symbol: Some(name.into()),
                ..Function::named(name)
            });
            return builder.frame(Frame::of(function));
        }
        let Some(module) = module else {
            return builder.named_frame(&address.to_string());
        };
        let module_id = Some(self.module_id(module, builder));
        let loaded = &self.resolver.space.modules()[module];
        let name = file_name(loaded.path());
        if loaded.position() == Some(&ModulePosition::Unknown) {
            let function = builder.function(Function {
                module: module_id,
                ..Function::named(&format!("{address} in {name}"))
            });
            return builder.frame(Frame::of(function));
        }
        let offset = StaticAddress(loaded.offset(address));
        let function = builder.function(Function {
            module: module_id,
            address: Some(offset),
            ..Function::named(&format!("{name}+{offset}"))
        });
        builder.frame(Frame::at(function, offset))
    }

    /// The id that the profile has for `module` of the address space, which is added if it is new.
    fn module_id(&mut self, module: usize, builder: &mut Builder) -> ModuleId {
        let loaded = &self.resolver.space.modules()[module];
        *self.modules.entry(module).or_insert_with(|| {
            builder.module(Module {
                path: loaded.path().into(),
                build_id: loaded.build_id().map(Vec::from),
            })
        })
    }
}

/// Has each binary look up the lines of all its frames at once, which it does on several threads.
fn prepare_lines(stacks: &ResolvedStacks) {
    let mut by_image = HashMap::<usize, Vec<&BinaryAddress>>::default();
    for address in stacks.frames.iter().filter_map(|it| it.place.in_binary()) {
        let image = Arc::as_ptr(&address.image).addr();
        by_image.entry(image).or_default().push(address);
    }
    for addresses in by_image.values() {
        let instructions = addresses.iter().map(|address| address.instruction());
        addresses[0].image.prepare_source_lines(instructions);
    }
}
