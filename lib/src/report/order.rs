//! The order in time of the dumps of a series.

/// What shows when a dump was taken.
#[derive(Clone, Copy)]
pub(super) struct Stamp<'a> {
    pub name: &'a str,
    pub time: Option<f64>,
}

/// The positions of `dumps`, earliest first. They are sorted by the times that they state. Failing
/// that they stay as given, except that a shell puts `jeprof.7.10.i10.heap` before
/// `jeprof.7.2.i2.heap`.
pub(super) fn chronological(dumps: &[Stamp<'_>]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..dumps.len()).collect();
    if dumps.iter().all(|dump| dump.time.is_some()) {
        let time = |index: usize| dumps[index].time.unwrap_or_default();
        order.sort_by(|&one, &other| time(one).total_cmp(&time(other)));
    } else if has_counter_of_varying_width(dumps) {
        order.sort_by_cached_key(|&index| numeric_key(dumps[index].name));
    }
    order
}

/// Of `candidates`, which are in the order given, the positions of those that may still come last
/// once more dumps have been added: the latest by time, by name, and as given.
pub(super) fn candidates_for_last(candidates: &[Stamp<'_>]) -> [Option<usize>; 3] {
    let all = || 0..candidates.len();
    let time = |index: usize| candidates[index].time.unwrap_or_default();
    [
        all().max_by(|&one, &other| time(one).total_cmp(&time(other))),
        all().max_by_key(|&index| numeric_key(candidates[index].name)),
        all().next_back(),
    ]
}

/// Whether the names first differ in a number, which does not have as many digits in each.
fn has_counter_of_varying_width(dumps: &[Stamp<'_>]) -> bool {
    let first = dumps.first().map_or(&[][..], |dump| dump.name.as_bytes());
    let mut shared = first.len();
    for dump in dumps {
        let pairs = first[..shared].iter().zip(dump.name.as_bytes());
        shared = pairs.take_while(|(one, other)| one == other).count();
    }
    let start = shared
        - first[..shared]
            .iter()
            .rev()
            .take_while(|byte| byte.is_ascii_digit())
            .count();
    let widths = dumps.iter().map(|dump| {
        let rest = dump.name.as_bytes()[start..].iter();
        rest.take_while(|byte| byte.is_ascii_digit()).count()
    });
    let (narrowest, widest) = (widths.clone().min(), widths.max());
    narrowest > Some(0) && narrowest < widest
}

/// A key under which the numbers in names compare by their value.
fn numeric_key(name: &str) -> Vec<(usize, &[u8])> {
    let parts = name
        .as_bytes()
        .chunk_by(|one, next| one.is_ascii_digit() == next.is_ascii_digit());
    let width = |part: &[u8]| {
        if part[0].is_ascii_digit() {
            part.len()
        } else {
            0
        }
    };
    parts.map(|part| (width(part), part)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sorted(names: &str) -> String {
        let dumps: Vec<_> = names
            .split(' ')
            .map(|name| Stamp { name, time: None })
            .collect();
        let order = chronological(&dumps).into_iter();
        order
            .map(|index| dumps[index].name)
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
