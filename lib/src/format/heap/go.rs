//! The names in the text form of Go's heap profile. It is gperftools' dump with no mappings, and
//! with a `#` line for each frame after each row.

use super::dump::Dump;
use crate::Result;
use crate::address::AddressKind;
use crate::files::text;
use crate::format::frame::{RawFrame, RawFunction};
use crate::format::scan::Scanner;
use crate::format::stacks::{RawStacks, check_depth};

/// The line after the last row.
const END: &str = "# runtime.MemStats";

/// The stacks of a Go heap profile.
pub(crate) struct GoStacks {
    /// A stack for each row of the dump.
    pub stacks: RawStacks,
    /// Whether the file goes on after its rows.
    pub is_whole: bool,
}

/// The stacks that the comments in the file of `dump` give for its rows, or `None` if it is not Go's. A
/// row with no comments keeps its addresses. The runtime's innermost frames are dropped, unless the
/// stack has no other.
pub(crate) fn named_stacks(dump: &Dump) -> Result<Option<GoStacks>> {
    if dump.mappings.is_some() {
        return Ok(None);
    }
    let mut go = GoStacks {
        stacks: RawStacks::default(),
        is_whole: false,
    };
    // The header has an `@` as each row has, so it is the first entry.
    let mut rows: Vec<Vec<u32>> = Vec::new();
    for line in text::lines(&dump.source_text()) {
        let line = line?;
        go.is_whole |= Scanner(line.text).has(END);
        if !line.text.starts_with('#') {
            rows.extend(line.text.contains('@').then(Vec::new));
        } else if let Some((row, frame)) = rows.last_mut().zip(parse_frame(line.text)) {
            row.push(go.stacks.intern(frame)?);
            check_depth(row.len()).map_err(|error| error.at_line(line.number))?;
        }
    }
    if go.stacks.frames().is_empty() && !go.is_whole {
        return Ok(None);
    }
    let mut rows = rows.into_iter().skip(1);
    for addresses in dump.stacks.list.iter() {
        let mut stack = rows.next().unwrap_or_default();
        if stack.is_empty() {
            for &position in addresses {
                stack.push(go.stacks.intern(dump.stacks.frame(position).clone())?);
            }
        }
        // As pprof does, we drop the runtime's allocating frames unless the stack has no other.
        let is_own = |&position: &u32| !is_in_runtime(go.stacks.frame(position));
        let first_own = stack.iter().position(is_own).unwrap_or(0);
        go.stacks.push(&stack[first_own..])?;
    }
    Ok(Some(go))
}

/// Reads `# ADDRESS FUNCTION+OFFSET FILE:LINE`, or `# ADDRESS` for code that Go cannot name.
fn parse_frame(line: &str) -> Option<RawFrame> {
    let mut rest = Scanner(line);
    let address = rest.keyword("#")?.keyword("0x")?.hex()?;
    let mut frame = RawFrame::at(address, AddressKind::InCall);
    if let Some(function) = rest.until("+0x") {
        frame.function = Some(RawFunction::named(function.trim()));
        rest.word();
        if let Some((file, line)) = rest.rest().rsplit_once(':') {
            (frame.file, frame.line) = (Some(file.into()), line.parse().ok());
        }
    }
    Some(frame)
}

/// Whether the frame's function belongs to Go's runtime.
fn is_in_runtime(frame: &RawFrame) -> bool {
    let name = frame.function_name().unwrap_or_default();
    name.starts_with("runtime.") || name.starts_with("internal/runtime/")
}
