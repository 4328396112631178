//! Fits records into the dialect that they will be written in.

use crate::address::Width;
use crate::diagnostic::{ObstacleToBsd, RewriteWarning};
use crate::format::gmon::{Dialect, Gmon, Layout, USUAL_RATE};
use crate::{Error, ErrorKind, Hint, Result, Warning};

/// Converts `gmon` to the `wanted` dialect, splitting call counts that are too wide and warning of a rate
/// that is dropped or supplied. It is an error if that dialect cannot hold it, or is `LD_PROFILE`'s. With
/// none wanted it keeps its own or, if that would lose something, becomes GNU with a warning.
pub(super) fn convert<'a>(
    mut gmon: Gmon<'a>,
    wanted: Option<Dialect>,
    warnings: &mut Vec<Warning>,
) -> Result<Gmon<'a>> {
    let mut dialect = wanted.unwrap_or(gmon.dialect);
    if dialect == Dialect::Shobj {
        return Err(Error::usage(
            "gprof cannot read the LD_PROFILE dialect; convert to gnu",
        ));
    }
    if let Some(obstacle) =
        obstacle_to_bsd(&gmon, wanted.is_some()).filter(|_| dialect != Dialect::Gnu)
    {
        if wanted.is_some() {
            let cause = format!("the {dialect} dialect cannot hold this profile: {obstacle}");
            return Err(Error::new(ErrorKind::Unsupported, cause).with_hint(Hint::ConvertToGnu));
        }
        warnings.push(Warning::new(RewriteWarning::WrittenAsGnu(obstacle)));
        dialect = Dialect::Gnu;
    }
    gmon.split_arcs(match dialect {
        Dialect::Gnu => Width::Bits32,
        _ => gmon.word.width,
    })?;
    if dialect != gmon.dialect {
        convert_rate(&mut gmon, dialect, warnings);
        (gmon.dialect, gmon.layout) = (dialect, Layout::default());
    }
    gmon.layout.wide_block_lengths = false;
    Ok(gmon)
}

/// The first thing that keeps the BSD dialects from holding `gmon`: not having just one histogram,
/// a unit other than seconds, basic blocks, or call counts too wide to keep or to split. `None` if
/// they can hold it.
fn obstacle_to_bsd(gmon: &Gmon<'_>, may_split_arcs: bool) -> Option<ObstacleToBsd> {
    let blocks = gmon.blocks().count();
    // A Win64 file with counts past 32 bits would lose them as padding when it is read again.
    let overflows =
        gmon.has_high_halves() && (gmon.word.width == Width::Bits32 || gmon.has_narrow_counts);
    Some(match &gmon.histograms[..] {
        [] => ObstacleToBsd::NoHistogram,
        [first, second, ..] if first.low == second.low => ObstacleToBsd::BinOverflows,
        [_, _, ..] => ObstacleToBsd::Histograms(gmon.histograms.len()),
        [only] if only.unit() != "seconds" => ObstacleToBsd::Unit(only.unit().to_string()),
        _ if blocks > 0 => ObstacleToBsd::BasicBlocks(blocks),
        _ if overflows && (!may_split_arcs || gmon.has_narrow_counts) => {
            ObstacleToBsd::CallCountOverflows
        }
        _ => return None,
    })
}

/// Warns of each unusual sampling rate that the old BSD `dialect` has no room for. For any dialect
/// that states a rate, it gives the usual one to each histogram that has none, and warns of that.
fn convert_rate(gmon: &mut Gmon<'_>, dialect: Dialect, warnings: &mut Vec<Warning>) {
    for histogram in &mut gmon.histograms {
        match (histogram.rate(), dialect) {
            (Some(rate), Dialect::Bsd) if rate != USUAL_RATE => {
                warnings.push(Warning::new(RewriteWarning::RateDropped { rate }));
            }
            (None, Dialect::Bsd44 | Dialect::Gnu) => {
                histogram.rate = USUAL_RATE;
                warnings.push(Warning::new(RewriteWarning::RateSupplied {
                    rate: USUAL_RATE,
                }));
            }
            _ => {}
        }
    }
}
