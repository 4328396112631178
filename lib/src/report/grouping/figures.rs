//! The numbers that `optional` and `default` rules ask for: a profile's own figures, and those
//! that dmprof derives from them and from groups with conventional names.

use indexmap::IndexSet;

use super::grouped::GroupedSamples;
use crate::policy::RegionType;
use crate::profile::{Number, Profile};
use crate::report::groups::Figure;

/// dmprof's policies bracket the columns that its graph stacks with these.
const MARKERS: [&str; 2] = ["FROM_HERE_FOR_TOTAL", "UNTIL_HERE_FOR_TOTAL"];

/// The parts that `total` must equal.
const PARTS: [&str; 7] = [
    "profiled-mmap",
    "nonprofiled-absent",
    "nonprofiled-anonymous",
    "nonprofiled-file-exec",
    "nonprofiled-file-nonexec",
    "nonprofiled-stack",
    "nonprofiled-other",
];

/// The time from `start` to `end` in the unit of the figure called `name`, if both are known.
pub(super) fn elapsed(name: &str, start: Option<f64>, end: Option<f64>) -> Option<f64> {
    let seconds = end? - start?;
    Some(match name {
        "hour" => seconds / 60.0 / 60.0,
        "minute" => seconds / 60.0,
        _ => seconds,
    })
}

/// The figures that the policy of `grouped` asks for, less the baseline's. Times count from `start_time`.
pub(super) fn figures(grouped: &GroupedSamples<'_>, start_time: Option<f64>) -> Vec<Figure> {
    let sides = grouped.sides.profiles().zip(&grouped.members);
    let dumps = Vec::from_iter(sides.map(|(profile, members)| Dump {
        profile,
        members,
        names: &grouped.names,
        start_time,
    }));
    let value = |name| {
        let old = dumps
            .get(1)
            .map_or(Some(0.0), |baseline| baseline.figure(name));
        Some(Number(dumps[0].figure(name)? - old?))
    };
    let columns = grouped.policy.columns.iter().map(String::as_str);
    let names = columns.filter(|name| !grouped.names.contains(name) && !MARKERS.contains(name));
    let figures = names.map(|name| Figure {
        name: name.into(),
        value: value(name),
    });
    figures.collect()
}

/// One dump, with the group of each of its samples.
struct Dump<'a> {
    profile: &'a Profile,
    /// For each sample, the position of its group in `names`.
    members: &'a [usize],
    names: &'a IndexSet<&'a str>,
    start_time: Option<f64>,
}

impl Dump<'_> {
    /// The figure called `name`: one that dmprof derives from other figures, groups or the time, or
    /// else the dump's own. `None` if the dump lacks what it is made from.
    fn figure(&self, name: &str) -> Option<f64> {
        let own = |name: &str| {
            let mut figures = self.profile.figures().iter();
            figures.find_map(|figure| (figure.name == name).then_some(figure.value))
        };
        let group = |name: &str| {
            self.names.get(name)?;
            self.bytes(|group, _| group == name)
        };
        Some(match name {
            "second" | "minute" | "hour" => elapsed(name, self.start_time, self.profile.time())?,
            "filemapped" => own("file-exec")? + own("file-nonexec")?,
            "filemapped-vm" => own("file-exec-vm")? + own("file-nonexec-vm")?,
            "unhooked-absent" => own("nonprofiled-absent")?,
            "mustbezero" => own("total")? - PARTS.into_iter().map(own).sum::<Option<f64>>()?,
            "total-exclude-profiler" => {
                let profilers = ["mmap-profiler", "mmap-type-profiler"].into_iter();
                own("total")? - profilers.filter_map(group).sum::<f64>()
            }
            "mmap-total-record" => own("profiled-mmap")?,
            "mmap-total-record-vm" => own("profiled-mmap-vm")?,
            "mmap-total-log" => self.logged(|name| name.starts_with("mmap-"))?,
            "mmap-no-log" => own("profiled-mmap")? - self.figure("mmap-total-log")?,
            "tc-total-record" => own("profiled-malloc")?,
            "tc-total-log" => self.logged(|name| name.starts_with("tc-"))?,
            "tc-no-log" => own("profiled-malloc")? - self.figure("tc-total-log")?,
            "tc-total" => group("mmap-tcmalloc")?,
            "tc-unused" => (group("mmap-tcmalloc")? - own("profiled-malloc")?).max(0.0),
            "other-total-log" => {
                self.logged(|name| !name.starts_with("mmap-") && !name.starts_with("tc-"))?
            }
            _ => own(name)?,
        })
    }

    /// The bytes that the profiler saw allocated, in the groups that `counts` accepts by name.
    fn logged(&self, counts: fn(&str) -> bool) -> Option<f64> {
        self.bytes(|group, region| region != Some(RegionType::Unhooked) && counts(group))
    }

    /// The sum of the default metric over the samples that `counts` accepts by their group and
    /// their region type. `None` if the dump has no figures at all to compare it with.
    fn bytes(&self, counts: impl Fn(&str, Option<RegionType>) -> bool) -> Option<f64> {
        self.profile.figures().first()?;
        let samples = self.profile.samples().zip(self.members);
        let counted = samples
            .filter(|&(sample, &group)| counts(self.names[group], RegionType::of(sample.labels)));
        Some(
            counted
                .map(|(sample, _)| sample.values[self.profile.default_metric])
                .sum(),
        )
    }
}
