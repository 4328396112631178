//! Says what a file is and holds, without making a report of it.
//!
//! A [`Description`] is that of any one file, and a [`SymbolList`] has the symbols of a binary.

mod binary;
#[cfg(feature = "leaks")]
mod core;
mod description;
mod descriptions;
mod gmon;
mod symbol_list;

pub use description::Description;
pub use descriptions::Descriptions;
pub use symbol_list::{SymbolFrame, SymbolList, SymbolRow};
