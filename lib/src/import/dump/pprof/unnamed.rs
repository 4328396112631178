//! The locations that a profile leaves to be named from their binaries.

use foldhash::{HashMap, HashSet};

use super::strings::Strings;
use crate::Result;
use crate::address::{RuntimeAddress, parse_hex};
use crate::format::pprof::{self, Location, Profile};
use crate::text::file_name;

#[derive(Default)]
pub(super) struct UnnamedLocations {
    /// The address to look up, by the id of each such location.
    pub addresses: HashMap<u64, RuntimeAddress>,
    /// What those locations say about each mapping, by its id.
    pub by_mapping: HashMap<u64, MappingEvidence>,
}

/// The addresses in one mapping that need its binary.
#[derive(Default)]
pub(super) struct MappingEvidence {
    /// Whether the addresses count from the start of the module, whatever the mapping says.
    pub is_relative: bool,
    /// Whether other locations in the mapping have names.
    pub has_names: bool,
    pub instructions: Vec<RuntimeAddress>,
    /// Return addresses, which are known only for relative addresses.
    pub returns: Vec<RuntimeAddress>,
}

impl UnnamedLocations {
    /// Finds the locations with no lines, and those that we exported without their binary under
    /// the name `module+0xoffset`. `bytes` are the whole profile.
    pub(super) fn of(message: &Profile, strings: &Strings, bytes: &[u8]) -> Result<Self> {
        let paths: HashMap<_, _> = message
            .mapping
            .iter()
            .map(|it| (it.id, it.filename))
            .collect();
        let names: HashMap<_, _> = message.function.iter().map(|it| (it.id, it.name)).collect();
        let offset_in_name = |location: &Location| {
            let [line] = &location.line[..] else {
                return None;
            };
            let name = strings.get(*names.get(&line.function_id)?).ok()?;
            let path = strings.get(*paths.get(&location.mapping_id)?).ok()?;
            parse_hex(name.strip_prefix(file_name(path))?.strip_prefix("+0x")?)
        };
        let mut leaves = None;
        let mut found = Self::default();
        for location in &message.location {
            let offset = offset_in_name(location);
            let evidence = found.by_mapping.entry(location.mapping_id).or_default();
            if offset.is_none() && !location.line.is_empty() {
                evidence.has_names = true;
                continue;
            }
            let address = RuntimeAddress(offset.unwrap_or(location.address));
            found.addresses.insert(location.id, address);
            evidence.instructions.push(address);
            if offset.is_some() {
                evidence.is_relative = true;
                let leaves = match &leaves {
                    Some(known) => known,
                    None => leaves.insert(innermost_locations(bytes)?),
                };
                if !leaves.contains(&location.id) {
                    evidence
                        .returns
                        .push(RuntimeAddress(address.0.wrapping_add(1)));
                }
            }
        }
        Ok(found)
    }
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
