//! Threads, which the stock runtimes do not expect.

use crate::Warning;
use crate::address::{StaticAddress, Width};
use crate::diagnostic::GmonWarning;
use crate::gmon::binary::{BinaryFacts, ThreadStarter};
use crate::gmon::hooks::Hooks;
use crate::gmon::producer::{Producer, ThreadSupport};
use crate::image::Image;

/// More code than this takes longer to search for a reference than the rest of the job does.
const MOST_CODE_SEARCHED: u64 = 4 << 20;

/// Warns if the binary starts threads, and its producer then samples only one of them or, in a file
/// that `has_arcs`, loses calls. The search for a thread starter is made once for each binary.
pub(crate) fn threads_warning(
    binary: &BinaryFacts,
    hooks: &Hooks<'_>,
    producer: &Producer,
    has_arcs: bool,
) -> Option<Warning> {
    let samples_one_thread = match producer.threads {
        ThreadSupport::Full => return None,
        ThreadSupport::LosesCalls if !has_arcs => return None,
        ThreadSupport::LosesCalls => false,
        ThreadSupport::SamplesOneThread => true,
    };
    let starter = binary
        .thread_starter_called
        .get_or_init(|| thread_starter_in_use(binary, hooks))
        .as_ref()?;
    Some(Warning::new(GmonWarning::Threads {
        binary: binary.image.name().to_string(),
        starter: starter.to_string(),
        samples_one_thread,
    }))
}

/// Returns the name of a function that starts threads, if the program's own code uses one. Where the
/// code is too large to search for a reference, any such function but `CreateThread` counts as used.
fn thread_starter_in_use(binary: &BinaryFacts, hooks: &Hooks<'_>) -> Option<String> {
    let (image, starters) = (&*binary.image, &binary.thread_starters);
    let certain = starters
        .iter()
        .find(|starter| starter.needs_reference_to.is_none());
    if certain.is_some() || starters.is_empty() {
        return certain.map(|starter| starter.name.clone());
    }
    let code_bytes: u64 = image
        .code
        .iter()
        .map(|code| code.end.0 - code.start.0)
        .sum();
    let called = if code_bytes > MOST_CODE_SEARCHED {
        // The profiling runtime itself calls `CreateThread`, and no other.
        starters
            .iter()
            .find(|starter| starter.name != "CreateThread")
    } else {
        referenced_by_profiled_code(image, starters, hooks)
    };
    called.map(|starter| starter.name.clone())
}

/// Searches x86 code for the four bytes by which a function that was compiled with `-pg` refers to
/// one of `starters`: a distance from the end of those bytes or, in 32-bit code, the address itself.
fn referenced_by_profiled_code<'a>(
    image: &Image,
    starters: &'a [ThreadStarter],
    hooks: &Hooks<'_>,
) -> Option<&'a ThreadStarter> {
    let has_absolute_operands = image.width() == Some(Width::Bits32);
    for section in &image.code {
        let length = (section.end.0 - section.start.0) as usize;
        let code = image.bytes_at(section.start).unwrap_or_default();
        for (offset, bytes) in code.windows(4).take(length).enumerate() {
            let operand = i32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]]);
            let address = section.start.0.wrapping_add(offset as u64);
            let relative = address.wrapping_add(4).wrapping_add_signed(operand.into());
            let absolute = u64::from(operand.cast_unsigned());
            let is_operand = |target: StaticAddress| {
                target.0 == relative || has_absolute_operands && target.0 == absolute
            };
            let mut starters = starters.iter();
            if let Some(starter) =
                starters.find(|starter| starter.needs_reference_to.is_some_and(is_operand))
                && let Some(function) = image.function_range_at(StaticAddress(address))
                && hooks.is_instrumented(function)
            {
                return Some(starter);
            }
        }
    }
    None
}
