//! `malloc_par`: what glibc records of the process as a whole.

use binrw::BinRead;

use super::arena::Arena;
use super::chunks::PAGE;
use crate::process::Process;

pub(super) struct Parameters {
    pub mapped_chunks: u64,
    /// Where the main heap starts.
    pub first_break: Option<u64>,
}

/// The four `int`s that can be recognised. What comes before them depends on the release.
#[derive(BinRead)]
struct Counters {
    mapped: u32,
    limit: u32,
    peak: u32,
    has_fixed_threshold: u32,
}

impl Counters {
    /// Few programs change the limit from its default.
    fn is_plausible(&self) -> bool {
        self.limit == 65536
            && (self.mapped..=self.limit).contains(&self.peak)
            && self.has_fixed_threshold <= 1
    }
}

impl Parameters {
    /// Looks beside the main arena.
    pub(super) fn find(process: &Process, main: &Arena) -> Option<Self> {
        let memory = &process.memory;
        let places = (main.address.saturating_sub(PAGE)..main.address + PAGE).step_by(4);
        let mut found = places.filter_map(|place| {
            Some((
                place,
                memory.record(place, ()).filter(Counters::is_plausible)?,
            ))
        });
        // Two candidates are no evidence.
        let (place, counters) = found.next().filter(|_| found.next().is_none())?;
        // Two sizes follow, up to 2.23 a third that is zero, and then `sbrk_base`.
        let sizes = (place + 16).next_multiple_of(memory.word_size());
        let mut words = [2, 3]
            .into_iter()
            .filter_map(|index| memory.word_at(sizes, index));
        Some(Self {
            mapped_chunks: counters.mapped.into(),
            first_break: words.find(|&word| word != 0),
        })
    }
}
