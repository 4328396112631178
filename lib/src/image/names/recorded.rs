//! Cleans the names that other tools wrote, so that they read as those from a binary do.

use std::borrow::Cow;

use super::{demangle, is_mangled};
use crate::format::frame::UNKNOWN_INLINED;

/// The name of an inlined function that has none.
pub(crate) const NAMELESS_INLINED: &str = "(inlined)";

/// The name to show for a function that a tool called `name`. It is demangled, and has no symbol
/// version, no hash, and none of the prefixes by which glibc calls its own functions.
pub(crate) fn readable(name: &str) -> Cow<'_, str> {
    if name == UNKNOWN_INLINED {
        return NAMELESS_INLINED.into();
    }
    if let Some(target) = name.strip_suffix("@plt").filter(|it| is_mangled(it)) {
        return format!("{}@plt", demangle(target)).into();
    }
    let name = without_version(name);
    if is_mangled(name) {
        return demangle(name);
    }
    if let Some(internal) = name.strip_prefix("__GI_") {
        // `__GI___strdup` is glibc's own name for `__strdup`, which programs know as `strdup`.
        return internal
            .strip_prefix("__")
            .filter(|it| !it.starts_with("libc_"))
            .unwrap_or(internal)
            .into();
    }
    match finish_rust_name(name) {
        Some(decoded) => decoded.into(),
        None => without_crate_hashes(name),
    }
}

/// Removes an ELF version, as in `fopen@@GLIBC_2.2.5`.
fn without_version(name: &str) -> &str {
    let Some((bare, version)) = name.split_once('@') else {
        return name;
    };
    let version = version.trim_start_matches('@');
    let is_plain = |it: char| it.is_ascii_alphanumeric() || matches!(it, '_' | '.');
    let is_version = version.starts_with(|first: char| first.is_ascii_uppercase())
        && version.contains('_')
        && version.chars().all(is_plain);
    if is_version && !bare.is_empty() && !name.starts_with('?') {
        bare
    } else {
        name
    }
}

/// Decodes a Rust name that a C++ demangler has only split into its parts, such as
/// `a::B$LT$T$GT$::f::h0123456789abcdef`. `None` for any other name.
fn finish_rust_name(name: &str) -> Option<String> {
    let name = name.split(".llvm.").next()?;
    let name = name.split(" [clone ").next()?;
    let has_hash = name
        .rsplit_once("::h")
        .is_some_and(|(_, hash)| hash.len() == 16 && is_hex(hash));
    if !has_hash && !name.contains("$LT$") && !name.contains("$u7b$") {
        return None;
    }
    let parts = String::from_iter(name.split("::").map(|part| format!("{}{part}", part.len())));
    let mangled = format!("_ZN{parts}E");
    Some(format!(
        "{:#}",
        rustc_demangle::try_demangle(&mangled).ok()?
    ))
}

/// Removes the hash that some demanglers put after the name of a crate, as in `std[e28293b1aa0f68bd]::rt`.
fn without_crate_hashes(name: &str) -> Cow<'_, str> {
    /// Leading zeros are left out of the 16 digits.
    const FEWEST_DIGITS: usize = 12;
    if !name.contains("]::") {
        return name.into();
    }
    let mut parts = name.split('[');
    let mut kept = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        match part.split_once(']') {
            Some((hash, rest)) if hash.len() >= FEWEST_DIGITS && is_hex(hash) => kept += rest,
            _ => kept.extend(["[", part]),
        }
    }
    kept.into()
}

fn is_hex(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_from_other_tools_read_as_in_the_source() {
        for (recorded, expected) in [
            (
                "cache::Cache$LT$T$GT$::put::hf5c535934f20b41b",
                "cache::Cache<T>::put",
            ),
            (
                "_$LT$u8$u20$as$u20$core..clone..Clone$GT$::clone",
                "<u8 as core::clone::Clone>::clone",
            ),
            (
                "<a::B as c::D>::f::h0123456789abcdef.llvm.77",
                "<a::B as c::D>::f",
            ),
            (
                "a::f::_$u7b$$u7b$closure$u7d$$u7d$::h0123456789abcdef",
                "a::f::{{closure}}",
            ),
            (
                "<[u8] as app[e28293b1aa0f68bd]::Load>::load",
                "<[u8] as app::Load>::load",
            ),
            ("fopen@@GLIBC_2.2.5", "fopen"),
            ("_Znwm@GLIBCXX_3.4", "operator new(unsigned long)"),
            ("_Znwm@plt", "operator new(unsigned long)@plt"),
            ("__GI___strdup", "strdup"),
        ] {
            assert_eq!(readable(recorded), expected);
        }
        for name in [
            "a::hash",
            "Outer$Inner.run",
            "puts@plt",
            "app+0x1234",
            "f[abi:cxx11]::g",
        ] {
            assert_eq!(readable(name), name);
        }
    }
}
