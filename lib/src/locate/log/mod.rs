//! Finds the binary and the static address of each frame of a text log.

mod address_kind;
mod locator;
mod module;
mod stack;

pub(crate) use locator::LogLocator;
pub(crate) use stack::LocatedFrame;
