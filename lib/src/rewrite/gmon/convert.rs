//! Fits records into the dialect that they will be written in.

use crate::address::Width;
use crate::diagnostic::{ObstacleToBsd, RewriteWarning};
use crate::format::gmon::{Dialect, Gmon, Layout, USUAL_RATE};
use crate::{Error, ErrorKind, Hint, Result, Warning};

/// Converts to `wanted`; with none, stays in the dialect unless that would lose something.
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

/// Returns what keeps the BSD dialects from holding `gmon`.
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

/// Warns where `dialect` has no room for the rate, and supplies one where it demands one.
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
