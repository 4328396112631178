//! The sentences that an answer starts with.

use std::cmp::Reverse;

use indexmap::IndexMap;

use crate::heap::Tally;
use crate::leak::{Growth, MemoryUse, OwnerGrowth, Scan, Verdict};
use crate::text::{counted, rounded_size};

/// Free memory or overhead of less than this is not worth a sentence. Every process has some.
const NOTABLE_MEMORY: u64 = 8 << 20;
/// The full size of the live blocks is given too if one byte in this many of them was never written.
const NOTABLE_UNWRITTEN_SHARE: u64 = 50;

/// What most of the resident memory is.
#[derive(Clone, Copy, PartialEq, Eq)]
enum MainUse {
    /// Live blocks, or nothing in particular.
    Blocks,
    /// Free memory between live blocks.
    Fragmentation,
    /// Free pages that the allocator could return as they are.
    IdlePages,
    /// The allocator's records, and its padding around blocks.
    Overhead,
    /// Memory that is not the allocator's.
    OutsideHeap,
}

impl MainUse {
    /// Finds the use, if any, that takes more than half of the resident `memory` and at least 8
    /// MiB, or else gives `Blocks`. Free memory is idle pages if most of it is idle, and otherwise
    /// fragmentation.
    fn of(memory: &MemoryUse) -> Self {
        let is_most = |bytes| bytes >= NOTABLE_MEMORY && bytes > memory.resident / 2;
        if is_most(memory.free) && memory.idle > memory.free / 2 {
            Self::IdlePages
        } else if is_most(memory.free) {
            Self::Fragmentation
        } else if is_most(memory.outside_heap) {
            Self::OutsideHeap
        } else if is_most(memory.other.saturating_sub(memory.outside_heap)) {
            Self::Overhead
        } else {
            Self::Blocks
        }
    }
}

/// Says where the `memory` of a `scan` is, what is lost, and who holds or has gained the most. The
/// `changes` are those of the groups and of the owners since a baseline. If most of the memory is not
/// live blocks, it also says what that is, with any advice that the allocator has.
pub(super) fn conclusion(
    scan: &Scan<'_>,
    memory: &MemoryUse,
    changes: Option<(&[Growth], &[OwnerGrowth])>,
) -> String {
    let main_use = MainUse::of(memory);
    let mut sentences = vec![memory_sentence(scan, memory), loss_sentence(scan, main_use)];
    sentences.extend(main_use_sentences(scan, main_use));
    match changes {
        Some((groups, owners)) => {
            sentences.push(total_growth_sentence(groups));
            sentences.push(owner_growth_sentence(owners));
        }
        None if matches!(main_use, MainUse::Fragmentation | MainUse::IdlePages) => {}
        None => sentences.extend(owner_sentence(scan)),
    }
    sentences.join(" ")
}

/// Says how much memory is resident, and how much of that is live, free and other. It adds the
/// allocated size of the live blocks if a notable part of them was never written.
fn memory_sentence(scan: &Scan<'_>, memory: &MemoryUse) -> String {
    let [resident, live, free, other] =
        [memory.resident, memory.live, memory.free, memory.other].map(rounded_size);
    // The tables count whole blocks, so without this an owner could be larger than all that is live.
    let allocated = scan.coverage().blocks;
    let unwritten = allocated.saturating_sub(memory.live);
    let is_notable = unwritten > allocated / NOTABLE_UNWRITTEN_SHARE;
    let of_allocated = if is_notable && rounded_size(allocated) != live {
        format!(" (of {} allocated)", rounded_size(allocated))
    } else {
        String::new()
    };
    format!(
        "{resident} resident: {live} live{of_allocated}, {free} free but not returned, {other} other."
    )
}

/// Says how much is lost or possibly lost, that nothing is, or that this cannot be told. It also says
/// so if `main_use` is fragmentation.
fn loss_sentence(scan: &Scan<'_>, main_use: MainUse) -> String {
    let mut lost = scan.total(Verdict::Definite);
    lost += scan.total(Verdict::Indirect);
    let possible = scan.total(Verdict::Possible);
    let nothing = if scan.suppressed().blocks > 0 {
        "Beyond what is suppressed, nothing"
    } else {
        "Nothing"
    };
    let all_have_roots = scan.owners().iter().all(|owner| !owner.roots.is_empty());
    let loss = if scan.may_hide_leaks() {
        "Memory or records are missing, so what is lost cannot be told".to_owned()
    } else if lost.blocks > 0 {
        format!("{} is lost", size_and_count(lost))
    } else if possible.blocks == 0 {
        format!("{nothing} is lost")
    } else if all_have_roots {
        format!(
            "{nothing} is definitely lost, and every possible leak ({}) still has a pointer into it",
            size_and_count(possible)
        )
    } else {
        format!(
            "{nothing} is definitely lost, but up to {} may be",
            size_and_count(possible)
        )
    };
    match (main_use, lost.blocks) {
        (MainUse::Fragmentation, 0) => format!("{loss}; this is fragmentation."),
        (MainUse::Fragmentation, _) => format!("{loss}, but most of the memory is fragmentation."),
        _ => format!("{loss}."),
    }
}

