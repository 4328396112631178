//! Whether a filter keeps what happened in a function on all paths to it, on some, or on none.

use super::roots::Roots;
use crate::profile::{FunctionId, Profile};
use crate::report::bounds::Bounds;
use crate::report::graph::Graph;
use crate::report::matches::Matches;

/// The kinds of stack that may lead to a place.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(in crate::report) struct Fate {
    /// One with neither a focused nor an ignored function.
    unfocused: bool,
    /// One with a focused function, and no ignored one.
    focused: bool,
    ignored: bool,
}

impl Fate {
    const EMPTY_STACK: Self = Self {
        unfocused: true,
        focused: false,
        ignored: false,
    };

    /// What becomes of these stacks once `function` is added to them.
    fn through(self, function: FunctionId, matches: &Matches) -> Self {
        if matches.ignored[function.index()] {
            Self {
                ignored: self != Self::default(),
                ..Self::default()
            }
        } else if matches.focused[function.index()] {
            self.in_focus()
        } else {
            self
        }
    }

    /// These stacks, once they have met a focused function.
    pub(super) fn in_focus(self) -> Self {
        Self {
            unfocused: false,
            focused: self.focused || self.unfocused,
            ..self
        }
    }

    /// The stacks of both.
    fn or(self, other: Self) -> Self {
        Self {
            unfocused: self.unfocused || other.unfocused,
            focused: self.focused || other.focused,
            ignored: self.ignored || other.ignored,
        }
    }

    /// The least and the most of `value` that the filter can keep.
    pub(in crate::report) fn kept(self, value: f64) -> Bounds {
        let is_sure = self.focused && !self.unfocused && !self.ignored;
        Bounds {
            low: if is_sure { value } else { 0.0 },
            high: if self.focused { value } else { 0.0 },
        }
    }
}

/// The fate of the calls into each function.
pub(in crate::report) struct Fates<'a> {
    matches: &'a Matches,
    entering: Vec<Fate>,
    /// For each function, whether code that is focused, and code that is ignored, was inlined in it.
    inlines: Vec<[Option<FunctionId>; 2]>,
    /// That of a call from a place that is not known.
    anywhere: Fate,
}

impl<'a> Fates<'a> {
    pub(in crate::report) fn of(
        profile: &Profile,
        graph: &Graph,
        roots: &Roots,
        matches: &'a Matches,
    ) -> Self {
        let count = graph.function_count();
        let mut fates = Self {
            matches,
            entering: vec![Fate::default(); count],
            inlines: vec![[None; 2]; count],
            anywhere: Fate::EMPTY_STACK,
        };
        for sample in profile.samples() {
            let mut functions = profile.functions_of(sample.stack);
            let Some(host) = functions.next_back() else {
                continue;
            };
            for inlined in functions {
                let kinds = [&matches.focused, &matches.ignored];
                for (known, is_match) in fates.inlines[host.index()].iter_mut().zip(kinds) {
                    *known = known.or(is_match[inlined.index()].then_some(inlined));
                }
            }
        }
        let functions = || (0..count).map(FunctionId::new);
        for function in functions() {
            fates.anywhere = fates
                .anywhere
                .or(Fate::EMPTY_STACK.through(function, matches));
        }
        let entries = functions().filter(|at| roots.is_root[at.index()]);
        let mut waiting =
            Vec::from_iter(entries.map(|at| (at, fates.of_unknown_caller(at, roots))));
        // A function's fate can grow only three times.
        while let Some((function, fate)) = waiting.pop() {
            let known = &mut fates.entering[function.index()];
            if known.or(fate) != *known {
                *known = known.or(fate);
                let leaving = fates.of_calls_from(function);
                waiting.extend(graph.called_by(function).map(|callee| (callee, leaving)));
            }
        }
        fates
    }

    /// The fate of the calls into `root` whose caller is not known.
    pub(super) fn of_unknown_caller(&self, root: FunctionId, roots: &Roots) -> Fate {
        if roots.is_adrift[root.index()] {
            self.anywhere
        } else {
            Fate::EMPTY_STACK
        }
    }

    /// The fate of the calls that `caller` makes, of which any may be made by inlined code.
    pub(super) fn of_calls_from(&self, caller: FunctionId) -> Fate {
        let own = self.entering[caller.index()].through(caller, self.matches);
        let inlined = self.inlines[caller.index()].iter().flatten();
        inlined.fold(own, |fate, &at| fate.or(fate.through(at, self.matches)))
    }

    /// The fate of calls with this `fate` once they have entered `callee`.
    pub(super) fn inside(&self, callee: FunctionId, fate: Fate) -> Fate {
        fate.through(callee, self.matches)
    }

    /// The fate of a sample in `stack`, which is a function after any that were inlined into it.
    pub(in crate::report) fn of_sample(
        &self,
        stack: impl DoubleEndedIterator<Item = FunctionId>,
    ) -> Fate {
        let mut outermost_first = stack.rev().peekable();
        let entering = outermost_first.peek().map(|at| self.entering[at.index()]);
        outermost_first.fold(entering.unwrap_or_default(), |fate, at| {
            self.inside(at, fate)
        })
    }
}
