//! The numbers that `optional` and `default` rules ask for: a profile's own figures, and those
//! that dmprof derives from them and from groups with conventional names.

use super::Figure;
use super::sorted::{Dump, SortedSamples};
use crate::policy::RegionType;
use crate::report::Number;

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

impl Figure {
    /// Whether a figure of this name is a time since the first dump, and not a size.
    pub(crate) fn is_time(name: &str) -> bool {
        matches!(name, "hour" | "minute" | "second")
    }
}

/// The time from `start` to `end` in the unit of the figure called `name`, if both are known.
pub(super) fn elapsed(name: &str, start: Option<f64>, end: Option<f64>) -> Option<f64> {
    let seconds = end? - start?;
    Some(match name {
        "hour" => seconds / 60.0 / 60.0,
        "minute" => seconds / 60.0,
        _ => seconds,
    })
}

impl SortedSamples<'_> {
    fn figure_names(&self) -> impl Iterator<Item = &str> {
        let columns = self.policy.columns.iter().map(String::as_str);
        columns.filter(|name| !self.names.contains(name) && !MARKERS.contains(name))
    }

    pub(super) fn figures(&self) -> Vec<Figure> {
        let sides: Vec<_> = self
            .signed()
            .map(|(dump, sign)| (Figures::new(self, dump), sign))
            .collect();
        let figure = |name: &str| {
            let terms = sides
                .iter()
                .map(|(side, sign)| Some(sign * side.get(name)?));
            Figure {
                name: name.into(),
                value: terms.sum::<Option<f64>>().map(Number),
            }
        };
        self.figure_names().map(figure).collect()
    }
}

struct Figures<'a> {
    sorted: &'a SortedSamples<'a>,
    dump: &'a Dump<'a>,
    /// The live bytes of each group, where the dump has a figure to compare them with.
    sums: Option<Vec<f64>>,
}

impl<'a> Figures<'a> {
    fn new(sorted: &'a SortedSamples<'a>, dump: &'a Dump<'a>) -> Self {
        let has_figures = !dump.profile.figures().is_empty();
        let sums = has_figures.then(|| sorted.sums(dump, dump.profile.default_metric));
        Self { sorted, dump, sums }
    }

    fn get(&self, name: &str) -> Option<f64> {
        let own = |name: &str| {
            let mut figures = self.dump.profile.figures().iter();
            figures.find_map(|figure| (figure.name == name).then_some(figure.value))
        };
        let group = |name| Some(self.sums.as_ref()?[self.sorted.names.get_index_of(name)?]);
        Some(match name {
            "second" | "minute" | "hour" => {
                elapsed(name, self.sorted.start_time, self.dump.profile.time())?
            }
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
            "mmap-no-log" => own("profiled-mmap")? - self.get("mmap-total-log")?,
            "tc-total-record" => own("profiled-malloc")?,
            "tc-total-log" => self.logged(|name| name.starts_with("tc-"))?,
            "tc-no-log" => own("profiled-malloc")? - self.get("tc-total-log")?,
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
        self.sums.as_ref()?;
        let samples = self.dump.samples().filter(|&(sample, matched)| {
            RegionType::of(sample.labels) != Some(RegionType::Unhooked)
                && counts(self.sorted.names[self.sorted.group(matched)])
        });
        let column = self.dump.profile.default_metric;
        Some(samples.map(|(sample, _)| sample.values[column]).sum())
    }
}
