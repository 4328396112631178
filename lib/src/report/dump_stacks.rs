//! The heaviest stacks of each dump of a series. Only the last dump is kept whole.

use std::sync::Arc;

use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};

use crate::profile::Profile;
pub(crate) use crate::symbolize::NO_FUNCTION;

/// What stands for the callers of a function where there is no room for them.
pub(crate) const CALLERS_OMITTED: &str = "(callers omitted)";
/// How many stacks of a dump are kept whole. The others keep only their innermost function.
const MOST_WHOLE_STACKS: usize = 2000;

/// A stack by the names of its functions.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct NamedStack {
    /// The group that a policy gave it.
    pub group: Option<Arc<str>>,
    /// Innermost first.
    pub functions: Vec<Arc<str>>,
}

/// The stacks of all dumps of a series.
#[derive(Clone, Debug, Default)]
pub(crate) struct DumpStacks {
    /// Dumps of one process have mostly the same stacks, so each is here once.
    pub stacks: IndexSet<NamedStack, RandomState>,
    /// For each dump, positions in `stacks` with their values in the metric of the series.
    pub dumps: Vec<Vec<(usize, f64)>>,
}

impl DumpStacks {
    /// Adds the stacks of the next dump with their values of `metric`. Only the `MOST_WHOLE_STACKS`
    /// heaviest are kept whole, and the others keep their innermost function. `groups` has the group of
    /// each sample, or is empty if there is no policy.
    pub(super) fn add(&mut self, dump: &Profile, metric: usize, groups: &[Arc<str>]) {
        let value_of = |index: usize| dump.sample(index).values[metric];
        let mut order =
            Vec::from_iter((0..dump.samples().len()).filter(|&index| value_of(index) != 0.0));
        order.sort_by(|&one, &other| value_of(other).total_cmp(&value_of(one)));

        let mut values = IndexMap::<usize, f64, RandomState>::default();
        for (rank, &index) in order.iter().enumerate() {
            let stack = dump.sample(index).stack;
            let kept_frames = if rank < MOST_WHOLE_STACKS {
                stack.len()
            } else {
                1
            };
            let names = dump
                .functions_of(stack)
                .map(|id| Arc::clone(&dump[id].name));
            let mut functions: Vec<_> = names.take(kept_frames).collect();
            if stack.is_empty() {
                functions.push(NO_FUNCTION.into());
            } else if kept_frames < stack.len() {
                functions.push(CALLERS_OMITTED.into());
            }
            let group = groups.get(index).cloned();
            let (position, _) = self.stacks.insert_full(NamedStack { group, functions });
            *values.entry(position).or_default() += value_of(index);
        }
        self.dumps.push(values.into_iter().collect());
    }
}
