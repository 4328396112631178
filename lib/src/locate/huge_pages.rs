//! Code that a program has copied to huge pages, which takes the file's path off its mapping.

use crate::format::maps::Mapping;

/// Sorts `mappings` by address, and gives each one of code that was copied to huge pages or anonymous
/// memory the path and file offset of the module whose other mappings surround it.
pub(super) fn restore_paths(mappings: &mut [Mapping]) {
    mappings.sort_by_key(|mapping| mapping.range.start);
    let mut start = 0;
    while start < mappings.len() {
        let copies = mappings[start..]
            .iter()
            .take_while(|mapping| may_be_copied_code(mapping));
        let end = start + copies.count();
        let before = start.checked_sub(1).map(|before| &mappings[before]);
        let owner = owner(before, &mappings[start..end], mappings.get(end)).cloned();
        for mapping in &mut mappings[start..end] {
            let Some(owner) = &owner else { break };
            let origin = owner.range.start.0.saturating_sub(owner.offset);
            mapping.offset = mapping.range.start.0.saturating_sub(origin);
            mapping.path.clone_from(&owner.path);
            mapping.is_deleted = owner.is_deleted;
            mapping.is_remapped = true;
        }
        start = end + 1;
    }
}

/// Whether `mapping` is code in anonymous memory or on huge pages.
fn may_be_copied_code(mapping: &Mapping) -> bool {
    let is_anonymous = mapping.path.is_empty() || mapping.path.starts_with("[anon");
    mapping.is_executable() && (is_anonymous || is_on_huge_pages(mapping))
}

/// Whether the path is the kernel's for `MAP_HUGETLB`, or that of a file in hugetlbfs.
fn is_on_huge_pages(mapping: &Mapping) -> bool {
    const PATHS: [&str; 4] = [
        "/anon_hugepage",
        "/libhugetlbfs.tmp.",
        "/dev/hugepages/",
        "/memfd:",
    ];
    PATHS.iter().any(|part| mapping.path.contains(part))
}

/// A mapping of the module that `copies` are taken to belong to: `before` if it is of the same file as
/// `after`, or else `after` if they are on huge pages. `None` unless `after` is a later part of a file.
fn owner<'a>(
    before: Option<&'a Mapping>,
    copies: &[Mapping],
    after: Option<&'a Mapping>,
) -> Option<&'a Mapping> {
    let first = copies.first()?;
    // A module's data follows its code, and is never at the start of the file.
    let after = after.filter(|after| after.is_file() && after.offset > 0)?;
    match before {
        Some(before) if before.path == after.path => Some(before),
        // Older linkers put the code first. Anonymous code there could as well be a JIT compiler's.
        _ => is_on_huge_pages(first).then_some(after),
    }
}
