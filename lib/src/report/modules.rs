//! The time of a gmon.out by module, with that of the profiler itself apart.

use super::data::Report;
use super::rows::Row;
use crate::gmon::is_profiler_function;
use crate::profile::{Module, add};

/// What the functions of one module cost themselves or, with a baseline, how that changed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ModuleCost<'a> {
    /// The module; `None` for code that is in none.
    pub module: Option<&'a Module>,
    /// One value for each of [`Report::metrics`].
    pub own: Vec<f64>,
}

/// Where the time of a gmon.out went. Its parts add up to the report's total.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TimeByModule<'a> {
    /// The modules that took any, the costliest first. The profiler's functions are not counted here.
    pub modules: Vec<ModuleCost<'a>>,
    /// The profiler's own functions that took any: `mcount` and its helpers, or the recorder.
    pub profiler_functions: Vec<Row<'a>>,
    /// The sum of those, for each of [`Report::metrics`].
    pub profiler: Vec<f64>,
}

impl Report {
    /// The time in each module and in the profiler, if the report is of gmon.out files.
    pub fn time_by_module(&self) -> Option<TimeByModule<'_>> {
        if !self.has_calls() {
            return None;
        }
        let nothing = vec![0.0; self.metrics().len()];
        let known = self.profile().modules.iter().map(Some);
        let modules = known.chain([None]).map(|module| ModuleCost {
            module,
            own: nothing.clone(),
        });
        let mut time = TimeByModule {
            modules: modules.collect(),
            profiler_functions: Vec::new(),
            profiler: nothing.clone(),
        };
        let outside = time.modules.len() - 1;
        let own = &self.totals().own;
        for id in self.ids().filter(|id| own[id.index()] != nothing) {
            let row = self.row(id);
            if is_profiler_function(&row.function.name) {
                add(&mut time.profiler, row.own);
                time.profiler_functions.push(row);
            } else {
                let module = row.function.module.map_or(outside, |id| id.index());
                add(&mut time.modules[module].own, row.own);
            }
        }
        time.modules.retain(|cost| cost.own != nothing);
        let size = |cost: &ModuleCost<'_>| cost.own[self.metric()].abs();
        time.modules
            .sort_by(|one, other| size(other).total_cmp(&size(one)));
        Some(time)
    }
}
