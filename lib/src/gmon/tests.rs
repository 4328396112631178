use proptest::prelude::*;

use crate::ErrorKind;
use crate::address::{Endian, Shift, Width, Word};
use crate::files::Input;
use crate::format::gmon::Dialect;
use crate::format::gmon::tests::{File, seeded};
use crate::gmon::{Batch, Run};
use crate::image::{Binaries, Search};
use crate::locate::Locator;

const WORD: Word = Word {
    width: Width::Bits32,
    endian: Endian::Little,
};
const FIRST: u64 = 0x1000_1000;

/// Where functions of these sizes start, and where the last ends.
fn starts(sizes: &[u64]) -> Vec<u64> {
    let ends = sizes.iter().scan(FIRST, |end, size| {
        *end += 16 * size;
        Some(*end)
    });
    [FIRST].into_iter().chain(ends).collect()
}

/// What MinGW writes when the first function has called every other, `shift` from its place.
fn profile(starts: &[u64], shift: u64) -> Input {
    let (end, callees) = starts[1..].split_last().unwrap();
    let moved = |address: u64| WORD.width.wrap(address + shift);
    let arcs = callees
        .iter()
        .map(|at| [moved(FIRST + 12), moved(at + 8), 1]);
    let bins = vec![0; (end - FIRST) as usize / 4];
    let arcs: Vec<_> = arcs.collect();
    let bytes = File::new(WORD).profile(Dialect::Bsd44, moved(FIRST), &bins, &arcs);
    Input::from_bytes("gmon.out", bytes).unwrap()
}

fn inferred(profile: &Input, starts: &[u64], has_anchors: bool) -> crate::Result<Shift> {
    let (end, functions) = starts.split_last().unwrap();
    let rows = functions.iter().map(|at| format!("{at:08x} t _f{at:x}\n"));
    let anchors = format!("{FIRST:08x} t __eprol\n{end:08x} T etext\n");
    let last = if has_anchors {
        anchors
    } else {
        format!("{end:08x} t _last\n")
    };
    let listing = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&listing, rows.chain([last]).collect::<String>()).unwrap();
    let search = Search {
        listings: vec![listing.path().into()],
        ..Search::default()
    };
    let locator = Locator::new(Binaries::open(search)?);
    let mut run = Run::read(profile, &locator)?;
    run.locate(&mut Batch::new(1))?;
    Ok(run.placements[0].shift)
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_shift_is_found_at_any_base(
        sizes in prop::collection::vec(1..200_u64, 12..40),
        shift in (0..0xe000_u64).prop_map(|pages| pages << 16),
        has_anchors: bool,
    ) {
        let starts = starts(&sizes);
        let found = inferred(&profile(&starts, shift), &starts, has_anchors).unwrap();
        prop_assert_eq!(WORD.width.wrap(found.0.cast_unsigned()), shift);
    }

    #[test]
    fn a_build_of_another_length_is_refused_at_any_base(
        mut sizes in prop::collection::vec(1..200_u64, 12..40),
        shift in (0..0xe000_u64).prop_map(|pages| pages << 16),
        grown: prop::sample::Index,
    ) {
        let profile = profile(&starts(&sizes), shift);
        *grown.get_mut(&mut sizes) += 1;
        let error = inferred(&profile, &starts(&sizes), true).unwrap_err();
        prop_assert_eq!(error.kind(), ErrorKind::Mismatch);
    }
}

#[test]
fn code_that_repeats_page_by_page_is_ambiguous() {
    let profile = profile(&starts(&[64; 8]), 0x5000_0000);
    let error = inferred(&profile, &starts(&[64; 40]), false).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Ambiguous);
    assert_eq!(error.hint(), Some(&crate::Hint::GiveLocation));
}
