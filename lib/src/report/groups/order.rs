//! The order in time of the dumps of a series.

use crate::profile::Profile;

/// Sorts by the times that the dumps state. Failing that they stay as given, except that a shell
/// puts `jeprof.7.10.i10.heap` before `jeprof.7.2.i2.heap`.
pub(crate) fn sort_series(dumps: &mut [Profile]) {
    if dumps.iter().all(|dump| dump.time.is_some()) {
        let time = |dump: &Profile| dump.time.unwrap_or_default();
        return dumps.sort_by(|one, other| time(one).total_cmp(&time(other)));
    }
    let Some(start) = start_of_counter(dumps) else {
        return;
    };
    let width = |dump: &Profile| counter(dump, start).len();
    let widths = || dumps.iter().map(width);
    if widths().min() > Some(0) && widths().min() < widths().max() {
        dumps.sort_by_cached_key(|dump| (width(dump), counter(dump, start).to_owned()));
    }
}

/// Where the number starts in which the names first differ.
fn start_of_counter(dumps: &[Profile]) -> Option<usize> {
    let first = dumps.first()?.name().as_bytes();
    let shared = |dump: &Profile| {
        let pairs = first.iter().zip(dump.name().as_bytes());
        pairs.take_while(|(one, other)| one == other).count()
    };
    let shared = &first[..dumps.iter().map(shared).min()?];
    Some(
        shared.len()
            - shared
                .iter()
                .rev()
                .take_while(|at| at.is_ascii_digit())
                .count(),
    )
}

fn counter(dump: &Profile, start: usize) -> &[u8] {
    let rest = &dump.name().as_bytes()[start..];
    &rest[..rest.iter().take_while(|at| at.is_ascii_digit()).count()]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sorted(names: &str) -> String {
        let dump = |name: &str| {
            let mut dump = Profile::default();
            dump.name = name.to_owned();
            dump
        };
        let mut dumps: Vec<_> = names.split(' ').map(dump).collect();
        sort_series(&mut dumps);
        dumps
            .iter()
            .map(Profile::name)
            .collect::<Vec<_>>()
            .join(" ")
    }

    #[test]
    fn counters_that_a_shell_sorted_as_text_are_put_in_order() {
        assert_eq!(
            sorted("j.7.1.i1 j.7.10.i10 j.7.11.f j.7.2.i2"),
            "j.7.1.i1 j.7.2.i2 j.7.10.i10 j.7.11.f"
        );
    }

    #[test]
    fn any_other_order_is_the_users() {
        for names in ["b.2 b.1", "before after", "x10 x2 xy"] {
            assert_eq!(sorted(names), names);
        }
    }
}
