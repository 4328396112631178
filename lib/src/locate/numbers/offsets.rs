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
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Reading {
    is_decimal: bool,
    /// The binary's base, or 0 if the offsets are static addresses.
    origin: u64,
}

impl Reading {
    pub(super) fn address(self, number: &LogNumber<'_>) -> StaticAddress {
        let offset = number
            .decimal
            .filter(|_| self.is_decimal)
            .unwrap_or(number.value);
        StaticAddress(self.origin.wrapping_add(offset))
    }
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
    let may_be_decimal = positions.iter().all(|it| number(it).decimal.is_some());
    space.binaries().find(&wanted, |image| {
        let is_same_build = image.has_build_id(build_id);
        if is_same_build == Some(false) {
            return Err("its build ID differs".to_owned());
        }
        let mut fits = Vec::new();
        for reading in readings(image, may_be_decimal) {
            let mut tally = Tally::default();
            for of_stack in positions.chunk_by(|a, b| a.0 == b.0) {
                let addresses =
                    Vec::from_iter(of_stack.iter().map(|it| reading.address(number(it))));
                tally.add(Tally::of_stack(image, &addresses).0);
            }
            if tally.in_code > 0 {
                fits.push((tally, reading));
            }
        }
        fits.sort_by_key(|(tally, _)| tally.callers);
        let (tally, reading) = fits.pop().ok_or("it has no code at those offsets")?;
        let is_trusted = is_sure && (is_same_build == Some(true) || space.is_forced);
        if fits
            .last()
            .is_some_and(|(rival, _)| rival.callers == tally.callers)
        {
            Err("the offsets can be read in two ways, and its code does not show which".to_owned())
        } else if !is_trusted && (tally.contradicts() || !is_sure && tally.callers < 2) {
            Err(format!("only {}", tally.describe()))
        } else {
            Ok(reading)
        }
    })
}

fn readings(image: &Image, may_be_decimal: bool) -> Vec<Reading> {
    let mut readings = Vec::new();
    for is_decimal in [false, may_be_decimal] {
        for origin in [image.base.unwrap_or_default().0, 0] {
            let reading = Reading { is_decimal, origin };
            if !readings.contains(&reading) {
                readings.push(reading);
            }
        }
    }
    readings
}
