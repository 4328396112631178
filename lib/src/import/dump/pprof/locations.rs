//! A profile's locations, as raw frames.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::strings::{Strings, dangling};
use crate::Result;
use crate::address::{AddressKind, CodeAddress, RuntimeAddress, parse_hex};
use crate::format::frame::{ModulePosition, RawFrame, RawFunction, RawModule};
use crate::format::maps::without_deleted_suffix;
use crate::format::pprof::{self, Location, Profile};
use crate::format::stacks::RawStacks;
use crate::text::bytes_of_hex;
use crate::text::file_name;

/// The frames of each location by its id, as positions among those of some [`RawStacks`].
pub(super) type Locations = HashMap<u64, Vec<u32>>;

/// The functions and the mappings of a profile, by their ids.
struct Records {
    /// A function with no name is `None`.
    functions: HashMap<u64, Option<Arc<RawFunction>>>,
    modules: HashMap<u64, Arc<RawModule>>,
}

/// Adds the frames of each location of `message` to `stacks`. `bytes` are the whole profile. A location
/// that is named `module+0xoffset` becomes that offset again, so that a binary can name it.
pub(super) fn add_locations(
    message: &Profile,
    strings: &Strings,
    bytes: &[u8],
    stacks: &mut RawStacks,
) -> Result<Locations> {
    let records = Records::new(message, strings)?;
    let with_offset = |location: &Location| Some((location.id, records.offset_in_name(location)?));
    let offsets: HashMap<u64, u64> = message.location.iter().filter_map(with_offset).collect();
    let mut leaves = HashSet::default();
    if !offsets.is_empty() {
        leaves = innermost_locations(bytes)?;
    }
    let mut locations = Locations::default();
    for location in &message.location {
        let frames = match offsets.get(&location.id) {
            Some(&offset) => {
                let is_leaf = leaves.contains(&location.id);
                vec![records.frame_at_offset(location, offset, is_leaf)]
            }
            None => records.frames_of(location)?,
        };
        let positions = frames.into_iter().map(|frame| stacks.add_frame(frame));
        locations.insert(location.id, positions.collect::<Result<_>>()?);
    }
    Ok(locations)
}

impl Records {
    /// Indexes the functions and the mappings of `message` by their IDs. The first mapping is the
    /// main program's.
    fn new(message: &Profile, strings: &Strings) -> Result<Self> {
        let mut functions = HashMap::default();
        for function in &message.function {
            let symbol = strings.unless_empty(function.system_name)?;
            let file = strings.unless_empty(function.filename)?;
            let name = strings.unless_empty(function.name)?.or(symbol.clone());
            let named = name.map(|name| Arc::new(RawFunction { name, symbol, file }));
            functions.insert(function.id, named);
        }
        let mut modules = HashMap::default();
        for mapping in &message.mapping {
            let module = RawModule {
                is_main: modules.is_empty(),
                ..module_of(mapping, strings)?
            };
            modules.insert(mapping.id, Arc::new(module));
        }
        Ok(Self { functions, modules })
    }

    /// The frames of `location`, innermost first. If it lacks any name, there is only its address.
    fn frames_of(&self, location: &Location) -> Result<Vec<RawFrame>> {
        // Producers differ in whether they subtract 1 from a return address, so none is evidence.
        let nameless = RawFrame {
            module: self.modules.get(&location.mapping_id).cloned(),
            ..RawFrame::at(location.address, AddressKind::Instruction)
        };
        let mut frames = Vec::new();
        for (depth, line) in location.line.iter().enumerate() {
            let id = line.function_id;
            let Some(function) = self
                .functions
                .get(&id)
                .ok_or_else(|| dangling("function", id))?
            else {
                return Ok(vec![nameless]);
            };
            frames.push(RawFrame {
                code: nameless.code.filter(|_| location.address != 0),
                module: nameless.module.clone(),
                function: Some(Arc::clone(function)),
                file: function.file.clone(),
                line: u32::try_from(line.line).ok(),
                inlined: depth + 1 < location.line.len(),
                is_outside_code: false,
            });
        }
        if frames.is_empty() {
            frames.push(nameless);
        }
        Ok(frames)
    }

    /// The offset of a location that we exported without its binary, under the name `module+0xoffset`.
    fn offset_in_name(&self, location: &Location) -> Option<u64> {
        let [line] = &location.line[..] else {
            return None;
        };
        let name = &self.functions.get(&line.function_id)?.as_ref()?.name;
        let module = file_name(&self.modules.get(&location.mapping_id)?.path);
        parse_hex(name.strip_prefix(module)?.strip_prefix("+0x")?)
    }

    /// The frame of `location`, which is `offset` bytes into its module wherever that was mapped.
    fn frame_at_offset(&self, location: &Location, offset: u64, is_leaf: bool) -> RawFrame {
        let kind = if is_leaf {
            AddressKind::Instruction
        } else {
            AddressKind::InCall
        };
        let module = self
            .modules
            .get(&location.mapping_id)
            .map(|mapped| RawModule {
                position: ModulePosition::Unsure,
                ..RawModule::clone(mapped)
            });
        RawFrame {
            code: Some(CodeAddress::new(offset, kind)),
            module: module.map(Arc::new),
            ..RawFrame::default()
        }
    }
}

/// The module of a pprof mapping: its path, its build ID if that is hex, and its range unless that
/// is empty or endless.
fn module_of(mapping: &pprof::Mapping, strings: &Strings) -> Result<RawModule> {
    let path = without_deleted_suffix(strings.get(mapping.filename)?);
    let range = RuntimeAddress(mapping.memory_start)..RuntimeAddress(mapping.memory_limit);
    let position = if range.is_empty() || range.end.0 == u64::MAX {
        ModulePosition::Unsure
    } else {
        let offset = mapping.file_offset;
        ModulePosition::Mapped { range, offset }
    };
    // Go's own build IDs are not hex, and are not what a binary's note holds.
    Ok(RawModule {
        build_id: bytes_of_hex(strings.get(mapping.build_id)?),
        ..RawModule::new(path, position)
    })
}

/// The ids of the locations that start a stack, which need not be calls.
fn innermost_locations(bytes: &[u8]) -> Result<HashSet<u64>> {
    let mut leaves = HashSet::default();
    pprof::for_each_sample(bytes, |sample| {
        leaves.extend(sample.location_id.first());
        Ok(())
    })?;
    Ok(leaves)
}
