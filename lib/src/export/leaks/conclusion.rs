//! The sentences that an answer starts with.

use std::cmp::Reverse;

use indexmap::IndexMap;

use crate::heap::Tally;
use crate::leak::{MemoryUse, OwnerGrowth, Scan, Verdict};
use crate::text::counted;

/// With less free memory than this, nobody needs to hear of fragmentation. An allocator keeps some
/// in hand.
const NOTABLE_FREE_MEMORY: u64 = 8 << 20;

/// Says where the `memory` of a `scan` is, what is lost, and who holds or has gained the most.
pub(super) fn conclusion(
    scan: &Scan<'_>,
    memory: &MemoryUse,
    growth: Option<&[OwnerGrowth]>,
) -> String {
    let is_fragmented = memory.free >= NOTABLE_FREE_MEMORY && memory.free > memory.resident / 2;
    let mut sentences = vec![memory_sentence(memory), loss_sentence(scan, is_fragmented)];
    match growth {
        Some(growth) => sentences.push(growth_sentence(growth)),
        None if is_fragmented => {}
        None => sentences.extend(owner_sentence(scan)),
    }
    sentences.join(" ")
}

fn memory_sentence(memory: &MemoryUse) -> String {
    let [resident, live, free, other] =
        [memory.resident, memory.live, memory.free, memory.other].map(rounded_size);
    format!("{resident} resident: {live} live, {free} free but not returned, {other} other.")
}

fn loss_sentence(scan: &Scan<'_>, is_fragmented: bool) -> String {
    let lost: Tally = [Verdict::Definite, Verdict::Indirect]
        .map(|verdict| scan.total(verdict))
        .into_iter()
        .sum();
    let possible = scan.total(Verdict::Possible);
    let nothing = if scan.suppressed().blocks > 0 {
        "Beyond what is suppressed, nothing"
    } else {
        "Nothing"
    };
    let loss = if scan.may_hide_leaks() {
        "Memory or records are missing, so what is lost cannot be told".to_owned()
    } else if lost.blocks > 0 {
        format!("{} is lost", amount(lost))
    } else if possible.blocks > 0 {
        format!(
            "{nothing} is lost for certain, and {} possibly",
            amount(possible)
        )
    } else {
        format!("{nothing} is lost")
    };
    match (is_fragmented, lost.blocks) {
        (false, _) => format!("{loss}."),
        (true, 0) => format!("{loss}; this is fragmentation."),
        (true, _) => format!("{loss}, but most of the memory is fragmentation."),
    }
}

fn owner_sentence(scan: &Scan<'_>) -> Option<String> {
    let largest = scan
        .owners()
        .first()
        .filter(|owner| !owner.roots.is_empty())?;
    let size = rounded_size(largest.tally.bytes);
    Some(format!(
        "The largest owner, with {size}, is {}.",
        largest.name()
    ))
}

/// Names the root that has gained most. Blocks that it has only begun or ceased to share are no gain.
fn growth_sentence(growth: &[OwnerGrowth]) -> String {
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
                "Since the baseline, {root} has grown most, by {}.",
                rounded_size(bytes.unsigned_abs())
            )
        }
        _ => "No owner has grown since the baseline.".to_owned(),
    }
}

fn amount(tally: Tally) -> String {
    format!(
        "{} in {}",
        rounded_size(tally.bytes),
        counted(tally.blocks, "block")
    )
}

/// A size as a sentence gives it: `312 B`, `1.9 MiB`, `193 MiB`.
fn rounded_size(bytes: u64) -> String {
    const UNITS: [&str; 5] = ["B", "KiB", "MiB", "GiB", "TiB"];
    let power = (bytes.max(1).ilog(1024) as usize).min(UNITS.len() - 1);
    let size = bytes as f64 / 1024f64.powi(power as i32);
    let decimals = usize::from(power > 0 && size < 10.0);
    format!("{size:.decimals$} {}", UNITS[power])
}
