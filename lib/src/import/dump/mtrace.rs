//! glibc's mtrace log. A stack is one frame deep: the place that called the allocator.

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::ledger::Ledger;
use crate::Result;
use crate::address::RuntimeAddress;
use crate::diagnostic::{Cut, DumpWarning, Tool, UnmatchedFree};
use crate::files::text;
use crate::format::maps::Mapping;
use crate::format::mtrace::{self, Caller, Entry, Event};
use crate::image::names::demangle;
use crate::import::job::Job;
use crate::import::symbolize::{ProcessNames, call_site};
use crate::locate::{AddressSpace, NamedModule};
use crate::profile::{Builder, Frame, FrameId, Function, Module, Profile};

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

pub(crate) fn read(job: Job<'_>) -> Result<Vec<Profile>> {
    let mut warnings = Vec::new();
    let mut profile = text::parse(job.file, &mut warnings, |text| read_text(job, text))?;
    profile.warnings.extend(warnings);
    Ok(vec![profile])
}

fn read_text(job: Job<'_>, text: &str) -> Result<Profile> {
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

    let mut modules = IndexMap::<&str, Vec<RuntimeAddress>, RandomState>::default();
    let callers = sites
        .iter()
        .map(|site| site.0)
        .chain(odd.first_unmatched.iter().map(|free| free.0.caller));
    for caller in callers
        .filter_map(Caller::parse)
        .filter(|caller| !caller.path.is_empty())
    {
        modules
            .entry(caller.path)
            .or_default()
            .push(RuntimeAddress(caller.address));
    }
    let named = modules.iter().map(|(path, returns)| NamedModule {
        mapping: Mapping::unbounded(path),
        instructions: Vec::new(),
        returns: returns.clone(),
        has_names: false,
    });
    let space = AddressSpace::of_named_modules(named.collect(), job.locator, job.file.path())?;
    let mut names = ProcessNames::with_perf_maps(&space, job.detail)?;
    let mut builder = job.heap_builder(true);
    let mut frames = |builder: &mut Builder, text: &str| {
        let Some(caller) = Caller::parse(text) else {
            if text.is_empty() {
                return vec![builder.unknown_caller(Tool::Mtrace)];
            }
            return vec![builder.named_frame(text)];
        };
        let module = modules.get_index_of(caller.path);
        match caller.symbol {
            Some((symbol, _)) if module.is_none_or(|module| space.place(module).is_err()) => {
                vec![logged_frame(builder, caller.path, symbol)]
            }
            _ => names
                .frames_in(builder, module, call_site(RuntimeAddress(caller.address)))
                .to_vec(),
        }
    };
    for (caller, counts) in sites {
        let stack = frames(&mut builder, caller);
        builder.heap_sample(&stack, counts);
    }
    odd.warn(&mut builder, frames);
    Ok(names.into_profile(builder))
}

/// Without the binary, the log's own name for an exported function.
fn logged_frame(builder: &mut Builder, path: &str, symbol: &str) -> FrameId {
    let module = builder.module(Module {
        path: path.into(),
        build_id: None,
    });
    let function = builder.function(Function {
        name: demangle(symbol).into(),
        symbol: Some(symbol.into()),
        module: Some(module),
        ..Function::default()
    });
    builder.frame(Frame::of(function))
}

impl Oddities<'_> {
    /// Adds a warning for each kind of oddity that the log has. `frames` names a caller as the log
    /// gives it.
    fn warn(
        &self,
        builder: &mut Builder,
        mut frames: impl FnMut(&mut Builder, &str) -> Vec<FrameId>,
    ) {
        if self.unmatched_frees > 0 {
            let first = self.first_unmatched.iter().map(|(entry, block)| {
                let innermost = frames(builder, entry.caller)[0];
                let caller = builder[builder[innermost].function].name.to_string();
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
            builder.warn(DumpWarning::DuplicateAllocations(self.duplicates));
        }
        if self.failures > 0 {
            builder.warn(DumpWarning::FailedAllocations(self.failures));
        }
        if let Some(line) = self.cut_at {
            builder.warn(DumpWarning::CutShort(Cut::InMtraceLine(line)));
        }
    }
}
