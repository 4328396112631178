//! The locations that are in no mapping. Only the user can say which binary was at their addresses.

use super::Locations;
use super::strings::Strings;
use super::unnamed::UnnamedLocations;
use crate::Result;
use crate::format::pprof::Profile;
use crate::import::job::Job;
use crate::import::symbolize::ProcessNames;
use crate::locate::{AddressSpace, Locator};
use crate::profile::Builder;

/// The `mapping_id` of a location that is in no mapping.
const NO_MAPPING: u64 = 0;

/// The modules that the user has placed, if there are any and some location needs them.
pub(super) fn address_space<'a>(
    job: Job<'a>,
    unnamed: &UnnamedLocations,
) -> Result<Option<AddressSpace<'a>>> {
    let evidence = unnamed.by_mapping.get(&NO_MAPPING);
    if evidence.is_none_or(|evidence| evidence.instructions.is_empty()) {
        return Ok(None);
    }
    let space = AddressSpace::of_stated_locations(job.locator, job.file.path())?;
    if space.modules().is_empty() {
        return Ok(None);
    }
    Ok(Some(space))
}

/// The locator for the mappings of a profile that has unmapped locations too. Where the user puts a
/// binary that no mapping names, it is for those locations alone.
pub(super) fn locator_for_mappings(
    job: Job<'_>,
    message: &Profile,
    strings: &Strings,
) -> Result<Locator> {
    let mut paths = Vec::new();
    for mapping in &message.mapping {
        paths.push(strings.get(mapping.filename)?.as_ref());
    }
    job.locator.with_locations_of(job.file.path(), &paths)
}

/// Looks up in `space` each location that has no name and no mapping.
pub(super) fn look_up(
    job: Job<'_>,
    builder: &mut Builder,
    message: &Profile,
    unnamed: &UnnamedLocations,
    space: &AddressSpace<'_>,
) -> Result<Locations> {
    let mut names = ProcessNames::with_perf_maps(space, job.detail)?;
    let mut locations = Locations::default();
    for location in &message.location {
        if location.mapping_id == NO_MAPPING
            && let Some(&address) = unnamed.addresses.get(&location.id)
        {
            locations.insert(location.id, names.frames(builder, address).to_vec());
        }
    }
    names.finish(builder);
    builder.warnings.extend(space.warnings());
    Ok(locations)
}
