//! Finds the rule of each sample.

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use rayon::prelude::*;

use super::pattern::{MAX_BACKTRACKS, Pattern};
use super::sieve::{Sieve, WIDTH};
use super::{Patterns, Policy, Region, Rule, names};
use crate::profile::{Frame, FrameId, Labels, Profile};
use crate::text::grouped;
use crate::{Error, ErrorKind, Result};

/// Where a policy puts a sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Verdict {
    /// The position in [`Policy::rules`] of the rule that caught it.
    Rule(usize),
    /// Its dump refers to a stack that no file holds.
    NoBucket,
    Unmatched,
}

/// A profile as a policy sees it.
pub(crate) struct Classified {
    /// One for each sample.
    pub verdicts: Vec<Verdict>,
    functions: Words,
}

impl Classified {
    /// The names that patterns were matched against.
    pub(crate) fn names(&self, stack: &[FrameId]) -> impl Iterator<Item = &str> {
        let frames = stack.iter();
        frames.map(|&frame| self.functions.text(self.functions.of(frame)))
    }
}

impl Region {
    /// `None` for a sample that no rule may take.
    pub(crate) fn of(labels: &Labels) -> Option<Self> {
        match labels.get(Labels::REGION) {
            Some(Labels::NO_BUCKET) => None,
            Some("mmap") => Some(Self::Mmap),
            Some("unhooked") => Some(Self::Unhooked),
            _ => Some(Self::Malloc),
        }
    }
}

impl Policy {
    pub(crate) fn classify(&self, profile: &Profile) -> Result<Classified> {
        let functions = Words::new(profile, |frame| &profile[frame.function].name, short_name);
        let files = Words::new(
            profile,
            |frame| frame.file.as_deref().unwrap_or("?"),
            str::to_owned,
        );
        let mut label_sets = IndexSet::<_, RandomState>::default();
        let labels_of_samples: Vec<usize> = (profile.samples())
            .map(|sample| label_sets.insert_full(sample.labels).0)
            .collect();
        let bands = self.rules.par_chunks(WIDTH).map(|rules| {
            let patterns = || rules.iter().map(|rule| &rule.patterns);
            let by_labels = label_sets.iter().map(|labels| admitting(rules, labels));
            Ok(Band {
                rules,
                by_labels: by_labels.collect::<Result<_>>()?,
                by_functions: functions.sieve(patterns().map(|its| its.functions.as_ref())),
                by_files: files.sieve(patterns().map(|its| its.files.as_ref())),
            })
        });
        let classifier = Classifier {
            bands: bands
                .collect::<Result<_>>()
                .map_err(|error| error.in_file(&self.path))?,
            functions: &functions,
            files: &files,
        };
        let verdicts = (labels_of_samples.par_iter().enumerate())
            .map_init(Texts::default, |texts, (index, &labels)| {
                match Region::of(label_sets[labels]) {
                    Some(_) => classifier.verdict(profile.sample(index).stack, labels, texts),
                    None => Ok(Verdict::NoBucket),
                }
            })
            .collect::<Result<_>>()
            .map_err(|error| error.in_file(&self.path))?;
        Ok(Classified {
            verdicts,
            functions,
        })
    }
}

fn short_name(name: &str) -> String {
    names::short(name).into_owned()
}

/// What a pattern sees of each frame of a profile.
struct Words {
    /// Each distinct word once, with a space on either side.
    padded: Vec<String>,
    of_frames: Vec<u32>,
}

impl Words {
    fn new<'a>(
        profile: &'a Profile,
        text: impl Fn(&'a Frame) -> &'a str,
        word: fn(&str) -> String,
    ) -> Self {
        let mut texts = IndexSet::<_, RandomState>::default();
        let of_frames = (profile.frames.iter())
            .map(|frame| texts.insert_full(text(frame)).0 as u32)
            .collect();
        let padded = texts.into_iter().map(|text| format!(" {} ", word(text)));
        Self {
            padded: padded.collect(),
            of_frames,
        }
    }

    fn of(&self, frame: FrameId) -> usize {
        self.of_frames[frame.index()] as usize
    }

    fn text(&self, word: usize) -> &str {
        let padded = &self.padded[word];
        &padded[1..padded.len() - 1]
    }

    fn sieve<'a>(&self, patterns: impl Iterator<Item = Option<&'a Pattern>>) -> Sieve {
        Sieve::new(patterns, &self.padded)
    }

    /// Joins the words of `stack` in `text`, unless that has been done.
    fn joined<'t>(&self, stack: &[FrameId], text: &'t mut String) -> &'t str {
        if text.is_empty() {
            text.extend(stack.iter().map(|&frame| &self.padded[self.of(frame)][1..]));
            text.pop();
        }
        text
    }
}

/// As many consecutive rules as one sieve holds.
struct Band<'a> {
    rules: &'a [Rule],
    /// For each set of labels, a bit for each rule that admits it.
    by_labels: Vec<u64>,
    by_functions: Sieve,
    by_files: Sieve,
}

fn admitting(rules: &[Rule], labels: &Labels) -> Result<u64> {
    let label = |key, missing| labels.get(key).unwrap_or(missing);
    rules.iter().try_rfold(0, |bits, rule| {
        let Patterns {
            type_name,
            mapped_path,
            mapped_permissions,
            ..
        } = &rule.patterns;
        let admits = Region::of(labels) == Some(rule.region)
            && rule.test(type_name, || label(Labels::TYPE, "no typeinfo"))?
            && rule.test(mapped_path, || label(Labels::MAPPED_PATH, ""))?
            && rule.test(mapped_permissions, || label(Labels::MAPPED_PERMISSIONS, ""))?;
        Ok(bits << 1 | u64::from(admits))
    })
}

struct Classifier<'a> {
    bands: Vec<Band<'a>>,
    functions: &'a Words,
    files: &'a Words,
}

/// Buffers for the stack in hand, joined.
#[derive(Default)]
struct Texts {
    functions: String,
    files: String,
}

impl Classifier<'_> {
    fn verdict(&self, stack: &[FrameId], labels: usize, texts: &mut Texts) -> Result<Verdict> {
        let Self {
            functions, files, ..
        } = self;
        texts.functions.clear();
        texts.files.clear();
        for (index, band) in self.bands.iter().enumerate() {
            let frames = || stack.iter().copied();
            let mut candidates = band.by_labels[labels]
                & band
                    .by_functions
                    .candidates(frames().map(|at| functions.of(at)))
                & band.by_files.candidates(frames().map(|at| files.of(at)));
            while candidates != 0 {
                let bit = candidates.trailing_zeros() as usize;
                let rule @ Rule { patterns, .. } = &band.rules[bit];
                if rule.test(&patterns.functions, || {
                    functions.joined(stack, &mut texts.functions)
                })? && rule.test(&patterns.files, || files.joined(stack, &mut texts.files))?
                {
                    return Ok(Verdict::Rule(index * WIDTH + bit));
                }
                candidates &= candidates - 1;
            }
        }
        Ok(Verdict::Unmatched)
    }
}

impl Rule {
    fn test<'t>(&self, pattern: &Option<Pattern>, text: impl FnOnce() -> &'t str) -> Result<bool> {
        let Some(pattern) = pattern else {
            return Ok(true);
        };
        pattern.matches(text()).ok_or_else(|| {
            let cause = format!(
                "the pattern backtracks more than the limit of {} times on one stack; \
                 only look-around and back-references do, so try without them",
                grouped(MAX_BACKTRACKS as u64)
            );
            Error::new(ErrorKind::Limit, cause).at_line(self.line)
        })
    }
}
