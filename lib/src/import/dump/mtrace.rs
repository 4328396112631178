//! glibc's mtrace log. A stack is one frame deep: the place that called the allocator.

use super::ledger::Ledger;
use crate::Result;
use crate::diagnostic::{Cut, DumpWarning, Tool, UnmatchedFree};
use crate::files::text;
use crate::format::mtrace::{self, Caller, Entry, Event};
use crate::format::stacks::RawStacks;
use crate::import::job::Job;
use crate::locate::RecordedNames;
use crate::profile::{Builder, FrameId, Profile};
use crate::symbolize::StackStart;

/// How many frees of unknown blocks are named in the warning.
const MOST_NAMED: usize = 5;

/// What a log has that a sound run's would not.
#[derive(Default)]
struct Oddities<'a> {
    unmatched_frees: u64,
    first_unmatched: Vec<(Entry<'a>, u64)>,
    duplicates: u64,
    failures: u64,
    cut_at: Option<usize>,
}

/// Replays an mtrace log into one heap profile.
pub(crate) fn read(job: Job<'_>) -> Result<Vec<Profile>> {
    let mut warnings = Vec::new();
    let mut profile = text::parse(job.file, &mut warnings, |text| profile_of_log(job, text))?;
    profile.warnings.extend(warnings);
    Ok(vec![profile])
}

/// Replays the log's allocations and frees into a sample for each caller. Warns of unmatched frees,
/// failed allocations and a cut.
fn profile_of_log(job: Job<'_>, text: &str) -> Result<Profile> {
    let (mut ledger, mut odd) = (Ledger::new(), Oddities::default());
    for entry in mtrace::entries(text) {
        let entry = entry?;
        if !entry.is_whole {
            odd.cut_at = Some(entry.line);
        }
        match entry.event {
            Event::Allocated { block, size } => {
                odd.duplicates += u64::from(!ledger.allocate(block, size, entry.caller))
            }
            Event::Freed { block } if block == 0 || ledger.free(block) => {}
            Event::Freed { block } => {
                odd.unmatched_frees += 1;
                if odd.first_unmatched.len() < MOST_NAMED {
                    odd.first_unmatched.push((entry, block));
                }
            }
            Event::Failed => odd.failures += 1,
            Event::Cut => {}
        }
    }
    let sites = ledger.into_sites();

    // There is a stack for each site, and then one for each free that the warning is to name.
    let allocators = sites.iter().map(|&(caller, _)| caller);
    let callers =
        Vec::from_iter(allocators.chain(odd.first_unmatched.iter().map(|it| it.0.caller)));
    let mut stacks = RawStacks::default();
    for caller in &callers {
        stacks.push_frames(Caller::parse(caller).map(|caller| caller.to_raw()))?;
    }
    let mut builder = job.heap_builder(true);
    let mut resolver = job.resolver(Vec::new())?;
    // The log names only exported functions, and has no lines.
    resolver.recorded_names = RecordedNames::Replaced;
    let named = job.name_stacks(&mut builder, resolver, stacks, StackStart::AtAllocation)?;
    let mut freers = Vec::new();
    for (index, (caller, mut stack)) in callers.into_iter().zip(named).enumerate() {
        if builder[stack].is_empty() {
            let frame = match caller {
                "" => builder.unknown_caller(Tool::Mtrace),
                text => builder.named_frame(text),
            };
            stack = builder.stack(&[frame]);
        }
        match sites.get(index) {
            Some(&(_, counts)) => builder.heap_sample(stack, counts),
            None => freers.push(builder[stack][0]),
        }
    }
    odd.warn(&mut builder, &freers);
    Ok(job.finish(builder))
}

impl Oddities<'_> {
    /// Adds a warning or a note for each kind of oddity that the log has. `freers` are the frames of the first
    /// unmatched frees. Their number also becomes a figure.
    fn warn(&self, builder: &mut Builder, freers: &[FrameId]) {
        if self.unmatched_frees > 0 {
            let first = self
                .first_unmatched
                .iter()
                .zip(freers)
                .map(|((entry, block), &frame)| {
                    let caller = builder[builder[frame].function].name.to_string();
                    UnmatchedFree {
                        block: *block,
                        caller,
                        line: entry.line,
                    }
                });
            let (count, first) = (self.unmatched_frees, first.collect());
            builder.warn(DumpWarning::UnmatchedFrees { count, first });
            builder.figure("unmatched-frees", self.unmatched_frees);
        }
        if self.duplicates > 0 {
            builder.figure("unlogged-frees", self.duplicates);
            builder.note("a block whose address was allocated again counts as freed".to_owned());
        }
        if self.failures > 0 {
            builder.warn(DumpWarning::FailedAllocations(self.failures));
        }
        if let Some(line) = self.cut_at {
            builder.warn(DumpWarning::CutShort(Cut::InMtraceLine(line)));
        }
    }
}
