//! Names the static addresses of one image.

use std::sync::Arc;

use foldhash::HashMap;

use crate::address::StaticAddress;
use crate::image::{Extent, Image, SourceFunction, SourceLine, names};
use crate::profile::{Builder, Frame, FrameId, Function, FunctionId, Module, ModuleId, OtherNames};

/// How much to look up about each address. Each step costs more time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Detail {
    /// The function, from the symbol table.
    #[default]
    Functions,
    /// The function and its source file.
    Files,
    /// The source line, and a frame for each function that was inlined there.
    Lines,
}

/// Adds the functions and frames of one image to one profile.
pub(crate) struct ImageNames {
    image: Arc<Image>,
    module: ModuleId,
    detail: Detail,
    /// The functions that are in the profile already, by their first address.
    functions: HashMap<StaticAddress, FunctionId>,
    has_warned_of_damage: bool,
}

impl ImageNames {
    /// Adds the module of `image` to `builder`, and warns if its debug info is damaged or incomplete.
    pub(crate) fn new(builder: &mut Builder, image: Arc<Image>, detail: Detail) -> Self {
        let module = builder.module(Module {
            path: image.path().to_string_lossy().into(),
            build_id: image.build_id.clone(),
        });
        if detail > Detail::Functions
            && let Err(damaged) = image.has_lines()
        {
            builder.warnings.push(damaged.clone());
        }
        if detail == Detail::Lines {
            builder.warnings.extend(image.missing_debug_parts());
        }
        builder.images.insert(module, Arc::clone(&image));
        Self {
            image,
            module,
            detail,
            functions: HashMap::default(),
            has_warned_of_damage: false,
        }
    }

    /// Whether addresses in one function may get different frames.
    pub(crate) fn gives_lines(&self) -> bool {
        self.detail == Detail::Lines
    }

    /// Whether the image has debug info, DWARF or a PDB, that can be read.
    pub(crate) fn has_lines(&self) -> bool {
        self.image.has_lines() == Ok(true)
    }

    /// The ID of the function of `extent`, which is added to `builder` if it is new.
    pub(crate) fn function(&mut self, builder: &mut Builder, extent: &Extent) -> FunctionId {
        if let Some(&known) = self.functions.get(&extent.range.start) {
            return known;
        }
        let mut function = self.describe(extent);
        if self.gives_lines() && !function.aliases().is_empty() {
            name_after_lines(&mut function, &self.image.source_lines(extent.range.start));
        }
        let function = builder.function(function);
        self.functions.insert(extent.range.start, function);
        function
    }

