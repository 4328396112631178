//! Harms real profiles, and checks that no harm changes a figure silently.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::sample::Index;

use crate::Result;
use crate::address::{RuntimeAddress, Shift};
use crate::files::Input;
use crate::format::gmon::tests::{seeded, written};
use crate::format::gmon::{Arc, Gmon};
use crate::image::{Binaries, Image};
use crate::import::{Detail, read};
use crate::locate::Locator;
use crate::profile::{FrameId, Profile};

const SAMPLES: [(&str, &str); 3] = [
    ("win32-dll", "mydll.dll"),
    ("win64-exe", "app.exe"),
    ("linux-so", "libwork.so"),
];

/// What the format holds enough to tell. It does not for an arc or a sample that is merely absent,
/// or that is moved to another place where it could have been.
#[derive(Clone, Debug)]
enum Harm {
    RemoveArcs,
    RemoveSamples,
    /// The histogram starts at a later bin with samples, and has no arc from before that.
    RemoveStart(Index),
    RemoveEnd(Index),
    SaturateBin(Index),
    SaturateCount(Index),
    MoveEverything(i32),
    MoveHistogram(i32),
    MoveCallee(Index, i8),
    /// A caller moves into the loop of `checksum`, which makes no call.
    MoveCaller(Index),
    /// A bin's samples move to the first bin, which in an ELF file is no code.
    MoveSamplesToStart(Index),
}

fn any_harm() -> impl Strategy<Value = Harm> {
    let distance = || prop_oneof![-64..64, (-64..64).prop_map(|pages| pages << 12)];
    prop_oneof![
        Just(Harm::RemoveArcs),
        Just(Harm::RemoveSamples),
        any::<Index>().prop_map(Harm::RemoveStart),
        any::<Index>().prop_map(Harm::RemoveEnd),
        any::<Index>().prop_map(Harm::SaturateBin),
        any::<Index>().prop_map(Harm::SaturateCount),
        distance().prop_map(Harm::MoveEverything),
        distance().prop_map(Harm::MoveHistogram),
        (any::<Index>(), -8..8_i8).prop_map(|(arc, bytes)| Harm::MoveCallee(arc, bytes)),
        any::<Index>().prop_map(Harm::MoveCaller),
        any::<Index>().prop_map(Harm::MoveSamplesToStart),
    ]
}

fn moved(address: &mut RuntimeAddress, bytes: impl Into<i64>) {
    address.0 = address.0.wrapping_add_signed(bytes.into());
}

/// `quiet` is a runtime address with no call near it.
fn apply<'a>(harm: &Harm, mut gmon: Gmon<'a>, quiet: RuntimeAddress) -> Gmon<'a> {
    let (histogram, arcs) = (&mut gmon.histograms[0], &mut gmon.arcs);
    let hits: Vec<usize> = histogram.hits().map(|(bin, _)| bin).collect();
    match *harm {
        Harm::RemoveArcs => arcs.clear(),
        Harm::RemoveSamples => histogram.bytes.to_mut().fill(0),
        Harm::RemoveStart(hit) => {
            let bins = hit.get(&hits) + 1;
            histogram.low.0 += histogram.bin_offsets(bins).start;
            histogram.bytes.to_mut().drain(..2 * bins);
            arcs.retain(|arc| arc.from >= histogram.low);
        }
        Harm::RemoveEnd(hit) => {
            let bins = *hit.get(&hits);
            histogram.high.0 = histogram.low.0 + histogram.bin_offsets(bins).start;
            histogram.bytes.to_mut().truncate(2 * bins);
            arcs.retain(|arc| arc.from < histogram.high);
        }
        Harm::SaturateBin(hit) => histogram.bytes.to_mut()[2 * hit.get(&hits)..][..2].fill(0xff),
        Harm::SaturateCount(arc) => arc.get_mut(arcs).count = u32::MAX.into(),
        Harm::MoveEverything(bytes) => return gmon.shifted(Shift(bytes.into())),
        Harm::MoveHistogram(bytes) => {
            moved(&mut histogram.low, bytes);
            moved(&mut histogram.high, bytes);
        }
        Harm::MoveCallee(arc, bytes) => moved(&mut arc.get_mut(arcs).to, bytes),
        Harm::MoveCaller(arc) => {
            let Arc { from, .. } = arc.get_mut(arcs);
            from.0 = quiet.0 - (quiet.0 - histogram.low.0) % 16;
        }
        Harm::MoveSamplesToStart(hit) => {
            let (bytes, bin) = (histogram.bytes.to_mut(), *hit.get(&hits));
            bytes.swap(0, 2 * bin);
            bytes.swap(1, 2 * bin + 1);
        }
    }
    gmon
}

/// The samples of each function, and the calls from each function to each other.
fn figures(profile: &Profile) -> BTreeMap<String, f64> {
    let name = |frame: FrameId| &profile[profile[frame].function].name;
    let mut figures = BTreeMap::new();
    for sample in profile.samples() {
        *figures
            .entry(name(sample.stack[0]).to_string())
            .or_default() += sample.values[0];
    }
    for arc in profile.arcs().unwrap() {
        let edge = format!("{:?} to {}", arc.caller.map(name), name(arc.callee));
        *figures.entry(edge).or_default() += arc.calls as f64;
    }
    figures
}

fn import(gmon: &Gmon<'_>, locator: &Locator) -> Result<Profile> {
    let input = Input::from_bytes("gmon.out", written(gmon))?;
    Ok(read(&[input], locator, Detail::Functions)?.remove(0))
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_harmed_profile_gives_the_same_figures_a_warning_or_an_error(
        (folder, binary) in prop::sample::select(&SAMPLES[..]),
        harm in any_harm(),
    ) {
        prop_assume!(folder == "linux-so" || !matches!(harm, Harm::MoveSamplesToStart(_)));
        let open = |name| Input::open(format!("../samples/{folder}/{name}")).unwrap();
        let (input, image) = (open("gmon.out"), Image::parse(open(binary)).unwrap());
        let checksum = image.find("checksum").unwrap().address().unwrap();
        let locator = Locator::new(Binaries::default().with(image).unwrap());
        let gmon = Gmon::parse(input.bytes(), None).unwrap();
        let healthy = import(&gmon, &locator).unwrap();
        prop_assert_eq!(healthy.warnings(), []);

        let facts = std::fs::read(format!("../samples/{folder}/expected.json")).unwrap();
        let facts: serde_json::Value = serde_json::from_slice(&facts).unwrap();
        let shift: Shift = facts["gmon.out"]["shift"].as_str().unwrap().parse().unwrap();
        let quiet = RuntimeAddress(shift.to_runtime(checksum, gmon.word.width).0 + 56);
        if let Ok(harmed) = import(&apply(&harm, gmon, quiet), &locator)
            && harmed.warnings().is_empty()
        {
            prop_assert_eq!(figures(&harmed), figures(&healthy));
        }
    }
}
