//! The names that a profile brings along.

use foldhash::HashMap;

use super::strings::{Strings, dangling};
use crate::Result;
use crate::address::{RuntimeAddress, StaticAddress};
use crate::format::pprof;
use crate::image::names::demangle;
use crate::locate::AddressSpace;
use crate::profile::{Builder, Frame, FrameId, Function, FunctionId, Module};

/// The functions that the file names itself.
pub(super) struct NamedFunctions<'a> {
    strings: &'a Strings,
    space: &'a AddressSpace<'a>,
    by_id: HashMap<u64, &'a pprof::Function>,
    known: HashMap<(u64, Option<usize>), Option<FunctionId>>,
}

impl<'a> NamedFunctions<'a> {
    pub(super) fn new(
        message: &'a pprof::Profile,
        strings: &'a Strings,
        space: &'a AddressSpace<'a>,
    ) -> Self {
        Self {
            strings,
            space,
            by_id: message.function.iter().map(|it| (it.id, it)).collect(),
            known: HashMap::default(),
        }
    }

    /// The frames of a location in `module`, or `None` if the file gives it no names.
    pub(super) fn frames(
        &mut self,
        builder: &mut Builder,
        location: &pprof::Location,
        module: Option<usize>,
    ) -> Result<Option<Vec<FrameId>>> {
        let offset =
            |module: usize| self.space.modules()[module].offset(RuntimeAddress(location.address));
        let address = module
            .filter(|_| location.address != 0)
            .map(offset)
            .map(StaticAddress);
        let mut frames = Vec::new();
        for (depth, line) in location.line.iter().enumerate() {
            let Some(function) = self.function(builder, line.function_id, module)? else {
                return Ok(None);
            };
            let frame = Frame {
                function,
                address,
                file: builder[function].file.clone(),
                line: u32::try_from(line.line).ok().filter(|&line| line > 0),
                inlined: depth + 1 < location.line.len(),
                lines_in: None,
            };
            frames.push(builder.frame(frame));
        }
        Ok(Some(frames).filter(|frames| !frames.is_empty()))
    }

    /// The function with this id in the file, or `None` if it has no name.
    fn function(
        &mut self,
        builder: &mut Builder,
        id: u64,
        module: Option<usize>,
    ) -> Result<Option<FunctionId>> {
        if let Some(&known) = self.known.get(&(id, module)) {
            return Ok(known);
        }
        let function = self
            .by_id
            .get(&id)
            .ok_or_else(|| dangling("function", id))?;
        let symbol = self.strings.unless_empty(function.system_name)?;
        let file = self.strings.unless_empty(function.filename)?;
        let name = self.strings.unless_empty(function.name)?.or(symbol.clone());
        let function = name.map(|name| {
            let module = module
                .map(|module| &self.space.modules()[module])
                .map(|loaded| {
                    builder.module(Module {
                        path: loaded.path().into(),
                        build_id: loaded.build_id().map(Vec::from),
                    })
                });
            builder.function(Function {
                other_names: None,
                name: demangle(&name).into(),
                symbol,
                module,
                address: None,
                file,
            })
        });
        self.known.insert((id, module), function);
        Ok(function)
    }
}
