//! Cost by module, with that of a call-counting profiler itself apart.

use super::bounds::Bounds;
use super::call_bounds::Estimates;
use super::functions::{FunctionTable, Row};
use super::sums::{Change, SideSample, largest_first, sum_by};
use crate::gmon::is_profiler_function;
use crate::profile::{Function, Module, Profile};

/// What the functions of one module cost themselves or, with a baseline, how that changed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ModuleCost<'a> {
    /// The module; `None` for code that is in none.
    pub module: Option<&'a Module>,
    /// One value for each of [`Report::metrics`](super::Report::metrics).
    pub own: Vec<f64>,
    /// Its cost in the baseline, if there is one.
    pub old: Option<Vec<f64>>,
    /// How its cost changed, if there is a baseline.
    pub change: Option<Change>,
    /// How its cost changed in each metric. It is empty if there is no baseline.
    #[cfg_attr(not(feature = "exports"), expect(dead_code))]
    pub(crate) changes: Vec<Change>,
    /// The bounds of `own` in the metric that is shown, if a filter or a hidden function has made own
    /// costs estimates.
    pub bounds: Option<Bounds>,
}

/// Where the time of a gmon.out went. Its parts add up to the report's total.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TimeByModule<'a> {
    /// The modules that took any, the costliest first. The profiler's functions are not counted here.
    pub modules: Vec<ModuleCost<'a>>,
    /// The profiler's own functions that took any: `mcount` and its helpers, or the recorder.
    pub profiler_functions: Vec<Row<'a>>,
    /// The sum of those, for each of [`Report::metrics`](super::Report::metrics).
    pub profiler: Vec<f64>,
    /// How that sum changed in each metric. It is empty if there is no baseline or no such function.
    pub(crate) profiler_changes: Vec<Change>,
}

/// Whose own cost a sample is.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Owner<'a> {
    Module(Option<&'a Module>),
    Profiler,
}

/// Whether `function` is one of the profiler that counted the calls of `profile`, and so of no module.
pub(crate) fn is_profiling_itself(profile: &Profile, function: &Function) -> bool {
    profile.arcs().is_some() && is_profiler_function(&function.name)
}

/// Adds up the own cost of each module, the costliest first, and leaves out those with none. The
/// profiler's functions, such as `mcount`, count for no module, and are listed and added up apart.
pub(super) fn time_by_module<'a>(
    functions: FunctionTable<'a>,
    estimates: Estimates<'a>,
) -> TimeByModule<'a> {
    let sides = functions.sides;
    let owner_of = |sample: SideSample<'a>| {
        // A function may have moved to another module, so each side is asked for its own.
        let function = &sample.profile[sample.function()?];
        Some(if is_profiling_itself(sides.profile, function) {
            Owner::Profiler
        } else {
            Owner::Module(function.module.map(|module| &sample.profile[module]))
        })
    };
    let (owners, sums) = sum_by(sides, owner_of);
    let bounds = estimates.parts(sides, owners.len(), |it| {
        owners.get_index_of(&owner_of(it)?)
    });
    let is_any = |costs: &[f64]| costs.iter().any(|&cost| cost != 0.0);
    let mut time = TimeByModule {
        modules: Vec::new(),
        profiler_functions: Vec::new(),
        profiler_changes: Vec::new(),
        profiler: vec![0.0; sides.profile.metrics.len()],
    };
    for (row, owner) in owners.into_iter().enumerate() {
        let (own, old) = (sums.own(row), sums.old_own(row));
        match owner {
            Owner::Module(module) if is_any(own) || old.is_some_and(is_any) => {
                time.modules.push(ModuleCost {
                    module,
                    own: own.to_vec(),
                    old: old.map(<[f64]>::to_vec),
                    change: sums.change(row),
                    changes: sums.changes(row),
                    bounds: bounds.as_ref().map(|bounds| bounds[row]),
                });
            }
            Owner::Module(_) => {}
            Owner::Profiler => {
                time.profiler = own.to_vec();
                time.profiler_changes = sums.changes(row);
                let rows = functions.ids().map(|id| functions.row(id));
                let rows =
                    rows.filter(|row| is_any(row.own) && is_profiler_function(&row.function.name));
                time.profiler_functions = rows.collect();
            }
        }
    }
    time.modules
        .sort_by_key(|cost| largest_first(cost.own[sides.metric]));
    time
}
