//! The unwind tables of one binary, each read when it is first needed.

use std::cell::{OnceCell, RefCell};
use std::sync::Arc;

use foldhash::HashMap;

use super::cfi::{CfiSection, Row};
use super::pdata::Pdata;
use super::{Registers, Step, Target};
use crate::address::{CodeAddress, Shift, StaticAddress};
use crate::image::Image;

/// What a binary says about the frames of its functions.
pub(crate) struct UnwindTables {
    pub image: Arc<Image>,
    /// What 64-bit Windows has in place of DWARF's tables.
    pdata: Option<Pdata>,
    eh_frame: OnceCell<Option<CfiSection>>,
    /// Go has only this one, as has C that is built with `-g` and without unwind tables.
    debug_frame: OnceCell<Option<CfiSection>>,
    /// The row for each address that has been looked up.
    rows: RefCell<HashMap<StaticAddress, Option<Row>>>,
}

impl UnwindTables {
    pub(crate) fn new(image: Arc<Image>) -> Self {
        Self {
            pdata: Pdata::of(&image),
            image,
            eh_frame: OnceCell::new(),
            debug_frame: OnceCell::new(),
            rows: RefCell::default(),
        }
    }

    /// Turns the `registers` of `frame` into those of its caller. `None` if no table covers the frame.
    pub(super) fn step(
        &self,
        frame: CodeAddress,
        shift: Shift,
        registers: &mut Registers,
        target: &mut impl Target,
    ) -> Option<Step> {
        if let Some(pdata) = &self.pdata {
            let address = self.image.to_static(frame.address, shift);
            return pdata.step(&self.image, address, frame.kind, registers, target);
        }
        let address = self.image.to_static(frame.instruction(), shift);
        let mut rows = self.rows.borrow_mut();
        let row = rows
            .entry(address)
            .or_insert_with(|| self.find_row(address));
        Some(row.as_ref()?.step(registers, target))
    }

    fn find_row(&self, address: StaticAddress) -> Option<Row> {
        let eh_frame = (self.eh_frame).get_or_init(|| CfiSection::eh_frame(&self.image));
        let row_in = |section: &Option<CfiSection>| section.as_ref()?.row_at(address);
        row_in(eh_frame).or_else(|| {
            row_in((self.debug_frame).get_or_init(|| CfiSection::debug_frame(&self.image)))
        })
    }
}
