//! The flat profile.

use std::cmp::Reverse;
use std::io::{self, Write};

use super::line::Line;
use super::listing::{Entry, Listing};
use crate::text::{printable, shortened};

const PREFIXES: [(&str, f64); 8] = [
    ("G", 1e-9),
    ("M", 1e-6),
    ("K", 1e-3),
    (" ", 1.0),
    ("m", 1e3),
    ("u", 1e6),
    ("n", 1e9),
    ("p", 1e12),
];

/// The entries of the flat profile, which are those with a self cost or a call, sorted by self cost,
/// then calls, then name.
fn order<'a>(listing: &'a Listing<'a>) -> Vec<&'a Entry<'a>> {
    let entries = listing.entries.iter();
    let shown = entries.filter(|entry| entry.own > 0.0 || entry.calls > 0);
    // The bits of a number that is not negative order as the number does.
    let key = |entry: &Entry<'_>| Reverse((entry.own.to_bits(), entry.calls as u64));
    let mut keyed: Vec<_> = shown.map(|at| ((key(at), &*at.name), at)).collect();
    keyed.sort_unstable_by_key(|&(key, _)| key);
    keyed.into_iter().map(|(_, entry)| entry).collect()
}

/// Writes gprof's flat profile: a line for each function, with its self cost, its calls and its
/// cost per call.
pub(super) fn write(listing: &Listing<'_>, out: &mut dyn Write) -> io::Result<()> {
    let entries = order(listing);
    // The costliest call sets the unit.
    let called = entries.iter().filter(|entry| entry.calls > 0);
    let costliest =
        (called.map(|entry| (entry.own + entry.children) / entry.calls as f64)).fold(0.0, f64::max);
    let (prefix, scale) = (PREFIXES.into_iter())
        .find(|(_, scale)| costliest * scale >= 1.0)
        .unwrap_or((" ", 1.0));
    heading(listing, prefix, out)?;

    let (mut line, mut so_far) = (Line::default(), 0.0);
    for entry in entries {
        so_far += entry.own;
        line.fixed(listing.percent(entry.own), 6, 2);
        line.spaces(1).fixed(so_far, 9, 2);
        line.spaces(1).fixed(entry.own, 8, 2);
        if entry.calls > 0 {
            let each = scale / entry.calls as f64;
            line.spaces(1).count(entry.calls, 8);
            line.spaces(1).fixed(entry.own * each, 8, 2);
            line.spaces(1)
                .fixed((entry.own + entry.children) * each, 8, 2);
        } else {
            line.spaces(27);
        }
        line.spaces(2).text(&entry.name).end().flush(out)?;
    }
    writeln!(out, "\x0c")
}

/// Writes the lines above the flat profile: its title, what one sample counts as, a remark if there
/// is no time at all, and the column headings. `prefix` is that of the unit of a call's time, such
/// as `m`.
fn heading(listing: &Listing<'_>, prefix: &str, out: &mut dyn Write) -> io::Result<()> {
    let unit = printable(listing.unit);
    writeln!(out, "Flat profile:\n")?;
    if let Some(tick) = listing.tick() {
        writeln!(out, "Each sample counts as {} {unit}.", tick as f32)?;
    }
    if listing.total == 0.0 {
        writeln!(out, " no time accumulated\n")?;
    }
    let each = format!("{prefix}{}/call", unit.chars().next().unwrap_or('s'));
    let unit = shortened(&unit, 8);
    writeln!(
        out,
        "  %   cumulative   self              self     total           "
    )?;
    writeln!(
        out,
        " time {unit:>9} {unit:>9}    calls {each:>8} {each:>8}  name    "
    )
}
