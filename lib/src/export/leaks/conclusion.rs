//! The sentences that an answer starts with.

use super::largest_part::{LargestPart, description, lost_parts, python_sentence};
use crate::heap::Tally;
use crate::leak::{Growth, MemoryUse, OtherMemory, OwnerGrowth, Scan, Verdict};
use crate::text::{counted, rounded_size};

/// The full size of the live blocks is given too if one byte in this many of them was never written.
const NOTABLE_UNWRITTEN_SHARE: u64 = 50;
/// The largest owner is named if it has one byte in this many of the resident memory.
const NOTABLE_OWNER_SHARE: u64 = 20;

/// Says where the `memory` of a `scan` is, what is lost, and who holds or has gained the most. The
/// `changes` are those of the groups and of the owners since a baseline. If the largest part of the memory is
/// not live blocks, it also says what that is, and what would help.
pub(super) fn conclusion(
    scan: &Scan<'_>,
    memory: &MemoryUse,
    other: &[OtherMemory],
    changes: Option<(&[Growth], Option<&[OwnerGrowth]>)>,
) -> String {
    let largest = LargestPart::of(scan, memory, other);
    let mut sentences = vec![memory_sentence(scan, memory)];
    if let Some((groups, owners)) = changes {
        sentences.push(total_growth_sentence(groups));
        sentences.extend(owners.map(owner_growth_sentence));
    }
    let (loss, explanation) = (
        loss_sentence(scan, largest, other),
        largest.sentences(scan, memory),
    );
    match largest {
        LargestPart::Other(_) => sentences.extend(explanation.into_iter().chain([loss])),
        _ => sentences.extend([loss].into_iter().chain(explanation)),
    }
    let has_been_said =
        |part: &&OtherMemory| matches!(largest, LargestPart::Other(it) if it.kind == part.kind);
    let also_lost = lost_parts(other).filter(|part| !has_been_said(part));
    sentences.extend(also_lost.map(|part| format!("There is also {}.", description(scan, part))));
    sentences.extend(python_sentence(other));
    sentences.extend(owner_sentence(scan, memory).filter(|_| changes.is_none()));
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
/// so if the `largest` part of the memory is fragmentation.
fn loss_sentence(scan: &Scan<'_>, largest: LargestPart<'_>, other: &[OtherMemory]) -> String {
    let mut lost = scan.total(Verdict::Definite);
    lost += scan.total(Verdict::Indirect);
    let possible = scan.total(Verdict::Possible);
    let nothing = if scan.suppressed().blocks > 0 {
        "Beyond what is suppressed, nothing"
    } else if largest.is_unseen() || lost_parts(other).next().is_some() {
        "No block from malloc"
    } else if scan.check_whole().is_err() {
        "Nothing that could be read"
    } else {
        "Nothing"
    };
    let all_have_roots = scan.owners().iter().all(|owner| !owner.roots.is_empty());
    let loss = if scan.may_miss_definite_leaks() {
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
    match (largest, lost.blocks) {
        (LargestPart::Fragmentation, 0) => format!("{loss}; this is fragmentation."),
        (LargestPart::Fragmentation, _) => {
            format!("{loss}, but the largest part of the memory is fragmentation.")
        }
        _ => format!("{loss}."),
    }
}

/// A sentence with the size and the first root of the largest owner, and who shares it. `None` if there
/// is no owner that matters beside the rest of the `memory`, or no root leads to the largest.
fn owner_sentence(scan: &Scan<'_>, memory: &MemoryUse) -> Option<String> {
    let largest = (scan.owners().first())
        .filter(|owner| owner.tally.bytes >= memory.resident / NOTABLE_OWNER_SHARE)?;
    if largest.roots.len() > OwnerGrowth::MOST_NAMED_ROOTS {
        let (size, roots) = (rounded_size(largest.tally.bytes), largest.roots.len());
        return Some(format!(
            "The largest owner, with {size}, is at least {roots} roots together."
        ));
    }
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

/// A sentence with the first owner of `growth` and the place of most of its gain, or one that says that no owner has grown.
fn owner_growth_sentence(growth: &[OwnerGrowth]) -> String {
    let of_first = growth.chunk_by(|one, next| one.roots == next.roots).next();
    let bytes: i64 = of_first.into_iter().flatten().map(|it| it.bytes).sum();
    let Some(most) = growth.first().filter(|_| bytes > 0) else {
        return "No owner has grown.".to_owned();
    };
    let size = rounded_size(bytes.unsigned_abs());
    let owner = match &most.roots[..] {
        [] => format!("The blocks that no root leads to have grown most, by {size}"),
        roots if roots.len() > OwnerGrowth::MOST_NAMED_ROOTS => {
            format!(
                "At least {} roots share the largest growth, of {size}",
                roots.len()
            )
        }
        [first, ..] => format!("Of the owners, {first} has grown most, by {size}"),
    };
    match most.place().filter(|_| most.bytes > bytes / 2) {
        Some(place) if most.container.is_some() => format!("{owner}, in {place}."),
        Some(place) => format!("{owner}: {} → {place}.", most.roots[0]),
        None => format!("{owner}."),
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
