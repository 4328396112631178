//! A scan's answer for a person.

use std::io::{self, Write};

use gmonfix::leak::{Chain, Coverage, Growth, Link, Verdict};
use gmonfix::profile::Unit;
use gmonfix::text::{counted, grouped, printable};

use super::answer::{Answer, Blocks, Row};
use super::columns;

/// The frames of a stack, and the links at each end of a long chain, that are shown.
const FRAMES: usize = 8;
const LINKS: usize = 12;

/// `top` is the most rows in a table, or 0 for all.
pub(super) fn write(
    out: &mut dyn Write,
    answer: &Answer<'_>,
    top: Option<usize>,
) -> io::Result<()> {
    let most = |usual| top.map_or(usual, |top| if top == 0 { usize::MAX } else { top });
    answer.heading.write(out)?;
    if let Some(chain) = &answer.why {
        return why(out, chain);
    }
    coverage(out, answer.coverage)?;
    let totals = answer
        .summary
        .iter()
        .rev()
        .map(|(verdict, tally)| (verdict.to_string(), tally));
    let suppressed =
        (answer.suppressed.blocks > 0).then(|| ("suppressed".to_owned(), &answer.suppressed));
    let totals = totals
        .chain(suppressed)
        .map(|(name, tally)| vec![grouped(tally.blocks), grouped(tally.bytes), name]);
    columns::write(out, &["blocks", "bytes", "verdict"], totals)?;

    let titles = [
        "verdict",
        "blocks",
        "bytes",
        "keeps alive",
        "example",
        "group",
    ];
    match &answer.report {
        Some(report) => write!(out, "\n{report}")?,
        None => table(out, &titles, &answer.groups, most(20), group)?,
    }
    table(
        out,
        &["blocks", "bytes", "held by"],
        &answer.roots,
        most(10),
        |root| {
            vec![vec![
                grouped(root.tally.blocks),
                grouped(root.tally.bytes),
                root.name.clone(),
            ]]
        },
    )?;
    match answer.growth.as_deref() {
        Some([]) => writeln!(out, "\nnothing has changed since the baseline")?,
        Some(changes) => table(
            out,
            &["verdict", "blocks", "bytes", "change since the baseline"],
            changes,
            most(20),
            growth,
        )?,
        None => {}
    }
    if let Some(Blocks(scan)) = answer.blocks {
        writeln!(out, "\n{:>18}  {:>13}  verdict", "address", "size")?;
        for block in scan.blocks() {
            writeln!(
                out,
                "{:>#18x}  {:>13}  {}",
                block.address.0,
                grouped(block.size),
                block.verdict
            )?;
        }
    }
    Ok(())
}

fn table<T>(
    out: &mut dyn Write,
    titles: &[&str],
    items: &[T],
    top: usize,
    rows: impl Fn(&T) -> Vec<Vec<String>>,
) -> io::Result<()> {
    if items.is_empty() {
        return Ok(());
    }
    let hidden = (items.len() > top).then(|| {
        vec![format!(
            "… and {} more; --top 0 shows all",
            grouped((items.len() - top) as u64)
        )]
    });
    columns::write(
        out,
        titles,
        items.iter().take(top).flat_map(rows).chain(hidden),
    )
}

fn coverage(out: &mut dyn Write, coverage: &Coverage) -> io::Result<()> {
    let size = |bytes: u64| Unit::Bytes.format(bytes as f64);
    writeln!(
        out,
        "scanned {} of roots and {} of blocks",
        size(coverage.roots),
        size(coverage.blocks)
    )?;
    let skipped = [
        (coverage.allocator, "free or the allocator's"),
        (coverage.read_only, "code and read-only"),
        (coverage.unused_stack, "unused stack"),
        (coverage.unwritten, "never written"),
        (coverage.missing, "missing from the core"),
    ];
    let skipped = skipped.into_iter().filter(|&(bytes, _)| bytes > 0);
    let skipped: Vec<_> = skipped
        .map(|(bytes, reason)| format!("{} {reason}", size(bytes)))
        .collect();
    writeln!(out, "skipped {}", skipped.join(", "))
}

