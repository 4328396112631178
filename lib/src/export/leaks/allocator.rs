//! The used and free memory of a heap, and its damage.

use std::io::{self, Write};

use serde::Serialize;

use super::heading::Heading;
use crate::Warning;
use crate::export::table::Table;
use crate::heap::{Heap, Pool, Problem, SizeClass, Tally};
use crate::text::{counted, grouped};

/// The length of the bar of a size class that has all the bytes.
const FULL_BAR: f64 = 40.0;

/// The state of an allocator, as data that can be written as text or as JSON.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct AllocatorDocument<'a> {
    /// The process and its allocator.
    #[serde(flatten)]
    pub heading: Heading<'a>,
    /// The blocks that the program has.
    pub used: Tally,
    /// The blocks that the allocator can hand out.
    pub free: Tally,
    /// The allocator's arenas or caches.
    pub pools: &'a [Pool],
    /// The live blocks by size.
    pub histogram: Vec<SizeClass>,
    /// The damage, if the heap is from [`Heap::verify`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problems: Option<&'a [Problem]>,
    /// What is missing from the process or its heap. The text leaves these to the caller.
    #[serde(skip)]
    pub warnings: &'a [Warning],
    #[serde(skip)]
    is_complete: bool,
}

impl<'a> AllocatorDocument<'a> {
    /// Gathers the used and free memory of `heap` by pool and by size, and its damage if it was verified.
    pub fn new(heap: &'a Heap<'_>) -> Self {
        Self {
            heading: Heading::new(heap),
            used: heap.pools().iter().map(|pool| pool.used).sum(),
            free: heap.pools().iter().map(|pool| pool.free).sum(),
            pools: heap.pools(),
            histogram: heap.histogram(),
            problems: heap.is_verified().then_some(heap.problems()),
            warnings: heap.warnings(),
            is_complete: heap.is_complete(),
        }
    }

    /// Writes the heading and the tables of pools and of block sizes, for a person. If the heap was
    /// verified, it then lists the damage or says that there is none.
    pub fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        self.heading.write_text(out)?;
        self.pools_table().write_paragraph(out)?;
        self.histogram_table().write_paragraph(out)?;
        match self.problems {
            None => Ok(()),
            Some([]) if self.is_complete => writeln!(out, "\nno damage found"),
            Some([]) => writeln!(
                out,
                "\nthe heap is incomplete; what there is of it has no damage"
            ),
            Some(problems) => problems_table(problems).write_paragraph(out),
        }
    }

    /// A table of the used, free and reserved memory of each arena or cache, with a row of totals.
    fn pools_table(&self) -> Table {
        let titles = ["used blocks", "bytes", "free blocks", "bytes", "reserved"];
        let mut table = Table::new(titles, "arena or cache");
        let mut all_reserved: u64 = 0;
        for pool in self.pools {
            let name = match pool.users() {
                Some(users) => format!("{}, used by {users}", pool.name),
                None => pool.name.clone(),
            };
            table.row(pool_figures(pool.used, pool.free, pool.reserved), &name);
            all_reserved = all_reserved.saturating_add(pool.reserved);
        }
        table.row(pool_figures(self.used, self.free, all_reserved), "total");
        table
    }

    /// A table of the used blocks by size, with a bar for each size's share of the bytes.
    fn histogram_table(&self) -> Table {
        let mut table = Table::new(["size up to", "blocks", "bytes"], "share of the bytes");
        for SizeClass { up_to, tally } in &self.histogram {
            let length = FULL_BAR * tally.bytes as f64 / self.used.bytes.max(1) as f64;
            let bar = "#".repeat(length.ceil().min(FULL_BAR) as usize);
            table.row([*up_to, tally.blocks, tally.bytes].map(grouped), &bar);
        }
        table
    }
}

/// The cells of one row of the table of pools: used blocks and bytes, free blocks and bytes, and
/// reserved bytes.
fn pool_figures(used: Tally, free: Tally, reserved: u64) -> [String; 5] {
    [used.blocks, used.bytes, free.blocks, free.bytes, reserved].map(grouped)
}

/// A table of the address and the message of each problem in a heap, with their count in its
/// heading.
fn problems_table(problems: &[Problem]) -> Table {
    let mut table = Table::new(["address"], &counted(problems.len() as u64, "problem"));
    for problem in problems {
        table.row([problem.address.to_string()], &problem.message);
    }
    table
}