    /// A stand-in for code that no symbol covers: `name@plt` for a stub that leads to another
    /// module, `(linkage table)` for the code among those, and otherwise `module+0xoffset`.
    pub(crate) fn nameless(&self, builder: &mut Builder, address: StaticAddress) -> FunctionId {
        if let Some(stub) = self.image.plt_stub_at(address) {
            return builder.function(Function {
                name: format!("{}@plt", names::demangle(&stub.target)).into(),
                symbol: Some(format!("{}@plt", stub.target).into()),
                module: Some(self.module),
                address: Some(stub.range.start),
                ..Function::default()
            });
        }
        if self.image.is_in_plt(address) {
            return builder.function(Function {
                name: "(linkage table)".into(),
                module: Some(self.module),
                ..Function::default()
            });
        }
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
            // Samples fall all over a function, so they are gathered at its start. A dump has only calls.
            None if builder.recording.is_some() => {
                let code = self.image.unwind_range_at(address);
                self.nameless(builder, code.map_or(address, |code| code.start))
            }
            None => self.nameless(builder, address),
        };
        self.push_frames_in(builder, function, address, stack);
    }

    /// Appends the frames of `address`, whose function `outer` is known, innermost first. If lines are
    /// wanted, each inlined function gets a frame and damaged debug info one warning. Otherwise there
    /// is one frame, whose lines can be looked up later.
    pub(crate) fn push_frames_in(
        &mut self,
        builder: &mut Builder,
        outer: FunctionId,
        address: StaticAddress,
        stack: &mut Vec<FrameId>,
    ) {
        let plain = Frame::at(outer, address);
        if !self.gives_lines() {
            let lines_in = Some(self.module);
            return stack.push(builder.frame(Frame { lines_in, ..plain }));
        }
        let sources = self.image.source_lines(address);
        if sources.is_empty() {
            if let Some(damage) = self.image.debug_damage()
                && !self.has_warned_of_damage
            {
                self.has_warned_of_damage = true;
                builder.warnings.push(damage.clone());
            }
            return stack.push(builder.frame(plain));
        }
        for source in sources.iter() {
            let function = match &source.inlined {
                Some(inlined) => builder.function(inlined_function(inlined, source, self.module)),
                None => outer,
            };
            stack.push(builder.frame(Frame {
                function,
                address: Some(address),
                file: source.file.clone(),
                line: source.line,
                inlined: source.inlined.is_some(),
                lines_in: None,
            }));
        }
    }

    /// The function of `extent`, with its names, aliases, module and address; it is not added to a profile.
    /// Its source file is the symbol table's, unless the detail asks for files and the debug info has one.
    pub(crate) fn describe(&self, extent: &Extent) -> Function {
        let (start, symbol) = (extent.range.start, self.image.symbol_of(extent));
        let (raw, name) = self.image.names_of(symbol);
        let file = if self.detail > Detail::Functions {
            self.image.source_file(start)
        } else {
            None
        };
        let other_names = OtherNames {
            aliases: self.aliases(extent, &name),
            mangled: mangled(symbol.undecorated(), &name),
        };
        Function {
            name,
            other_names: other_names.shared(),
            symbol: Some(raw),
            module: Some(self.module),
            address: Some(start),
            file: file.or_else(|| symbol.file().map(Arc::from)),
        }
    }

    /// The distinct names of the other functions at the start of `extent`, whose own is `name`. They are
    /// sorted, and GCC's `.localalias` ones are left out.
    fn aliases(&self, extent: &Extent, name: &str) -> Vec<Arc<str>> {
        let mut aliases: Vec<_> = self
            .image
            .aliases_of(extent)
            .map(|symbol| self.image.names_of(symbol).1)
            .collect();
        // GCC gives a function a second, local name for calls from inside its library.
        aliases.retain(|alias| **alias != *name && !alias.contains(".localalias"));
        aliases.sort();
        aliases.dedup();
        aliases
    }
}

/// The function of the `source` line of `module`, which was `inlined`.
pub(super) fn inlined_function(
    inlined: &SourceFunction,
    source: &SourceLine,
    module: ModuleId,
) -> Function {
    let other_names = OtherNames {
        mangled: inlined
            .symbol
            .as_ref()
            .and_then(|symbol| mangled(symbol, &inlined.name)),
        aliases: Vec::new(),
    };
    Function {
        name: Arc::clone(&inlined.name),
        symbol: inlined.symbol.clone(),
        module: Some(module),
        address: None,
        file: source.file.clone(),
        other_names: other_names.shared(),
    }
}

/// If the `lines` of `function` are those of one that was folded into it, gives it that one's name, and puts
/// its own among the aliases.
pub(super) fn name_after_lines(function: &mut Function, lines: &[SourceLine]) {
    let Some(folded) = lines.last().and_then(|line| line.folded.as_ref()) else {
        return;
    };
    let mut aliases = function.aliases().to_vec();
    aliases.push(std::mem::replace(
        &mut function.name,
        Arc::clone(&folded.name),
    ));
    aliases.retain(|alias| *alias != folded.name);
    aliases.sort();
    function.symbol.clone_from(&folded.symbol);
    function.other_names = OtherNames {
        aliases,
        mangled: None,
    }
    .shared();
}

/// `symbol`, if it differs from its shown `name` and is not mangled as Itanium C++ or Rust. Most other tools
/// show such a symbol as it is.
fn mangled(symbol: &str, name: &str) -> Option<Arc<str>> {
    (symbol != name && !names::is_itanium_or_rust(symbol)).then(|| symbol.into())
}
