//! The functions that gprof passes over, and the listing that makes it see them.

use super::merge::StaticRun;
use crate::address::StaticAddress;
use crate::image::Container;

/// Counts the calls of static functions, if the run is of a PE file. binutils marks only a global
/// COFF symbol as a function, and gprof moves a callee back to the last symbol with that mark.
pub(super) fn calls_of_pe_statics(run: &StaticRun<'_>) -> u64 {
    let Some(image) = run
        .image
        .as_ref()
        .filter(|image| image.container == Container::Pe && image.has_own_symbols())
    else {
        return 0;
    };
    // Arcs reach their callees in no order, and a search among only these stays in the cache.
    let functions = image.functions().iter();
    let statics: Vec<_> = functions
        .filter(|function| !image.symbol_of(function).is_global())
        .map(|function| function.range.clone())
        .collect();
    let mut calls: u64 = 0;
    for arc in &run.gmon.arcs {
        let callee = StaticAddress(arc.to.0);
        let next = statics.get(statics.partition_point(|range| range.end <= callee));
        if next.is_some_and(|range| range.contains(&callee)) {
            calls = calls.saturating_add(arc.count);
        }
    }
    calls
}

/// A listing of the functions of the run's binary, for `gprof -S`, if gprof would otherwise give the
/// calls or the time of one to the function before it. It does that to the static functions of a PE file,
/// and to the parts and copies that a compiler makes, such as `f.part.0`.
pub(super) fn names_for_gprof(run: &StaticRun<'_>) -> Option<String> {
    let image = run
        .image
        .as_ref()
        .filter(|it| it.has_own_symbols() && !it.is_listing())?;
    let is_passed_over = |address: u64| {
        image
            .function_at(StaticAddress(address))
            .is_some_and(|function| {
                let symbol = image.symbol_of(function);
                let mut suffixes = symbol.name().split('.').skip(1);
                let is_known =
                    |it: &str| ["clone", "constprop"].contains(&it) || it.parse::<u32>().is_ok();
                !symbol.is_global() && (image.container == Container::Pe || !suffixes.all(is_known))
            })
    };
    let sampled = run.gmon.histograms.iter().flat_map(|histogram| {
        let last_byte = |(bin, _)| histogram.bin_offsets(bin).end.saturating_sub(1);
        histogram
            .hits()
            .map(move |hit| histogram.low.0.wrapping_add(last_byte(hit)))
    });
    let mut addresses = run.gmon.arcs.iter().map(|arc| arc.to.0).chain(sampled);
    addresses.any(is_passed_over).then(|| {
        let functions = image.functions().iter();
        let starts = functions.map(|it| (it.range.start, image.symbol_of(it).name()));
        // gprof takes a function to end where the next one starts.
        let end = image
            .functions()
            .last()
            .map(|last| (last.range.end, "end_of_code"));
        let line = |(start, name): (StaticAddress, &str)| format!("{:016x} T {name}\n", start.0);
        starts.chain(end).map(line).collect()
    })
}
