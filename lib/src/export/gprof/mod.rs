//! The layout of gprof's flat profile and call graph, which other tools parse.

mod flat;
mod line;
mod listing;
mod page;
mod plan;

use std::io::{self, Write};
use std::sync::OnceLock;

use listing::Listing;

use crate::report::Report;

/// Writes the flat profile while another thread puts the call graph in order, and then writes that.
pub(super) fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let listing = Listing::new(report);
    let plan = OnceLock::new();
    let plan = || plan.get_or_init(|| plan::Plan::new(&listing));
    rayon::in_place_scope(|scope| {
        scope.spawn(|_| _ = plan());
        flat::write(&listing, out)
    })?;
    page::write(plan(), out)
}
