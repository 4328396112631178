//! Moves one module of a heap dump or a CPU profile: its mappings, and the addresses in them.

use std::ops::Range;

use indexmap::IndexSet;

use super::maps::{Mapping, Mappings};
use super::stacks::RawStacks;
use crate::address::{CodeAddress, RuntimeAddress, Shift, Width};
use crate::text::{file_name, listed};
use crate::{Error, ErrorKind, Result};

/// Subtracts `shift` from the mappings of `module`, which is a path or a file name, and from the
/// addresses of `stacks` that are in those, then sorts the mappings. Fails, and changes nothing, if the
/// module would wrap around, overlap another mapping or cover an address that is not its own.
pub(super) fn shift_module(
    stacks: &mut RawStacks,
    mappings: Option<&mut Mappings>,
    module: &str,
    shift: Shift,
    width: Width,
) -> Result<()> {
    let mappings = mappings.map_or(&mut [][..], |mappings| &mut mappings.list);
    let path = path_of_module(mappings, module)?;
    let refusal = |effect: String| {
        let cause = format!("shifted by {shift}, {path} would {effect}");
        Error::new(ErrorKind::Mismatch, cause)
    };
    let moved = |address: RuntimeAddress| RuntimeAddress(shift.to_static(address, width).0);

    let (own, others): (Vec<&Mapping>, Vec<&Mapping>) =
        mappings.iter().partition(|mapping| mapping.path == path);
    let old = Vec::from_iter(own.iter().map(|mapping| mapping.range.clone()));
    let new = Vec::from_iter(old.iter().map(|range| moved(range.start)..moved(range.end)));
    if new.iter().any(|range| range.end < range.start) {
        return Err(refusal("leave the address space".to_owned()));
    }
    let is_overlapped = |other: &&Mapping| {
        let Range { start, end } = other.range;
        new.iter().any(|new| new.start < end && start < new.end)
    };
    if let Some(other) = others.into_iter().find(is_overlapped) {
        return Err(refusal(format!(
            "overlap the mapping at {}",
            other.range.start
        )));
    }
    let mut addresses = stacks.frames().iter().filter_map(|frame| frame.code);
    if let Some(stray) = addresses.find(|&code| is_in(&new, code) && !is_in(&old, code)) {
        return Err(refusal(format!(
            "cover {}, which is not its own",
            stray.address
        )));
    }

    stacks.move_addresses(|code| {
        if is_in(&old, code) {
            moved(code.address)
        } else {
            code.address
        }
    });
    let own = mappings.iter_mut().filter(|mapping| mapping.path == path);
    for (mapping, range) in own.zip(new) {
        mapping.range = range;
    }
    mappings.sort_by_key(|mapping| mapping.range.start);
    Ok(())
}

/// The path of the one mapped file that has `name` as its path or, failing that, as its file name.
fn path_of_module(mappings: &[Mapping], name: &str) -> Result<String> {
    let files = mappings.iter().filter(|mapping| mapping.is_file());
    let mut paths: IndexSet<&str> = files.map(|mapping| mapping.path.as_str()).collect();
    if paths.contains(name) {
        return Ok(name.to_owned());
    }
    paths.retain(|path| file_name(path) == name);
    match paths.len() {
        0 => {
            let cause = format!("no mapping is of a file called {name}");
            Err(Error::new(ErrorKind::NotFound, cause))
        }
        1 => Ok(paths[0].to_owned()),
        _ => {
            let cause = format!("several modules are called {name}: {}", listed(paths, 5));
            Err(Error::new(ErrorKind::Ambiguous, cause))
        }
    }
}

/// Whether the instruction of `code` is in one of `ranges`. A call that never returns may be the last
/// instruction of a mapping, so its return address may be just outside.
fn is_in(ranges: &[Range<RuntimeAddress>], code: CodeAddress) -> bool {
    ranges
        .iter()
        .any(|range| range.contains(&code.instruction()))
}
