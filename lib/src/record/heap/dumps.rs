//! Reads a program's sums by stack, and writes them as a heap profile in pprof's format.

use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Acquire;
use std::time::{Duration, Instant, SystemTime};

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};

use super::shared::{Chunk, Shared, load_wide};
use crate::address::RuntimeAddress;
use crate::diagnostic::RecordWarning;
use crate::files::Output;
use crate::format::hook::UNKNOWN_CALLERS;
use crate::format::maps::Mapping;
use crate::format::pprof::{self, Comment, StringTable};
use crate::record::files::{nanoseconds, write_pprof};
use crate::record::stack_tree::{Frame, StackId, StackTree};
use crate::{Result, Warning};

// The sizes of `struct link` and `struct sums`, and positions in `struct totals`, in words of 32 bits.
const LINK_WORDS: usize = 4;
const SUMS_WORDS: usize = 16;
const PEAK_NUMBER: usize = 4;
const MISSED_CALLS: usize = 5;

// Positions in `struct sums`.
const ALLOCATED: usize = 2;
const FREED: usize = 6;
const AT_PEAK: usize = 10;

const METRICS: [(&str, &str); 6] = [
    ("alloc_objects", "count"),
    ("alloc_space", "bytes"),
    ("inuse_objects", "count"),
    ("inuse_space", "bytes"),
    ("peak_objects", "count"),
    ("peak_space", "bytes"),
];
const INUSE_SPACE: usize = 3;
const PEAK_SPACE: usize = 5;

/// The time between two dumps is at least this, and one part in so many of the program's age. So a day
/// gives about a hundred.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(500);
const AGE_PER_INTERVAL: u32 = 10;
/// It is also so many times as long as the last dump took.
const INTERVAL_PER_DUMP: u32 = 50;

/// The value of each of the [`METRICS`], by stack.
type Values = IndexMap<StackId, [u64; METRICS.len()], RandomState>;

/// Where a program keeps its sums, and the dumps that have been made of them.
pub(super) struct Sums {
    pub totals: Chunk,
    pub link_chunks: Vec<Chunk>,
    pub sum_chunks: Vec<Chunk>,
    pub next_dump: Instant,
    started: Instant,
    /// The path of its dumps, up to their numbers.
    stem: PathBuf,
    dumps: u32,
}

impl Sums {
    /// The sums of a program that starts now, and whose dumps will be `STEM.0001.heap.pb.gz` and so on.
    pub(super) fn new(totals: Chunk, stem: PathBuf) -> Self {
        let started = Instant::now();
        Self {
            totals,
            link_chunks: Vec::new(),
            sum_chunks: Vec::new(),
            next_dump: started + SHORTEST_INTERVAL,
            started,
            stem,
            dumps: 0,
        }
    }

    pub(super) fn chunks(self) -> impl Iterator<Item = Chunk> {
        (self.link_chunks.into_iter().chain(self.sum_chunks)).chain([self.totals])
    }

    /// Says that some calls are in no sums, if that is so.
    pub(super) fn warning(&self, shared: &Shared) -> Option<Warning> {
        let missed = shared.words_of(self.totals)[MISSED_CALLS].load(Acquire);
        (missed > 0).then(|| Warning::new(RecordWarning::AllocationsMissed(missed.into())))
    }

