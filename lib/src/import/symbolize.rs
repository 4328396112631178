//! Addresses to interned frames. Each distinct address is looked up once.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use super::Detail;
use crate::address::{RuntimeAddress, StaticAddress};
use crate::image::{Extent, Image, Lines, Missing, names};
use crate::locate::AddressSpace;
use crate::profile::{Builder, Frame, FrameId, Function, FunctionId, Module, ModuleId};
use crate::text::{file_name, printable};

/// Names the static addresses of one image.
pub(crate) struct Names {
    image: Arc<Image>,
    module: ModuleId,
    detail: Detail,
    lines: Option<Lines>,
    functions: HashMap<StaticAddress, FunctionId>,
    files: HashMap<Box<str>, Arc<str>>,
}

impl Names {
    pub(crate) fn new(builder: &mut Builder, image: Arc<Image>, detail: Detail) -> Self {
        let module = builder.module(Module {
            path: image.path().to_string_lossy().into(),
            build_id: image.build_id.clone(),
        });
        let lines = if detail == Detail::Functions {
            Ok(None)
        } else {
            Lines::open(&image)
        };
        let lines = lines.unwrap_or_else(|error| {
            builder.warn("bad-dwarf", error.to_string());
            None
        });
        Self {
            image,
            module,
            detail,
            lines,
            functions: HashMap::default(),
            files: HashMap::default(),
        }
    }

    pub(crate) fn has_lines(&self) -> bool {
        self.lines.is_some()
    }

    /// The function of `extent`.
    pub(crate) fn function(&mut self, builder: &mut Builder, extent: &Extent) -> FunctionId {
        let start = extent.range.start;
        *self.functions.entry(start).or_insert_with(|| {
            let symbol = self.image.symbol_of(extent);
            let (raw, demangled): (Arc<str>, _) = (symbol.name().into(), symbol.demangled());
            let name = if *demangled == *raw {
                Arc::clone(&raw)
            } else {
                demangled.into()
            };
            let file = self
                .lines
                .as_ref()
                .and_then(|lines| lines.file(start))
                .or(symbol.file());
            let file = file.map(|file| intern(&mut self.files, file));
            builder.function(Function {
                name,
                symbol: Some(raw),
                module: Some(self.module),
                address: Some(start),
                file,
            })
        })
    }

    /// A stand-in for code that no symbol covers: `module+0xoffset`.
    pub(crate) fn nameless(&self, builder: &mut Builder, address: StaticAddress) -> FunctionId {
        let base = self
            .image
            .base
            .filter(|&base| base <= address)
            .unwrap_or_default();
        let name = format!("{}+{:#x}", self.image.name(), address.0 - base.0).into();
        builder.function(Function {
            name,
            module: Some(self.module),
            address: Some(address),
            ..Function::default()
        })
    }

    /// Appends the frames of `address`, innermost first: more than one where code was inlined.
    pub(crate) fn push_frames(
        &mut self,
        builder: &mut Builder,
        address: StaticAddress,
        stack: &mut Vec<FrameId>,
    ) {
        let function = match self.image.function_at(address).cloned() {
            Some(extent) => self.function(builder, &extent),
            None => self.nameless(builder, address),
        };
        self.push_frames_in(builder, function, address, stack);
    }

    /// As [`push_frames`](Self::push_frames), for an address whose function is known.
    pub(crate) fn push_frames_in(
        &mut self,
        builder: &mut Builder,
        outer: FunctionId,
        address: StaticAddress,
        stack: &mut Vec<FrameId>,
    ) {
        let plain = Frame {
            address: Some(address),
            ..Frame::of(outer)
        };
        let lines = self.lines.as_ref().filter(|_| self.detail == Detail::Lines);
        let sources = lines.map(|lines| lines.frames(address)).unwrap_or_default();
        if sources.is_empty() {
            return stack.push(builder.frame(plain));
        }
        for (depth, source) in sources.iter().enumerate() {
            let file = source.file.map(|file| intern(&mut self.files, file));
            let inlined = depth + 1 < sources.len();
            let function = if inlined {
                let symbol = source.function.as_deref();
                let name = names::demangle(symbol.unwrap_or("(inlined)")).into();
                builder.function(Function {
                    name,
                    symbol: symbol.map(Arc::from),
                    module: Some(self.module),
                    address: None,
                    file: file.clone(),
                })
            } else {
                outer
            };
            stack.push(builder.frame(Frame {
                function,
                address: Some(address),
                file,
                line: source.line,
                inlined,
            }));
        }
    }
}

fn intern(files: &mut HashMap<Box<str>, Arc<str>>, file: &str) -> Arc<str> {
    if let Some(known) = files.get(file) {
        return Arc::clone(known);
    }
    Arc::clone(files.entry(file.into()).or_insert(file.into()))
}

/// Names the runtime addresses of a whole process.
pub(crate) struct Symbolizer<'a> {
    space: &'a AddressSpace<'a>,
    detail: Detail,
    /// By the module's position in `space`.
    names: HashMap<usize, Names>,
    missing: HashMap<ModuleId, &'a Missing>,
    known: HashMap<RuntimeAddress, Range<usize>>,
    frames: Vec<FrameId>,
}

impl<'a> Symbolizer<'a> {
    pub(crate) fn new(space: &'a AddressSpace<'a>, detail: Detail) -> Self {
        Self {
            space,
            detail,
            names: HashMap::default(),
            missing: HashMap::default(),
            known: HashMap::default(),
            frames: Vec::new(),
        }
    }

    /// The frames of an address inside an instruction, innermost first. For a return address, pass
    /// the byte before it.
    pub(crate) fn frames(&mut self, builder: &mut Builder, address: RuntimeAddress) -> &[FrameId] {
        let range = self.known.get(&address).cloned().unwrap_or_else(|| {
            let start = self.frames.len();
            self.look_up(builder, address);
            self.known.insert(address, start..self.frames.len());
            start..self.frames.len()
        });
        &self.frames[range]
    }

    fn look_up(&mut self, builder: &mut Builder, address: RuntimeAddress) {
        let Some(index) = self.space.module_at(address) else {
            return self.frames.push(builder.named_frame(&address.to_string()));
        };
        match self.space.place(index) {
            Ok(placed) => {
                let names = self
                    .names
                    .entry(index)
                    .or_insert_with(|| Names::new(builder, Arc::clone(&placed.image), self.detail));
                names.push_frames(builder, placed.to_static(address), &mut self.frames);
            }
            Err(missing) => {
                let loaded = &self.space.modules()[index];
                let module = builder.module(Module {
                    path: loaded.path().into(),
                    build_id: loaded.build_id().map(Vec::from),
                });
                self.missing.insert(module, missing);
                let offset = StaticAddress(loaded.offset(address));
                let name = format!("{}+{offset}", file_name(loaded.path())).into();
                let function = builder.function(Function {
                    name,
                    module: Some(module),
                    address: Some(offset),
                    ..Function::default()
                });
                self.frames.push(builder.frame(Frame {
                    address: Some(offset),
                    ..Frame::of(function)
                }));
            }
        }
    }

    /// Once all samples are in: warns of each module that has no binary, and notes the files read.
    pub(crate) fn finish(self, builder: &mut Builder) {
        let mut missing: Vec<_> = self.missing.into_iter().collect();
        missing.sort_by_key(|&(module, _)| module);
        for (module, missing) in missing {
            let path = printable(&builder[module].path).into_owned();
            builder.warn("nameless-module", format!("{path} has no names: {missing}; --dll, --search-dir or --sysroot says where it is"));
        }
        builder.inputs.extend(self.space.binaries().inputs());
    }
}
