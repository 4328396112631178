//! Which module an address is in, how far that module was moved, and the evidence for it.
//!
//! A [`Locator`] holds the binaries, and any [`Location`] that the user knows. Reading or rewriting
//! a profile with it gives a [`Placement`] for each module.

mod calls;
mod claim;
mod doubts;
mod evidence;
mod faults;
mod given;
mod huge_pages;
mod inference;
mod location;
mod locator;
mod misnamed;
mod module;
mod numbers;
mod placed;
mod resolved;
mod resolver;
mod segments;
mod shift;
mod space;
mod unloaded;
mod z_os;

pub(crate) use claim::{Claim, functions_at_page_offset, possible_claims};
pub use location::{Location, Method, Placement, Target};
pub use locator::Locator;
pub(crate) use misnamed::without_misplaced_names;
pub(crate) use numbers::{NumberLocator, address_of_offset};
pub(crate) use placed::{BinaryAddress, Placed};
pub(crate) use resolved::{Place, ResolvedStacks};
pub(crate) use resolver::{RecordedNames, Resolver};
pub(crate) use segments::{mappings_under, shift_from_mappings};
pub(crate) use shift::is_page_shift;
pub(crate) use space::AddressSpace;
pub(crate) use unloaded::Callee;
pub(crate) use z_os::resolver_of_returns;