    /// Writes the next dump, as one of the `recording` with that number, and returns its path. The stacks
    /// are in the modules of `mappings`.
    pub(super) fn dump(
        &mut self,
        shared: &Shared,
        mappings: &[Mapping],
        recording: u64,
    ) -> Result<PathBuf> {
        let start = Instant::now();
        self.dumps += 1;
        let path = dump_path(&self.stem, self.dumps);
        let (stacks, values) = self.read(shared);
        let mut frames = IndexSet::default();
        let mut samples = Vec::new();
        for (&stack, values) in &values {
            let location_of = |frame| frames.insert_full(frame).0 as u64 + 1;
            let mut sample = pprof::Sample {
                location_id: stacks.frames(stack).map(location_of).collect(),
                value: values.map(u64::cast_signed).into(),
                label: Vec::new(),
            };
            pprof::encode_sample(&mut sample, &mut samples);
        }
        let mut strings = StringTable::default();
        let sample_type = METRICS.map(|(name, unit)| strings.value_type(name, unit));
        let header = pprof::Profile {
            default_sample_type: sample_type[INUSE_SPACE].r#type,
            sample_type: sample_type.into(),
            time_nanos: nanoseconds(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()),
            ..pprof::Profile::default()
        };
        let mut comments = vec![Comment::Recording(recording.to_string())];
        comments.extend(
            self.warning(shared)
                .map(|gap| Comment::Unrecorded(gap.to_string())),
        );
        let written = Output::new(&path, None::<&Path>).and_then(|output| {
            output.write(|out| {
                write_pprof(header, strings, &comments, mappings, frames, &samples, out)
            })
        });
        let interval = SHORTEST_INTERVAL.max(self.started.elapsed() / AGE_PER_INTERVAL);
        self.next_dump = Instant::now() + interval.max(start.elapsed() * INTERVAL_PER_DUMP);
        written.map(|()| path)
    }

    /// The distinct stacks of all threads, and their values as they are now.
    fn read(&self, shared: &Shared) -> (StackTree, Values) {
        let mut tree = StackTree::default();
        let unknown = tree.push(None, Frame::UnknownCallers);
        // A thread's links are in the order in which it made them, so a caller comes first.
        let mut stacks = HashMap::<u32, Option<StackId>>::default();
        let links = self
            .link_chunks
            .iter()
            .flat_map(|&it| shared.words_of(it).chunks(LINK_WORDS));
        for link in links.filter(|link| link[0].load(Acquire) != 0) {
            let stack = match load_wide(link, 2) {
                0 => None,
                UNKNOWN_CALLERS => Some(unknown),
                return_address => {
                    let callers = stacks.get(&link[1].load(Acquire)).copied();
                    let call = Frame::Code(RuntimeAddress(return_address - 1));
                    Some(tree.push(callers.unwrap_or(Some(unknown)), call))
                }
            };
            stacks.insert(link[0].load(Acquire), stack);
        }

        let peak_number = shared.words_of(self.totals)[PEAK_NUMBER].load(Acquire);
        let mut values = Values::default();
        let records = self
            .sum_chunks
            .iter()
            .flat_map(|&it| shared.words_of(it).chunks(SUMS_WORDS));
        for sums in records.filter(|sums| sums[0].load(Acquire) != 0) {
            let tally = |position| [position, position + 2].map(|it| load_wide(sums, it));
            let (freed, allocated) = (tally(FREED), tally(ALLOCATED));
            let live = [0, 1].map(|it| allocated[it].saturating_sub(freed[it]));
            let at_peak = if sums[1].load(Acquire) == peak_number {
                tally(AT_PEAK)
            } else {
                live
            };
            let stack = stacks.get(&sums[0].load(Acquire)).copied().flatten();
            let row = values.entry(stack.unwrap_or(unknown)).or_default();
            for (sum, value) in row
                .iter_mut()
                .zip([allocated, live, at_peak].as_flattened())
            {
                *sum = sum.wrapping_add(*value);
            }
        }
        // The hook notes a peak only when the heap shrinks from it.
        let total = |metric: usize| {
            values
                .values()
                .map(|row| u128::from(row[metric]))
                .sum::<u128>()
        };
        if total(INUSE_SPACE) >= total(PEAK_SPACE) {
            for row in values.values_mut() {
                row.copy_within(INUSE_SPACE - 1..=INUSE_SPACE, PEAK_SPACE - 1);
            }
        }
        (tree, values)
    }
}

/// The path of the dump with this `number`.
pub(super) fn dump_path(stem: &Path, number: u32) -> PathBuf {
    let mut path = stem.as_os_str().to_owned();
    path.push(format!(".{number:04}.heap.pb.gz"));
    path.into()
}
