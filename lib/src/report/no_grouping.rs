//! Takes the place of `grouping` in a build that has no policies. Its types have no values.

use super::groups::Groups;
use super::series::{Series, SeriesBuilder};
use super::sums::Sides;
use crate::Result;

/// This build has no policies.
#[derive(Clone, Debug)]
pub enum Policy {}

impl Policy {
    pub(super) fn needs_lines(&self) -> bool {
        match *self {}
    }

    pub(super) fn path(&self) -> &std::path::Path {
        match *self {}
    }
}

pub(super) struct Grouper<'a>(&'a Policy);

impl<'a> Grouper<'a> {
    pub(super) fn new(policies: &'a [Policy]) -> Result<Option<Self>> {
        Ok(policies.first().map(Self))
    }

    pub(super) fn add_dump(&mut self, _: Sides<'_>, _: &mut SeriesBuilder) -> Result<()> {
        match *self.0 {}
    }

    pub(super) fn finish(
        self,
        _: Sides<'_>,
        _: Option<&str>,
        _: Option<&mut Series>,
    ) -> Result<Groups> {
        match *self.0 {}
    }
}
