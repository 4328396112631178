//! The C++ names of Microsoft's compiler, and of Clang in its place.

use msvc_demangler::DemangleFlags;

/// The demangler recurses with no limit of its own, once for every few bytes at worst.
const MAX_LENGTH: usize = 1024;
/// A digit refers back to an earlier part, and a few of them can triple a name.
const MAX_DIGITS: usize = 36;

/// Demangles a name of Microsoft's in the style of other C++ names: `geo::scale(double)` or,
/// `without_parameters`, `geo::scale`. `None` if it is a hash, too long or unreadable.
pub(super) fn demangle(symbol: &str, without_parameters: bool) -> Option<String> {
    // `??@` starts the hash that stands for a very long name.
    if symbol.starts_with("??@")
        || symbol.len() > MAX_LENGTH
        || symbol.bytes().filter(u8::is_ascii_digit).count() > MAX_DIGITS
    {
        return None;
    }
    let mut style = DemangleFlags::NO_ACCESS_SPECIFIERS
        | DemangleFlags::NO_FUNCTION_RETURNS
        | DemangleFlags::NO_MEMBER_TYPE
        | DemangleFlags::NO_MS_KEYWORDS
        | DemangleFlags::NO_MS_THISTYPE
        | DemangleFlags::NO_CLASS_TYPE
        | DemangleFlags::SPACE_AFTER_COMMA
        | DemangleFlags::HUG_TYPE;
    let parsed = msvc_demangler::parse(symbol).ok()?;
    // A variable would otherwise be given with its type.
    let is_function = matches!(
        parsed.symbol_type,
        msvc_demangler::Type::MemberFunction(..) | msvc_demangler::Type::NonMemberFunction(..)
    );
    if without_parameters || !is_function {
        style |= DemangleFlags::NAME_ONLY;
    }

    let name = msvc_demangler::serialize(&parsed, style);
    Some(name.replace("(void)", "()"))
}
