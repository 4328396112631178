//! Finds the binary of numbers that are written as offsets in a module.

use std::sync::Arc;

use super::Position;
use super::tally::Tally;
use crate::address::StaticAddress;
use crate::diagnostic::Missing;
use crate::format::log::{LogNumber, Meaning};
use crate::image::{Image, Wanted};
use crate::locate::space::AddressSpace;

/// One way to take an offset. Only the code shows which a program meant.
#[derive(Clone, Copy)]
pub(super) struct Reading {
    is_decimal: bool,
    /// The binary's base, or 0 if the offsets are static addresses.
    origin: u64,
}

impl Reading {
    /// The address of `number` in `image`. `None` if it counts from a function that the binary lacks.
    pub(super) fn address(self, number: &LogNumber<'_>, image: &Image) -> Option<StaticAddress> {
        let offset = number.decimal.filter(|_| self.is_decimal);
        let origin = match number.function {
            Some(name) => image.start_of_function(name)?.0,
            None => self.origin,
        };
        Some(StaticAddress(
            origin.wrapping_add(offset.unwrap_or(number.value)),
        ))
    }
}

/// The address in `image` of a single offset. One that is in no code may be that of a variable.
pub(crate) fn address_of_offset(
    image: &Image,
    number: &LogNumber<'_>,
) -> Result<StaticAddress, String> {
    let reading = match best_reading(image, &[vec![number]])? {
        Some((_, reading)) => Some(reading),
        None => readings(image, &[number]).into_iter().find(|reading| {
            reading
                .address(number, image)
                .is_some_and(|it| image.symbol_at(it).is_some())
        }),
    };
    let address = reading.and_then(|it| it.address(number, image));
    address.ok_or_else(|| "no symbol covers that offset".to_owned())
}

/// The binary of the numbers at `positions` of `stacks`, which all have `meaning`, and how to read them.
pub(super) fn binary_of(
    meaning: &Meaning<'_>,
    positions: &[Position],
    stacks: &[Vec<LogNumber<'_>>],
    space: &AddressSpace,
) -> Result<(Arc<Image>, Reading), Missing> {
    let (path, build_id, is_sure) = match meaning {
        Meaning::Offset(path, build_id) => (*path, build_id.as_deref(), true),
        Meaning::Beside(path) => (*path, None, false),
        Meaning::Bare => return Err(Missing::default()),
    };
    let wanted = Wanted {
        path,
        build_id,
        dump: &space.dump,
        mapped_file: None,
    };
    let number = |&(stack, depth): &Position| &stacks[stack][depth];
    let by_stack = positions.chunk_by(|a, b| a.0 == b.0);
    let by_stack = Vec::from_iter(by_stack.map(|it| Vec::from_iter(it.iter().map(number))));
    space.binaries().find(&wanted, |image| {
        let is_same_build = image.has_build_id(build_id);
        if is_same_build == Some(false) {
            return Err("its build ID differs".to_owned());
        }
        let best = best_reading(image, &by_stack)?;
        let (tally, reading) = best.ok_or(match number(&positions[0]).function {
            Some(_) => "it lacks those functions, or has several of each name",
            None => "it has no code at those offsets",
        })?;
        let is_trusted = is_sure && (is_same_build == Some(true) || space.is_forced);
        if !is_trusted && (tally.contradicts() || !is_sure && tally.callers < 2) {
            return Err(format!("only {}", tally.describe()));
        }
        Ok(reading)
    })
}

/// The reading under which most offsets of `stacks` follow calls in `image`. There is none if no reading
/// puts one in its code, and it is an error if two are as good.
fn best_reading(
    image: &Image,
    stacks: &[Vec<&LogNumber<'_>>],
) -> Result<Option<(Tally, Reading)>, String> {
    let mut fits = Vec::new();
    for reading in readings(image, &stacks.concat()) {
        let mut tally = Tally::default();
        for stack in stacks {
            let addresses =
                Vec::from_iter(stack.iter().filter_map(|it| reading.address(it, image)));
            tally.add(Tally::of_stack(image, &addresses).0);
        }
        if tally.in_code > 0 {
            fits.push((tally, reading));
        }
    }
    fits.sort_by_key(|(tally, _)| tally.callers);
    match fits[..] {
        [.., (rival, _), (best, _)] if rival.callers == best.callers => {
            Err("the offsets can be read in two ways, and its code does not show which".to_owned())
        }
        _ => Ok(fits.pop()),
    }
}

/// The ways to read `numbers` that give them different addresses in `image`.
fn readings(image: &Image, numbers: &[&LogNumber<'_>]) -> Vec<Reading> {
    let may_be_decimal = numbers
        .iter()
        .all(|it| it.decimal.is_some() || it.value == 0);
    let mut readings = Vec::new();
    for is_decimal in [false, may_be_decimal] {
        for origin in [image.base.unwrap_or_default().0, 0] {
            let reading = Reading { is_decimal, origin };
            let is_same = |other: &Reading| {
                (numbers.iter()).all(|it| other.address(it, image) == reading.address(it, image))
            };
            if !readings.iter().any(is_same) {
                readings.push(reading);
            }
        }
    }
    readings
}
