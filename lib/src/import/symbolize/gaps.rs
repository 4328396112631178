//! The parts of a profile that have no names: how much each holds, and what would name it.

use std::path::Path;

use foldhash::{HashMap, HashSet};

use crate::Warning;
use crate::locate::{AddressSpace, Placed};
use crate::profile::{FrameId, Profile};
use crate::text::counted;

/// A dump can name a million modules.
const MOST_WARNINGS: usize = 30;
/// The share below which the static functions of a module with exported names go unmentioned.
const NEGLIGIBLE: f64 = 0.005;

/// A position among the address space's modules; `None` for what is outside all of them.
type Place = Option<usize>;

#[derive(Default)]
pub(super) struct Gaps {
    nameless: HashMap<FrameId, Place>,
    partly_named: HashSet<Place>,
}

#[derive(Clone, Copy, Default)]
struct Weight {
    addresses: u64,
    /// Of the samples whose innermost frame is there.
    innermost: f64,
    /// Of the samples with any frame there.
    anywhere: f64,
    /// One more than the last sample that was counted in `anywhere`.
    counted: usize,
}

impl Gaps {
    pub(super) fn record(&mut self, place: Place, frame: FrameId, has_name: bool) {
        if has_name {
            self.partly_named.insert(place);
        } else {
            self.nameless.insert(frame, place);
        }
    }

    /// The heaviest first. They give shares if there is a `profile` to weigh them in.
    pub(super) fn warnings(
        &self,
        space: &AddressSpace<'_>,
        profile: Option<&Profile>,
    ) -> Vec<Warning> {
        let slot = |place: Place| place.unwrap_or(space.modules().len());
        let mut weights = vec![Weight::default(); slot(None) + 1];
        for &place in self.nameless.values() {
            weights[slot(place)].addresses += 1;
        }
        let profile = profile.filter(|_| !self.nameless.is_empty());
        let total = profile.map_or(0.0, |profile| self.weigh(profile, slot, &mut weights));

        let places = (0..space.modules().len()).map(Some).chain([None]);
        let mut gaps: Vec<_> = places
            .zip(weights)
            .filter(|gap| gap.1.addresses > 0)
            .collect();
        // Most C libraries are stripped, and a nameless caller of `main` bothers nobody.
        gaps.retain(|(place, weight)| {
            weight.innermost > NEGLIGIBLE * total
                || place.is_none()
                || !self.partly_named.contains(place)
        });
        gaps.sort_by(|(_, one), (_, other)| other.anywhere.total_cmp(&one.anywhere));
        let mut warnings: Vec<_> = (gaps.iter().take(MOST_WARNINGS))
            .map(|(place, weight)| {
                let share = profile.filter(|_| total > 0.0).map_or_else(String::new, |profile| {
                    let [anywhere, innermost] = [weight.anywhere, weight.innermost].map(|part| 100.0 * part / total);
                    let metric = &profile.metrics[profile.default_metric].name;
                    format!(", in the stacks of {anywhere:.1}% of {metric} and innermost in {innermost:.1}%")
                });
                let (subject, remedy) = explain(space, *place);
                let frames = counted(weight.addresses, "nameless frame");
                format!("{subject}: {frames}{share}; {remedy}")
            })
            .collect();
        if let Some(more @ 1..) = gaps.len().checked_sub(MOST_WARNINGS) {
            warnings.push(format!(
                "{} with nameless frames",
                counted(more as u64, "more module")
            ));
        }
        let warnings = warnings.into_iter();
        warnings
            .map(|message| Warning::new("nameless-module", message))
            .collect()
    }

    /// Returns the weight of the whole profile.
    fn weigh(
        &self,
        profile: &Profile,
        slot: impl Fn(Place) -> usize,
        weights: &mut [Weight],
    ) -> f64 {
        let mut slots = vec![None; profile.frames.len()];
        for (frame, &place) in &self.nameless {
            slots[frame.index()] = Some(slot(place));
        }
        let mut total = 0.0;
        for (sample, number) in profile.samples().zip(1..) {
            let value = sample.values[profile.default_metric].abs();
            total += value;
            for (depth, frame) in sample.stack.iter().enumerate() {
                if let Some(weight) = slots[frame.index()].map(|slot| &mut weights[slot])
                    && weight.counted != number
                {
                    weight.counted = number;
                    weight.anywhere += value;
                    weight.innermost += if depth == 0 { value } else { 0.0 };
                }
            }
        }
        total
    }
}

/// What to call the place, and why it has no names.
fn explain<'a>(space: &'a AddressSpace<'_>, place: Place) -> (&'a str, String) {
    let Some(module) = place else {
        let remedy = match space.modules() {
            [] => {
                "the file has no mappings, so name the binary with --dll and, if it was relocated, add --runtime-base or --maps"
            }
            _ => {
                "--perf-map names code that a JIT compiler made, and --dll or --maps adds a module"
            }
        };
        return ("outside every module", remedy.to_owned());
    };
    let path = space.modules()[module].path();
    let file = |placed: &Placed| match placed.image.path() {
        found if found == Path::new(path) => "it".to_owned(),
        found => found.display().to_string(),
    };
    let remedy = match space.place(module) {
        Err(_) if path.starts_with('[') => {
            "this is the kernel's code, which no file holds".to_owned()
        }
        Err(missing) => format!("{missing}; --dll, --search-dir or --sysroot says where it is"),
        Ok(placed) if placed.image.is_stripped() => format!(
            "{} is stripped, and no debug file is beside it or in a `.build-id` folder; --debug-file or --search-dir says where that is",
            file(placed)
        ),
        Ok(placed) => format!("{} has no symbol that covers them", file(placed)),
    };
    (path, remedy)
}
