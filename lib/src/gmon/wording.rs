//! Puts the evidence for a shift into words.

use super::bounds::RangeMatch;
use super::evidence::{Evidence, Fit};
use crate::text::{counted, grouped};

impl Evidence<'_> {
    /// Words for a person what the arcs and the histogram's range say for and against the shift of
    /// `fit`.
    pub(super) fn describe(&self, fit: &Fit) -> String {
        let arcs = self.describe_arcs(fit);
        match fit.bounds {
            RangeMatch::Exact if self.starts_inside_code(fit) => {
                format!("{arcs}, and the histogram covers the code from its entry point on")
            }
            RangeMatch::Exact => format!("{arcs}, and the histogram covers exactly the code"),
            RangeMatch::EndOfCode => format!("{arcs}, and the histogram ends where the code does"),
            RangeMatch::Custom => arcs,
            RangeMatch::OtherLength => {
                format!("{arcs}, and only one end of the histogram is in place")
            }
            RangeMatch::Outside => format!("{arcs}, and the histogram lies outside the code"),
        }
    }

    /// Whether the histogram starts at the entry point, with functions before that. Older glibc
    /// leaves out whatever the linker put before `_start`.
    fn starts_inside_code(&self, fit: &Fit) -> bool {
        let start = self
            .span
            .map(|span| self.static_instruction(fit.shift, span.low));
        let first_function = self.image.functions().first();
        start == self.image.entry_point
            && first_function.is_some_and(|function| Some(function.range.start) < start)
    }

    /// Words for a person how many arcs enter a function or end after a call under the shift of
    /// `fit`, and how many of their callers have no call. With no callees it gives only the
    /// callers' count.
    pub(super) fn describe_arcs(&self, fit: &Fit) -> String {
        let number = |arcs: usize| grouped(arcs as u64);
        let all = fit.entering + fit.arcs_without_symbol() + fit.impossible;
        let arcs = counted(all as u64, "arc");
        let callers = counted(fit.callers_checked as u64, "caller");
        let callees = match (fit.entering, fit.after_call) {
            _ if all == 0 && fit.callers_checked > 0 => {
                let right = number(fit.callers_checked - fit.callers_wrong);
                return format!("the code has a call at {right} of {callers}");
            }
            _ if all == 0 => return "there are no arcs to check".to_owned(),
            (0, 0) if fit.unknown == all => format!("no symbol or code checks its {arcs}"),
            (entering, 0) => format!("{} of {arcs} enter a function", number(entering)),
            (0, after_call) => format!("{} of {arcs} end just after a call", number(after_call)),
            (entering, after_call) => format!(
                "{} of {arcs} enter a function and {} more end just after a call",
                number(entering),
                number(after_call)
            ),
        };
        if fit.callers_wrong > 0 && fit.impossible == 0 {
            let wrong = number(fit.callers_wrong);
            return format!("{callees}, but the code has no call at {wrong} of {callers} checked");
        }
        callees
    }
}
