//! Views of profiles: totals by function and by site, the call graph, source lines, groups, series
//! and differences.
//!
//! [`Report::new`] settles what is shown. Its methods give each view as data, and
//! [`export`](crate::export) writes them.

mod align;
pub(crate) mod blocks;
mod build;
mod calls;
mod caveats;
mod changes;
mod clones;
mod comparison;
mod costs;
mod cycle;
mod data;
mod dump_stacks;
mod edges;
mod estimate;
#[cfg(feature = "policy")]
mod filter;
pub(crate) mod graph;
#[cfg(feature = "policy")]
pub(crate) mod groups;
mod hide;
mod line_detail;
mod lines;
mod listing;
mod modules;
mod options;
mod order;
mod pattern;
mod preparation;
mod remarks;
mod rows;
mod runs;
mod series;
mod side;
mod site_finder;
mod sites;
mod source;
#[cfg(test)]
mod tests;

pub use changes::{Change, Regression};
pub(crate) use cycle::Cycle;
pub use data::Report;
pub use edges::CallEdge;
#[cfg(feature = "policy")]
pub use groups::Group;
pub use lines::LineCost;
pub use listing::{ListedLine, Listing};
pub use modules::{ModuleCost, TimeByModule};
pub use options::{Options, Sort};
pub use rows::Row;
pub use series::{Point, Series, Track};
pub(crate) use site_finder::located;
pub use sites::Site;

pub(crate) use crate::profile::{Number, Values};
pub(crate) use dump_stacks::{CALLERS_OMITTED, DumpStacks};