fn group(Row { group, preview }: &Row<'_>) -> Vec<Vec<String>> {
    let name = match group.class.as_ref().filter(|&class| *class != group.name) {
        Some(class) => format!("{} ({class})", group.name),
        None => group.name.clone(),
    };
    let numbers = [group.tally.blocks, group.tally.bytes, group.retained_bytes].map(grouped);
    let first = [
        &[group.verdict.to_string()][..],
        &numbers,
        &[group.example.to_string(), name],
    ]
    .concat();
    let preview = preview
        .iter()
        .map(|preview| vec![format!("  |{}|", preview.text)]);
    std::iter::once(first)
        .chain(stack(&group.stack))
        .chain(preview)
        .collect()
}

fn growth(growth: &Growth) -> Vec<Vec<String>> {
    let signed = |number: i64| {
        format!(
            "{}{}",
            if number < 0 { '-' } else { '+' },
            grouped(number.unsigned_abs())
        )
    };
    let first = vec![
        growth.verdict.to_string(),
        signed(growth.blocks),
        signed(growth.bytes),
        growth.name.clone(),
    ];
    std::iter::once(first).chain(stack(&growth.stack)).collect()
}

fn stack(frames: &[String]) -> impl Iterator<Item = Vec<String>> {
    let shown = frames
        .iter()
        .take(FRAMES)
        .map(|frame| format!("  at {frame}"));
    shown
        .chain((frames.len() > FRAMES).then(|| "  …".to_owned()))
        .map(|line| vec![line])
}

fn why(out: &mut dyn Write, chain: &Chain) -> io::Result<()> {
    let Some(goal) = chain.links.last() else {
        return Ok(());
    };
    let reason = match (chain.verdict, &chain.root) {
        (None, _) => "a suppressed leak",
        (Some(Verdict::Reachable), _) => "reachable:",
        (Some(Verdict::Possible), Some(_)) => {
            "possibly lost, as every chain has an interior pointer:"
        }
        (Some(Verdict::Possible), None) => {
            "possibly lost: no root leads to it, but the heap or the core is incomplete"
        }
        (Some(Verdict::Indirect), _) => "indirectly lost, through a block that is definitely lost:",
        (Some(Verdict::Definite), _) => "definitely lost: no root leads to it",
    };
    writeln!(out, "\n{} is {reason}", goal.address)?;
    if let Some(root) = &chain.root {
        writeln!(out, "  {}", printable(root))?;
    }
    let hidden = LINKS..chain.links.len().saturating_sub(LINKS);
    for (index, link) in chain.links.iter().enumerate() {
        if !hidden.contains(&index) {
            writeln!(
                out,
                "  {}",
                step(
                    link,
                    index.checked_sub(1).map(|before| &chain.links[before]),
                    chain.root.is_some()
                )
            )?;
        } else if index == hidden.start {
            writeln!(out, "  … {} …", counted(hidden.len() as u64, "more block"))?;
        }
    }
    Ok(())
}

fn step(link: &Link, holder: Option<&Link>, has_root: bool) -> String {
    let from = match (link.pointer_at, holder) {
        (Some(place), Some(holder)) => format!("at +{} -> ", place.0 - holder.address.0),
        (Some(place), None) => format!("at {place} -> "),
        (None, _) => (if has_root { "-> " } else { "" }).to_owned(),
    };
    let into = if link.offset > 0 {
        format!("{} into ", counted(link.offset, "byte"))
    } else {
        String::new()
    };
    let name = link
        .name
        .as_deref()
        .map(|name| format!(", {}", printable(name)));
    let size = counted(link.size, "byte");
    format!(
        "{from}{into}{} ({size}{})",
        link.address,
        name.unwrap_or_default()
    )
}
