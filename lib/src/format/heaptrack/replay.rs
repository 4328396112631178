//! Replays allocations and frees, and keeps only sums for each stack.

use crate::format::heap::Amount;

/// The most moments that are kept of a run, besides its peak and its end.
const MAX_MOMENTS: usize = 32;

/// What heaptrack tells blocks apart by. A stack is a position in [`Replay::costs`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct BlockKind {
    pub stack: u32,
    pub size: u64,
}

/// What one stack has allocated.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct StackCost {
    pub live: Amount,
    pub allocated: Amount,
    /// What was live when the whole heap was at its largest.
    pub at_peak: Amount,
    /// How many blocks were freed before anything else was allocated or freed.
    pub temporary: u64,
    /// The value of [`Replay::peak_number`] when `at_peak` was last set. If the heap has peaked
    /// again since, the stack has not changed in between, and so its share of that peak is `live`.
    peak_number: u64,
}

/// The live heap at one time.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Moment {
    /// The time since the start of the recording.
    pub milliseconds: u64,
    /// Each stack that had live blocks.
    pub live: Vec<(u32, Amount)>,
}

/// The state of the heap, as far as its events have been read.
#[derive(Debug, Default)]
pub(crate) struct Replay {
    pub costs: Vec<StackCost>,
    live_bytes: u64,
    pub peak_bytes: u64,
    peak_milliseconds: u64,
    /// How many times the heap has been larger than ever before.
    peak_number: u64,
    /// The kind of the first block of the run.
    first_kind: Option<BlockKind>,
    /// The kind of block that would be temporary if it were freed next.
    temporary_kind: Option<BlockKind>,
    pub milliseconds: u64,
    /// Evenly spaced moments, earliest first. It is `None` if they are not wanted.
    moments: Option<Vec<Moment>>,
    /// The least time between two moments.
    moment_spacing: u64,
}

impl Replay {
    pub(super) fn new(keeps_moments: bool) -> Self {
        Self {
            moments: keeps_moments.then(Vec::new),
            ..Self::default()
        }
    }

    /// Adds a block of `kind` to its stack's live and allocated sums, and notes a new peak of the
    /// heap. Returns `None` if a sum no longer fits in 64 bits.
    pub(super) fn allocate(&mut self, kind: BlockKind) -> Option<()> {
        self.live_bytes = self.live_bytes.checked_add(kind.size)?;
        let cost = self.cost_to_change(kind.stack);
        cost.allocated.bytes = cost.allocated.bytes.checked_add(kind.size)?;
        cost.allocated.objects += 1;
        cost.live.bytes += kind.size;
        cost.live.objects += 1;
        if self.live_bytes > self.peak_bytes {
            self.peak_bytes = self.live_bytes;
            self.peak_milliseconds = self.milliseconds;
            self.peak_number += 1;
        }
        self.first_kind.get_or_insert(kind);
        self.temporary_kind = Some(kind);
        Some(())
    }

    /// Takes a block of `kind` out of its stack's live sums, and counts it as temporary if it was
    /// only just allocated. Returns false, and changes no sum, if the stack has no such block.
    pub(super) fn free(&mut self, kind: BlockKind) -> bool {
        let is_temporary = self.temporary_kind == Some(kind);
        let cost = self.cost_to_change(kind.stack);
        if cost.live.objects == 0 || cost.live.bytes < kind.size {
            return false;
        }
        cost.live.bytes -= kind.size;
        cost.live.objects -= 1;
        cost.temporary += u64::from(is_temporary);
        self.live_bytes -= kind.size;
        // heaptrack_print writes "no block" as the number of the first kind, and so takes that for
        // temporary after any free. It is libstdc++'s one block for exceptions. We count it too,
        // so that the totals agree.
        self.temporary_kind = self.first_kind;
        true
    }

