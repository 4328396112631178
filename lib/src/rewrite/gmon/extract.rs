//! Takes one module out of a profile of several, since gprof reads a profile with one binary.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::address::{RuntimeAddress, StaticAddress};
use crate::diagnostic::RewriteWarning;
use crate::format::gmon::{self, Gmon, Histogram};
use crate::gmon::Run;
use crate::image::Image;
use crate::locate::Locator;
use crate::text::listed;
use crate::{Error, ErrorKind, Hint, Result, Warning};

/// The bins of an extract have gprof's smallest size, which is also the recorder's.
const BIN_WIDTH: u64 = 2;

/// The part of a run that is in one binary, at its static addresses.
pub(super) struct Extract {
    pub image: Arc<Image>,
    pub gmon: Gmon<'static>,
    pub warnings: Vec<Warning>,
}

/// Takes from `run` the samples and arcs of the binary that the user named or, with none, the only one
/// that its arcs call into, at static addresses. Callers in other modules become one outside address,
/// and a warning says what is left out. `None` if the process did not load the named binary.
pub(super) fn extract(run: &Run<'_, '_>, locator: &Locator) -> Result<Option<Extract>> {
    let Some(image) = choose_binary(run, locator)? else {
        return Ok(None);
    };
    let to_static = |address: RuntimeAddress| {
        let placed = run
            .space
            .placed_binary(run.space.module_at(address)?)
            .ok()?;
        Arc::ptr_eq(&placed.image, &image).then(|| placed.to_static(address))
    };
    let mut gmon = Gmon::new(run.file.gmon.word);
    gmon.histograms = histograms_of(run, &image, to_static)?;
    for arc in &run.file.gmon.arcs {
        if let Some(to) = to_static(arc.to) {
            let from =
                to_static(arc.from).map_or(gmon::Arc::OUTSIDE, |from| RuntimeAddress(from.0));
            let to = RuntimeAddress(to.0);
            gmon.arcs.push(gmon::Arc { from, to, ..*arc });
        }
    }
    let warning =
        left_out(run, &gmon, &image).map(|warning| warning.about(run.file.path.display()));
    Ok(Some(Extract {
        image,
        gmon,
        warnings: Vec::from_iter(warning),
    }))
}

/// The one binary to extract: of those given, the one that the run loaded or, with none given, the
/// one that its arcs call into. `None` if no given binary was loaded, and an error if there is no
/// single choice.
fn choose_binary(run: &Run<'_, '_>, locator: &Locator) -> Result<Option<Arc<Image>>> {
    let given = locator.binaries.given();
    let mut images: Vec<&Arc<Image>> = Vec::new();
    let modules = if given.is_empty() {
        let arcs = run.file.gmon.arcs.iter();
        arcs.filter_map(|arc| run.space.module_at(arc.to)).collect()
    } else {
        Vec::from_iter(0..run.space.modules().len())
    };
    for module in modules {
        if (given.is_empty() || run.space.is_given(module))
            && let Ok(placed) = run.space.placed_binary(module)
            && !images.iter().any(|known| Arc::ptr_eq(known, &placed.image))
        {
            images.push(&placed.image);
        }
    }
    match images[..] {
        [only] => Ok(Some(Arc::clone(only))),
        [] if !given.is_empty() => Ok(None),
        [] => Err(several_modules_error(
            run.placements.iter().filter_map(|at| at.path.as_ref()),
        )),
        _ => Err(several_modules_error(
            images.iter().map(|image| image.path().display()),
        )),
    }
}

/// The error that asks the user to choose one of the modules at `paths`.
fn several_modules_error(paths: impl Iterator<Item = impl ToString>) -> Error {
    let cause = format!(
        "it is of a whole process, and gprof reads one module at a time; it covers {}",
        listed(paths, 8)
    );
    Error::usage(cause).with_hint(Hint::ChooseModule)
}

/// Puts the run's samples of `image` into histograms of two-byte bins at static addresses. They
/// cover all of its code, sampled or not, so that the extracts of several runs can be merged, and
/// are repeated where a bin overflows. There are none if the run has none.
fn histograms_of(
    run: &Run<'_, '_>,
    image: &Image,
    to_static: impl Fn(RuntimeAddress) -> Option<StaticAddress>,
) -> Result<Vec<Histogram<'static>>> {
    let Some(first) = run.file.gmon.histograms.first() else {
        return Ok(Vec::new());
    };
    let mut samples = BTreeMap::<u64, u64>::new();
    for (address, count) in run.sampled_bins() {
        if let Some(address) = to_static(address) {
            *samples.entry(address.0).or_default() += u64::from(count);
        }
    }
    let mut histograms = Vec::new();
    for (low, high) in code_ranges(image)? {
        let inside = samples.range(low..high);
        let counts: Vec<_> = inside
            .map(|(address, &count)| (((address - low) / BIN_WIDTH) as usize, count))
            .collect();
        let header = Histogram {
            low: RuntimeAddress(low),
            high: RuntimeAddress(high),
            bytes: Vec::new().into(),
            ..*first
        };
        histograms.extend(header.repeated_to_hold(((high - low) / BIN_WIDTH) as usize, &counts)?);
    }
    Ok(histograms)
}

/// The start and end of each stretch of code, in whole bins. Sections, or a listing's functions,
/// that are within 4 KiB of each other are one stretch. More than 2 GiB in all is an error.
fn code_ranges(image: &Image) -> Result<Vec<(u64, u64)>> {
    const WIDEST_GAP: u64 = 4096;
    const MOST_CODE: u64 = 2 << 30;
    let functions = image.functions().iter().map(|function| &function.range);
    let listed = functions.filter(|_| image.is_listing());
    let mut ranges: Vec<(u64, u64)> = Vec::new();
    for code in image.code.iter().chain(listed) {
        let low = code.start.0 / BIN_WIDTH * BIN_WIDTH;
        let high = code.end.0.saturating_add(BIN_WIDTH - 1) / BIN_WIDTH * BIN_WIDTH;
        match ranges.last_mut() {
            Some((_, end)) if low <= end.saturating_add(WIDEST_GAP) => *end = high.max(*end),
            _ => ranges.push((low, high)),
        }
    }
    if ranges.iter().map(|(low, high)| high - low).sum::<u64>() > MOST_CODE {
        let cause = format!(
            "{} claims more than the limit of 2 GiB of code",
            image.name()
        );
        return Err(Error::new(ErrorKind::Limit, cause));
    }
    Ok(ranges)
}

/// Warns of the samples and arcs of `run` that the extract lacks, and of the calls from other
/// modules, which gprof will ignore. `None` if there are none.
fn left_out(run: &Run<'_, '_>, extract: &Gmon<'_>, image: &Image) -> Option<Warning> {
    let samples = run.samples() - extract.samples();
    let arcs = run.file.gmon.arcs.len() - extract.arcs.len();
    let from_outside = extract
        .arcs
        .iter()
        .filter(|arc| arc.from == gmon::Arc::OUTSIDE);
    let calls = from_outside
        .map(|arc| arc.count)
        .fold(0, u64::saturating_add);
    if samples == 0 && arcs == 0 && calls == 0 {
        return None;
    }
    let kept = image.name().to_string();
    Some(Warning::new(RewriteWarning::OtherModules {
        kept,
        samples,
        arcs,
        calls,
    }))
}
