//! Addresses to interned frames. Each distinct address is looked up once.

mod gaps;
mod process;

use std::sync::Arc;

use foldhash::HashMap;
pub(crate) use process::Symbolizer;

use super::Detail;
use crate::address::StaticAddress;
use crate::image::{Extent, Image, Lines, names};
use crate::profile::{Builder, Frame, FrameId, Function, FunctionId, Module, ModuleId};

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

    /// Whether addresses in one function may get different frames.
    pub(crate) fn gives_lines(&self) -> bool {
        self.detail == Detail::Lines
    }

    pub(crate) fn has_lines(&self) -> bool {
        self.lines.is_some()
    }

    /// The function of `extent`.
    pub(crate) fn function(&mut self, builder: &mut Builder, extent: &Extent) -> FunctionId {
        if let Some(&known) = self.functions.get(&extent.range.start) {
            return known;
        }
        let function = builder.function(self.describe(extent));
        self.functions.insert(extent.range.start, function);
        function
    }

    pub(crate) fn describe(&mut self, extent: &Extent) -> Function {
        let (start, symbol) = (extent.range.start, self.image.symbol_of(extent));
        let (raw, demangled): (Arc<str>, _) = (symbol.name().into(), symbol.demangled());
        let name = if *demangled == *raw {
            Arc::clone(&raw)
        } else {
            demangled.into()
        };
        let file = self.lines.as_ref().and_then(|lines| lines.file(start));
        Function {
            name,
            symbol: Some(raw),
            module: Some(self.module),
            address: Some(start),
            file: (file.or(symbol.file())).map(|file| intern(&mut self.files, file)),
        }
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
