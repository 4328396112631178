//! Says what a file is and holds, without making a report of it.
//!
//! A [`Description`] is that of any one file, and a [`SymbolList`] has the symbols of a binary.

mod binary;
#[cfg_attr(not(feature = "leaks"), path = "without_core.rs")]
mod core;
mod description;
mod descriptions;
mod findings;
mod gmon;
mod symbol_list;

pub use description::Description;
pub use descriptions::Descriptions;
pub use symbol_list::{SymbolFrame, SymbolList, SymbolRow};