/// Says what most of the memory is, if that is idle pages, overhead or memory outside the heap. For
/// idle pages and fragmentation it adds the allocator's advice on giving memory back.
fn main_use_sentences(scan: &Scan<'_>, main_use: MainUse) -> Vec<String> {
    let walker = scan.heap().walker;
    let allocator = walker.title;
    let explanation = match main_use {
        MainUse::Blocks | MainUse::Fragmentation => None,
        MainUse::IdlePages => Some(format!("free pages that {allocator} keeps for reuse")),
        MainUse::Overhead if scan.heap().findings.has_stacks() => Some(format!(
            "{allocator}'s overhead, which recording stacks adds to"
        )),
        MainUse::Overhead => Some("the allocator's overhead".to_owned()),
        MainUse::OutsideHeap => {
            Some("not from malloc, and a leak inside that is not seen".to_owned())
        }
    };
    let advice = match main_use {
        MainUse::Fragmentation => walker.fragmentation_advice,
        MainUse::IdlePages => walker.idle_advice,
        MainUse::Blocks | MainUse::Overhead | MainUse::OutsideHeap => None,
    };
    let mut sentences = Vec::new();
    sentences.extend(explanation.map(|what| format!("Most of the memory is {what}.")));
    sentences.extend(advice.map(str::to_owned));
    sentences
}

/// A sentence with the size and the first root of the largest owner, and who shares it. `None` if there
/// is no owner, or no root leads to the largest.
fn owner_sentence(scan: &Scan<'_>) -> Option<String> {
    let largest = scan.owners().first()?;
    let (first, others) = largest.roots.split_first()?;
    let sharers = match (others, largest.has_more_roots) {
        ([], false) => String::new(),
        ([only], false) => format!(", shared with {only}"),
        _ => ", shared with other roots".to_owned(),
    };
    let size = rounded_size(largest.tally.bytes);
    Some(format!(
        "The largest owner, with {size}, is {first}{sharers}."
    ))
}

/// Gives the change in the size of all blocks, and in that of the lost ones if they have grown.
fn total_growth_sentence(changes: &[Growth]) -> String {
    let total: i64 = changes.iter().map(|change| change.bytes).sum();
    let of_lost = changes
        .iter()
        .filter(|change| change.verdict >= Verdict::Indirect);
    let lost: i64 = of_lost.map(|change| change.bytes).sum();
    let size = rounded_size(total.unsigned_abs());
    let change = match total {
        0 => "take as much memory as before".to_owned(),
        1.. => format!("have grown by {size}"),
        _ => format!("have shrunk by {size}"),
    };
    let loss = if lost > 0 {
        format!(", and {} more is lost", rounded_size(lost.unsigned_abs()))
    } else {
        String::new()
    };
    format!("Since the baseline, the live blocks {change}{loss}.")
}

/// A sentence that names the root that has gained the most bytes, or says that none has grown.
/// Owners are added up by their first root, so blocks that it has only begun or ceased to share are
/// no gain.
fn owner_growth_sentence(growth: &[OwnerGrowth]) -> String {
    let mut by_first_root: IndexMap<&str, i64> = IndexMap::new();
    for change in growth {
        if let Some(root) = change.roots.first() {
            *by_first_root.entry(root).or_default() += change.bytes;
        }
    }
    match by_first_root
        .into_iter()
        .min_by_key(|&(_, bytes)| Reverse(bytes))
    {
        Some((root, bytes)) if bytes > 0 => {
            format!(
                "Of the owners, {root} has grown most, by {}.",
                rounded_size(bytes.unsigned_abs())
            )
        }
        _ => "No owner has grown.".to_owned(),
    }
}

/// Words a tally as in `1.9 MiB in 12 blocks`.
pub(super) fn size_and_count(tally: Tally) -> String {
    format!(
        "{} in {}",
        rounded_size(tally.bytes),
        counted(tally.blocks, "block")
    )
}
