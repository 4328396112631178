//! What the recorder tells the heap hook about a module, for the scan that finds it in the process.
//!
//! It is text: a line with the build ID in hex, and then the module's lines of a maps file.

use super::maps::{self, Mapping};
use crate::text::{bytes_of_hex, file_name};

/// The name in a stack for its callers that are not known. No code is at this address.
pub(crate) const UNKNOWN_CALLERS: u64 = 1;

/// Whether `path` is that of the heap hook.
pub(crate) fn is_hook(path: &str) -> bool {
    let names = ["libgmonfix_heap.so", "gmonfix_heap.dll"];
    (names.iter()).any(|name| name.eq_ignore_ascii_case(file_name(path)))
}

/// Describes the module that has `mappings`.
#[cfg(all(feature = "record", any(target_os = "linux", windows)))]
pub(crate) fn describe_module(mappings: &[Mapping]) -> String {
    let build_id = mappings.first().and_then(|it| it.build_id.as_deref());
    let mut text = crate::text::hex(build_id.unwrap_or_default());
    for mapping in mappings {
        text += &format!("\n{mapping}");
    }
    text + "\n"
}

/// The mappings of the module that `text` describes. There are none if it is damaged.
pub(crate) fn parse_module(text: &str) -> Vec<Mapping> {
    let (build_id, lines) = text.split_once('\n').unwrap_or_default();
    let mut mappings = maps::parse(lines).unwrap_or_default();
    for mapping in &mut mappings {
        mapping.build_id = bytes_of_hex(build_id).filter(|it| !it.is_empty());
    }
    mappings
}
