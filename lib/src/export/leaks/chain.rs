//! The chain of pointers to one block, as text.

use std::io::{self, Write};

use crate::leak::{Chain, Disguise, Link, Verdict};
use crate::text::{counted, printable};

/// The number of links that are shown at each end of a long chain.
const SHOWN_LINKS_AT_EACH_END: usize = 12;

/// Writes the verdict of the chain's last block, then the root and each pointer on the way to it.
/// The middle of a long chain is left out.
pub(super) fn write_chain(out: &mut dyn Write, chain: &Chain) -> io::Result<()> {
    let Some(goal) = chain.links.last() else {
        return Ok(());
    };
    writeln!(out, "{} is {}", goal.address, verdict_phrase(chain))?;
    if let Some(root) = &chain.root {
        writeln!(out, "  {}", printable(root))?;
    }
    let hidden = SHOWN_LINKS_AT_EACH_END..chain.links.len().saturating_sub(SHOWN_LINKS_AT_EACH_END);
    for (index, link) in chain.links.iter().enumerate() {
        if !hidden.contains(&index) {
            writeln!(out, "  {}{}", pointer_text(chain, index), block_text(link))?;
        } else if index == hidden.start {
            let count = (hidden.len() + chain.omitted_links) as u64;
            writeln!(out, "  … {} …", counted(count, "more block"))?;
        }
    }
    Ok(())
}

/// The words after "ADDRESS is": the verdict of the chain's last block, and the reason for it.
fn verdict_phrase(chain: &Chain) -> &'static str {
    match chain.verdict {
        None => "a suppressed leak",
        Some(Verdict::Reachable) => "reachable:",
        Some(Verdict::Possible) if chain.root.is_none() => {
            "possibly lost: no root leads to it, but the heap or the core is incomplete"
        }
        Some(Verdict::Possible) if chain.links.iter().any(|link| link.disguise.is_some()) => {
            "possibly lost, as every chain has an interior or a disguised pointer:"
        }
        Some(Verdict::Possible) => "possibly lost, as every chain has an interior pointer:",
        Some(Verdict::Indirect) => "indirectly lost, through a block that is definitely lost:",
        Some(Verdict::Definite) => "definitely lost: no root leads to it",
    }
}

/// Says where the pointer to the link at `index` is: in the link before it, or in the root. The text is
/// a prefix such as `at +8 (tagged) -> `, with the field's name if that is known.
fn pointer_text(chain: &Chain, index: usize) -> String {
    let link = &chain.links[index];
    let disguise = match link.disguise {
        None => "",
        Some(Disguise::Tagged) => "(tagged) ",
        Some(Disguise::Unaligned) => "(unaligned) ",
        Some(Disguise::InCode) => "(an operand) ",
    };
    if let Some(field) = &link.field {
        return format!("at {} {disguise}-> ", printable(field));
    }
    match (link.pointer_at, chain.links[..index].last()) {
        (Some(at), Some(holder)) => format!("at +{} {disguise}-> ", at.0 - holder.address.0),
        (Some(at), None) => format!("at {at} {disguise}-> "),
        (None, _) if chain.root.is_some() => format!("{disguise}-> "),
        (None, _) => String::new(),
    }
}

/// Describes where a link points, as in `8 bytes into 0x5000 (32 bytes, NAME)`.
fn block_text(link: &Link) -> String {
    let mut text = String::new();
    if link.offset > 0 {
        text += &format!("{} into ", counted(link.offset, "byte"));
    }
    text += &format!("{} ({}", link.address, counted(link.size, "byte"));
    if let Some(name) = &link.name {
        text += &format!(", {}", printable(name));
    }
    text + ")"
}
