//! Locations that were exported without their binary, under the name `module+0xoffset`.

use foldhash::{HashMap, HashSet};

use super::Strings;
use crate::address::{RuntimeAddress, parse_hex};
use crate::format::pprof::{Location, Profile};
use crate::text::file_name;

pub(super) struct StandIns {
    /// By the location's id: how far it is into its module.
    pub offsets: HashMap<u64, RuntimeAddress>,
    /// By the id of each mapping that has any: the return addresses among them, likewise relative.
    pub returns: HashMap<u64, Vec<RuntimeAddress>>,
}

impl StandIns {
    pub(super) fn of(message: &Profile, strings: &Strings) -> Self {
        let paths: HashMap<_, _> = message
            .mapping
            .iter()
            .map(|at| (at.id, at.filename))
            .collect();
        let names: HashMap<_, _> = message.function.iter().map(|at| (at.id, at.name)).collect();
        let offset = |location: &Location| {
            let [line] = &location.line[..] else {
                return None;
            };
            let name = strings.get(*names.get(&line.function_id)?).ok()?;
            let path = strings.get(*paths.get(&location.mapping_id)?).ok()?;
            parse_hex(name.strip_prefix(file_name(path))?.strip_prefix("+0x")?)
        };
        let samples = message.sample.iter();
        let leaves: HashSet<_> = samples.filter_map(|at| at.location_id.first()).collect();
        let mut found = Self {
            offsets: HashMap::default(),
            returns: HashMap::default(),
        };
        for location in &message.location {
            let Some(offset) = offset(location) else {
                continue;
            };
            found.offsets.insert(location.id, RuntimeAddress(offset));
            let returns = found.returns.entry(location.mapping_id).or_default();
            if !leaves.contains(&location.id) {
                returns.push(RuntimeAddress(offset.wrapping_add(1)));
            }
        }
        found
    }
}
