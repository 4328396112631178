//! Replays a log of allocations and frees.

use std::hash::Hash;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;

use crate::format::heap::{Amount, Counts};

/// The blocks that are live, and what each site, of type `S`, has allocated.
pub(super) struct Ledger<S> {
    sites: IndexMap<S, Counts, RandomState>,
    /// By address: a position in `sites`, and a size.
    live: HashMap<u64, (usize, u64)>,
}

impl<S: Hash + Eq> Ledger<S> {
    pub(super) fn new() -> Self {
        Self {
            sites: IndexMap::default(),
            live: HashMap::default(),
        }
    }

    /// Records a block as live, and counts it among what `site` has allocated. Returns false if a block
    /// was live at this address already, in which case it is replaced.
    pub(super) fn allocate(&mut self, address: u64, bytes: u64, site: S) -> bool {
        let (counts, was_free) = self.insert(address, bytes, site);
        counts.allocated.add(Amount { objects: 1, bytes });
        was_free
    }

    /// Records a block as live without counting an allocation.
    pub(super) fn hold(&mut self, address: u64, bytes: u64, site: S) {
        self.insert(address, bytes, site);
    }

    /// Records a block as live, in place of any at its address. Returns the counts of its site, which
    /// are unchanged, and whether the address was free.
    fn insert(&mut self, address: u64, bytes: u64, site: S) -> (&mut Counts, bool) {
        let entry = self.sites.entry(site);
        let was_free = self.live.insert(address, (entry.index(), bytes)).is_none();
        (entry.or_default(), was_free)
    }

    /// Forgets the live block at `address`. Returns false if there is none.
    pub(super) fn free(&mut self, address: u64) -> bool {
        self.live.remove(&address).is_some()
    }

    pub(super) fn is_live(&self, address: u64) -> bool {
        self.live.contains_key(&address)
    }

    /// Ends the replay, and returns each site with its counts. Blocks that were never freed are its
    /// live ones.
    pub(super) fn into_sites(mut self) -> Vec<(S, Counts)> {
        for (site, bytes) in self.live.into_values() {
            self.sites[site].live.add(Amount { objects: 1, bytes });
        }
        self.sites.into_iter().collect()
    }
}
