use std::collections::BTreeMap;
use std::path::Path;

use proptest::prelude::*;

use super::*;
use crate::address::Word;
use crate::format::gmon::Gmon;
use crate::format::gmon::tests::{File, any_arcs, any_word, seeded, written};

fn merged(files: &[Vec<u8>]) -> (Vec<u8>, Vec<Warning>) {
    let runs = files.iter().map(|bytes| StaticRun {
        path: Path::new("run"),
        image: None,
        gmon: Gmon::parse(bytes, None).unwrap(),
    });
    let mut warnings = Vec::new();
    let gmon =
        convert::convert(merge::merge(runs.collect()).unwrap(), None, &mut warnings).unwrap();
    (written(&gmon), warnings)
}

type Sums = (BTreeMap<usize, u64>, BTreeMap<(u64, u64), u64>);

/// What gprof would make of these files: the samples of each bin, and the calls of each arc.
fn sums(files: &[Vec<u8>]) -> Sums {
    let mut sums = Sums::default();
    for gmon in files.iter().map(|bytes| Gmon::parse(bytes, None).unwrap()) {
        for (bin, count) in gmon
            .histograms
            .iter()
            .flat_map(|histogram| histogram.hits())
        {
            *sums.0.entry(bin).or_default() += u64::from(count);
        }
        for arc in &gmon.arcs {
            *sums.1.entry((arc.from.0, arc.to.0)).or_default() += arc.count;
        }
    }
    sums
}

fn any_dialect() -> impl Strategy<Value = Dialect> {
    prop::sample::select(&[Dialect::Bsd44, Dialect::Bsd, Dialect::Gnu][..])
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_shift_and_its_opposite_give_the_file_back(dialect in any_dialect(), word in any_word(), arcs in any_arcs(), by: i64) {
        let bytes = File::new(word).profile(dialect, 0x1000, &[7; 16], &arcs);
        let gmon = Gmon::parse(&bytes, None).unwrap().shifted(Shift(by));
        prop_assert_eq!(gmon.histograms[0].low.0, word.width.wrap(0x1000_u64.wrapping_sub(by as u64)));
        let gmon = gmon.shifted(Shift(by.wrapping_neg()));
        prop_assert_eq!(written(&gmon), bytes);
    }

    #[test]
    fn a_merge_loses_no_count_and_ignores_the_order(
        dialect in any_dialect(),
        word in any_word(),
        runs in prop::collection::vec((prop::collection::vec(any::<u16>(), 16), any_arcs()), 2..5),
    ) {
        let mut files: Vec<_> = runs.iter().map(|(bins, arcs)| File::new(word).profile(dialect, 0x1000, bins, arcs)).collect();
        let (forward, _) = merged(&files);
        prop_assert_eq!(sums(std::slice::from_ref(&forward)), sums(&files));
        files.reverse();
        prop_assert_eq!(merged(&files).0, forward);
    }
}

#[test]
fn a_bsd44_merge_turns_gnu_only_when_it_would_overflow() {
    let dialect = |bin: u16, calls: u64| {
        let run = File::new(Word::ALL[1]).profile(
            Dialect::Bsd44,
            0x1000,
            &[bin; 16],
            &[[0x1004, 0x1010, calls]],
        );
        let (bytes, warnings) = merged(&[run.clone(), run]);
        (Gmon::parse(&bytes, None).unwrap().dialect, warnings.len())
    };
    assert_eq!(dialect(30_000, 1 << 30), (Dialect::Bsd44, 0));
    assert_eq!(dialect(40_000, 1 << 30), (Dialect::Gnu, 1));
    assert_eq!(dialect(30_000, 1 << 31), (Dialect::Gnu, 1));
}
