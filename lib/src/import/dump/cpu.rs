//! gperftools' CPU profile.

use super::dump_names::DumpNames;
use crate::Result;
use crate::address::RuntimeAddress;
use crate::diagnostic::{Cut, DumpWarning, Tool};
use crate::format::cpu::CpuProfile;
use crate::format::symbolized::AddressNames;
use crate::import::job::Job;
use crate::locate::{AddressSpace, CallStack};
use crate::profile::{Builder, LabelsId, Metric, Profile, Unit};
use crate::text::{file_name, grouped};

/// The most frames that the profiler leaves between a leaf and its caller: those of its signal
/// handler and of the C library's trampoline, to which the handler returns.
const MAX_HANDLER_FRAMES: usize = 2;

pub(crate) fn read(job: Job<'_>) -> Result<Vec<Profile>> {
    let profile = CpuProfile::parse(job.file.bytes())?;
    Ok(vec![import(job, profile, &AddressNames::default())?])
}

/// Reads a profile that came after the `carried` names.
pub(super) fn read_with_names(job: Job<'_>, carried: &AddressNames) -> Result<Profile> {
    let profile = CpuProfile::parse_after_names(job.file.bytes())?;
    import(job, profile, carried)
}

fn import(job: Job<'_>, mut profile: CpuProfile, carried: &AddressNames) -> Result<Profile> {
    let period = profile.period_microseconds;
    let mut builder = new_builder(job, &profile);
    warn_if_cut_short(&mut builder, &profile);
    if profile.counts.is_empty() && profile.mappings.is_some() {
        builder.warn(DumpWarning::Empty(Tool::GperftoolsCpu));
    }

    let mappings = builder.take_mappings(profile.mappings.take());
    let space = AddressSpace::of_dump(
        mappings,
        profile.return_addresses(),
        job.locator,
        job.file.path(),
    )?;
    let mut names = DumpNames::new(&space, carried, job.detail)?;
    let addresses = &profile.stacks.addresses;
    let mut callers: Vec<&[u32]> = profile
        .stacks
        .iter()
        .map(|stack| stack.get(1..).unwrap_or_default())
        .collect();
    let leaves = profile.stacks.iter().filter_map(<[u32]>::first);
    let is_unmapped = |frame: u32| space.module_at(addresses[frame as usize]).is_none();
    let unmapped_leaves = leaves.filter(|&&leaf| is_unmapped(leaf)).count();
    // The callers of a library that was unloaded are likely to be in that library too.
    let ran_unmapped_code = !space.modules().is_empty() && unmapped_leaves > callers.len() / 2;
    for _ in 0..MAX_HANDLER_FRAMES {
        let Some(handler) = shared_first(&callers) else {
            break;
        };
        let may_be_unloaded = ran_unmapped_code && is_unmapped(handler);
        if profile.is_converted
            || may_be_unloaded
            || is_true_caller(&space, carried, addresses[handler as usize])
        {
            break;
        }
        for stack in &mut callers {
            *stack = stack.strip_prefix(&[handler]).unwrap_or(stack);
        }
    }

    let stacks = profile.stacks.iter().zip(&callers);
    let stacks = stacks.map(|(stack, callers)| sampled_stack(stack, callers, addresses));
    names.find_unloaded(stacks.clone().flatten());
    let mut frames = Vec::new();
    for (stack, &count) in stacks.zip(&profile.counts) {
        frames.clear();
        if let Some(stack) = stack {
            names.push_stack(&mut builder, &stack, &mut frames);
        }
        let samples = count as f64;
        let values = [samples, samples * period as f64 / 1e6];
        let metrics = builder.metrics.len();
        builder.sample(&frames, &values[..metrics], LabelsId::NONE);
    }
    builder.explain_empty_stacks(Tool::GperftoolsCpu);
    Ok(names.into_profile(builder))
}

/// Warns of a file that lacks its trailer. One that pprof converted never has a trailer, so only an
/// incomplete record shows that it was cut.
fn warn_if_cut_short(builder: &mut Builder, profile: &CpuProfile) {
    let left_over = profile.dropped;
    if profile.is_converted && left_over > 0 {
        builder.warn(DumpWarning::CutShort(Cut::InConvertedCpuProfile {
            left_over,
        }));
    } else if !profile.is_converted && profile.mappings.is_none() {
        builder.warn(DumpWarning::CutShort(Cut::BeforeCpuTrailer { left_over }));
    }
}

/// An empty profile of samples and seconds or, for a file that pprof converted, of its one count.
fn new_builder(job: Job<'_>, profile: &CpuProfile) -> Builder {
    if profile.is_converted {
        let mut builder = job.builder(vec![Metric::new("count", Unit::Count)], 0);
        let text = "pprof left out the unit: `count` is samples for a CPU profile, and bytes for a heap dump";
        builder.note(text.to_owned());
        return builder;
    }
    let metrics = vec![
        Metric::new("samples", Unit::Count),
        Metric::new("seconds", Unit::Seconds),
    ];
    let mut builder = job.builder(metrics, 1);
    builder.note(format!(
        "a sample every {} microseconds ({})",
        grouped(profile.period_microseconds),
        profile.word
    ));
    builder
}

/// The addresses of the leaf of `stack` and of its true `callers`, unless it is empty.
fn sampled_stack(
    stack: &[u32],
    callers: &[u32],
    addresses: &[RuntimeAddress],
) -> Option<CallStack> {
    let &leaf = stack.first()?;
    // The leaf comes from the signal's context, and the unwinder may have found it too.
    let callers = callers.strip_prefix(&[leaf]).unwrap_or(callers);
    let returns = callers.iter().map(|&frame| addresses[frame as usize]);
    Some(CallStack::of_sample(addresses[leaf as usize], returns))
}

/// The frame that starts all but one in 32 of `stacks`.
fn shared_first(stacks: &[&[u32]]) -> Option<u32> {
    let mut firsts: Vec<u32> = stacks
        .iter()
        .filter_map(|stack| stack.first().copied())
        .collect();
    firsts.sort_unstable();
    let mut runs = firsts.chunk_by(u32::eq);
    runs.find_map(|run| (run.len() >= stacks.len() - stacks.len() / 32).then_some(run[0]))
}

/// pprof takes any second frame that nearly all samples share for the signal handler's, and so
/// loses the caller of a program's one hot function. With the binary we can tell them apart.
fn is_true_caller(
    space: &AddressSpace<'_>,
    carried: &AddressNames,
    address: RuntimeAddress,
) -> bool {
    if let Some(functions) = carried.of_call(address) {
        return !functions.iter().any(|name| is_signal_handler(name));
    }
    let Some(module) = space.module_at(address) else {
        return false;
    };
    let Ok(placed) = space.place(module) else {
        return false;
    };
    let (image, address) = (&placed.image, placed.to_static(address));
    let name = image
        .function_at(address)
        .map_or("", |function| image.symbol_of(function).name());
    image.follows_call(address) != Some(false)
        && !is_signal_handler(name)
        && !file_name(space.modules()[module].path()).contains("profiler")
}

fn is_signal_handler(name: &str) -> bool {
    const PARTS: [&str; 4] = ["prof_handler", "SignalHandler", "sighandler", "__restore"];
    PARTS.iter().any(|part| name.contains(part))
}
