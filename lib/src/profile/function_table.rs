//! The functions of a profile, of which the last may be described only when they are looked at.
//!
//! A gmon.out has arcs to every function that ran, and a report shows twenty. Demangling the names
//! of the others and finding their source files would be a third of the work.

use std::fmt;
use std::ops::Index;
use std::panic::RefUnwindSafe;
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;

use super::Function;

/// The number of neighbouring functions that are described together.
const GROUP_SIZE: usize = 32;
/// Fewer groups than this are not worth handing to another thread.
const SMALLEST_SHARE: usize = 64;

/// A list of functions that is indexed by position.
#[derive(Clone, Default)]
pub(crate) struct FunctionTable {
    described: Vec<Function>,
    /// The functions that come after those.
    deferred: Option<DeferredFunctions>,
}

#[derive(Clone)]
struct DeferredFunctions {
    count: usize,
    /// Describes the function at a position below `count`.
    describe: Arc<dyn Fn(usize) -> Function + Send + Sync + RefUnwindSafe>,
    groups: Vec<OnceLock<Vec<Function>>>,
}

impl FunctionTable {
    pub(crate) fn len(&self) -> usize {
        self.described.len() + self.deferred.as_ref().map_or(0, |deferred| deferred.count)
    }

    /// Adds `count` functions. `describe` is given a position among them when that one is needed.
    pub(crate) fn defer(
        &mut self,
        count: usize,
        describe: impl Fn(usize) -> Function + Send + Sync + RefUnwindSafe + 'static,
    ) {
        self.as_vec();
        self.deferred = Some(DeferredFunctions {
            count,
            describe: Arc::new(describe),
            groups: vec![OnceLock::new(); count.div_ceil(GROUP_SIZE)],
        });
    }

    /// Describes the function at `position` now, so that whoever looks at it need not wait.
    pub(crate) fn describe(&self, position: usize) {
        let _ = &self[position];
    }

    /// Describes every function, on all threads. That is faster than coming to them one by one.
    pub(crate) fn describe_all(&self) {
        if let Some(deferred) = &self.deferred {
            let groups = (0..deferred.groups.len()).into_par_iter();
            groups.with_min_len(SMALLEST_SHARE).for_each(|number| {
                deferred.group(number);
            });
        }
    }

    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = &Function> + Clone {
        self.describe_all();
        (0..self.len()).map(|position| &self[position])
    }

    /// All the functions, as a list that can be changed.
    pub(crate) fn as_vec(&mut self) -> &mut Vec<Function> {
        self.describe_all();
        if let Some(deferred) = self.deferred.take() {
            self.described.reserve(deferred.count);
            let groups = deferred.groups.into_iter().filter_map(OnceLock::into_inner);
            self.described.extend(groups.flatten());
        }
        &mut self.described
    }
}

impl DeferredFunctions {
    fn group(&self, number: usize) -> &[Function] {
        self.groups[number].get_or_init(|| {
            let first = number * GROUP_SIZE;
            let positions = first..self.count.min(first + GROUP_SIZE);
            positions.map(&*self.describe).collect()
        })
    }
}

impl Index<usize> for FunctionTable {
    type Output = Function;

    #[inline]
    fn index(&self, position: usize) -> &Function {
        match (position.checked_sub(self.described.len()), &self.deferred) {
            (Some(position), Some(deferred)) => {
                &deferred.group(position / GROUP_SIZE)[position % GROUP_SIZE]
            }
            _ => &self.described[position],
        }
    }
}

impl fmt::Debug for FunctionTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use super::*;

    #[test]
    fn only_the_group_of_a_function_that_is_looked_at_is_described() {
        static DESCRIBED: AtomicUsize = AtomicUsize::new(0);
        let mut table = FunctionTable::default();
        table.as_vec().push(Function::named("first"));
        table.defer(100, |position| {
            DESCRIBED.fetch_add(1, Relaxed);
            Function::named(&format!("f{position}"))
        });

        assert_eq!((table.len(), &*table[41].name), (101, "f40"));
        assert_eq!(DESCRIBED.load(Relaxed), GROUP_SIZE);

        table.as_vec().push(Function::named("last"));
        let names = Vec::from_iter(table.iter().map(|function| &*function.name));
        assert_eq!(names[..2], ["first", "f0"]);
        assert_eq!(names[100..], ["f99", "last"]);
        assert_eq!(DESCRIBED.load(Relaxed), 100);
    }
}