    /// Moves the clock forward, which heaptrack reads every 10 ms. If moments are kept and enough
    /// time has passed, records the live heap as one; when there are too many, every other one is
    /// dropped.
    pub(super) fn advance_to(&mut self, milliseconds: u64) {
        self.milliseconds = self.milliseconds.max(milliseconds);
        let Some(moments) = &mut self.moments else {
            return;
        };
        let since_last = moments.last().map(|it| self.milliseconds - it.milliseconds);
        if since_last.is_some_and(|time| time <= self.moment_spacing) {
            return;
        }
        moments.push(Moment::of(&self.costs, self.milliseconds, |cost| cost.live));
        // The length of the run is not known yet, so every other moment goes when there are many.
        if moments.len() > MAX_MOMENTS {
            *moments = moments.drain(..).step_by(2).collect();
            let span = self.milliseconds - moments[0].milliseconds;
            self.moment_spacing = span / moments.len() as u64;
        }
    }

    /// Completes the share of the peak for each of so many `stacks`, once all events are in.
    pub(super) fn finish(&mut self, stacks: usize) {
        for stack in 0..stacks {
            self.cost_to_change(stack as u32);
        }
    }

    /// The live heap at the start, at the moments that were kept, at the peak and at the end, earliest first.
    /// A moment that equals the one before it is left out.
    pub(crate) fn into_moments(self) -> Vec<Moment> {
        let mut moments = vec![Moment::default()];
        moments.extend(self.moments.unwrap_or_default());
        let peak = Moment::of(&self.costs, self.peak_milliseconds, |cost| cost.at_peak);
        let end = Moment::of(&self.costs, self.milliseconds, |cost| cost.live);
        // The peak came after the clock was last read before it.
        let position = moments.partition_point(|it| it.milliseconds <= peak.milliseconds);
        moments.insert(position, peak);
        moments.push(end);
        moments.dedup();
        moments
    }

    /// The cost of `stack`, once its share of the latest peak has been set aside. That of a new stack is zero.
    #[inline]
    fn cost_to_change(&mut self, stack: u32) -> &mut StackCost {
        if stack as usize >= self.costs.len() {
            self.costs.resize(stack as usize + 1, StackCost::default());
        }
        let cost = &mut self.costs[stack as usize];
        if cost.peak_number != self.peak_number {
            cost.peak_number = self.peak_number;
            cost.at_peak = cost.live;
        }
        cost
    }
}

impl Moment {
    /// The moment at which each stack had the blocks that `live` picks from its cost.
    fn of(costs: &[StackCost], milliseconds: u64, live: fn(&StackCost) -> Amount) -> Self {
        let stacks = (0..).zip(costs.iter().map(live));
        Self {
            milliseconds,
            live: stacks.filter(|(_, blocks)| blocks.objects > 0).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const STACKS: usize = 4;

    proptest! {
        #![proptest_config(crate::format::gmon::tests::seeded())]

        #[test]
        fn the_shares_of_the_peak_are_what_a_copy_at_each_peak_would_hold(
            events in prop::collection::vec((any::<bool>(), 0..STACKS as u32, 1..50_u64), 0..80)
        ) {
            let mut replay = Replay::new(false);
            let mut blocks: Vec<BlockKind> = Vec::new();
            let mut largest = [0; STACKS];
            for (is_free, stack, size) in events {
                if is_free && !blocks.is_empty() {
                    prop_assert!(replay.free(blocks.swap_remove(size as usize % blocks.len())));
                } else {
                    blocks.push(BlockKind { stack, size });
                    replay.allocate(BlockKind { stack, size });
                }
                let mut live = [0; STACKS];
                for block in &blocks {
                    live[block.stack as usize] += block.size;
                }
                if live.iter().sum::<u64>() > largest.iter().sum() {
                    largest = live;
                }
            }
            replay.finish(STACKS);
            let shares: Vec<u64> = replay.costs.iter().map(|cost| cost.at_peak.bytes).collect();
            prop_assert_eq!(shares, largest);
        }
    }

    #[test]
    fn the_moments_of_a_long_run_are_few_and_cover_all_of_it() {
        let mut replay = Replay::new(true);
        for tick in 1..=10_000 {
            replay.advance_to(10 * tick);
        }
        let moments = replay.moments.unwrap();
        let times: Vec<u64> = moments.iter().map(|moment| moment.milliseconds).collect();
        assert!((MAX_MOMENTS / 2..=MAX_MOMENTS).contains(&times.len()));
        assert!(times.windows(2).all(|pair| pair[1] - pair[0] < 10_000));
        assert!(times[0] == 10 && times[times.len() - 1] > 90_000);
    }
}
