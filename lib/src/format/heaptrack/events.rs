//! The allocations, frees and ticks of a file, which one thread replays while another reads the next.

use foldhash::HashMap;

use super::replay::{BlockKind, Replay};
use crate::format::limit::check_limit;
use crate::{Error, Result};

const MAX_LIVE_BLOCKS: usize = 1 << 27;

/// A record that changes the heap or the clock.
#[derive(Clone, Copy)]
pub(super) enum Event {
    Allocate(BlockKind),
    Free(BlockKind),
    /// A raw file says where each block is, and gives only that when it is freed.
    AllocateAt {
        kind: BlockKind,
        address: u64,
    },
    FreeAt {
        address: u64,
    },
    Clock {
        milliseconds: u64,
    },
}

/// Some events in order, each with the number of its line.
pub(super) type Events = Vec<(usize, Event)>;

/// Applies events to a [`Replay`].
pub(super) struct EventPlayer {
    pub replay: Replay,
    /// How many frees were of a block that was not live.
    pub unmatched_frees: u64,
    /// The live blocks of a raw file, by address.
    blocks: HashMap<u64, BlockKind>,
}

impl EventPlayer {
    pub(super) fn new(keeps_moments: bool) -> Self {
        Self {
            replay: Replay::new(keeps_moments),
            unmatched_frees: 0,
            blocks: HashMap::default(),
        }
    }

    /// Replays `events`. It fails past the limit on live blocks, or if their sizes overflow.
    pub(super) fn play_all(&mut self, events: &Events) -> Result<()> {
        for &(line, event) in events {
            self.play(event).map_err(|error| error.at_line(line))?;
        }
        Ok(())
    }

    fn play(&mut self, event: Event) -> Result<()> {
        match event {
            Event::Allocate(kind) => self.allocate(kind)?,
            Event::Free(kind) => self.free(kind),
            Event::AllocateAt { kind, address } => {
                self.blocks.insert(address, kind);
                check_limit(self.blocks.len(), MAX_LIVE_BLOCKS, "live blocks")?;
                self.allocate(kind)?;
            }
            // The loader allocates before heaptrack starts, so a healthy run frees unknown addresses.
            Event::FreeAt { address } => {
                if let Some(kind) = self.blocks.remove(&address) {
                    self.free(kind);
                }
            }
            Event::Clock { milliseconds } => self.replay.advance_to(milliseconds),
        }
        Ok(())
    }

    fn allocate(&mut self, kind: BlockKind) -> Result<()> {
        let added = self.replay.allocate(kind);
        added.ok_or_else(|| Error::malformed("the sizes add up to more than 64 bits hold"))
    }

    fn free(&mut self, kind: BlockKind) {
        self.unmatched_frees += u64::from(!self.replay.free(kind));
    }
}
