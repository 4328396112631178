//! Look-up by name.

use foldhash::HashMap;

use super::names::{self, Prefix};
use super::symbols::Role;
use super::{Image, Symbol};
use crate::address::StaticAddress;
use crate::text::{file_name, listed, shortened};
use crate::{Error, ErrorKind, Result};

/// The symbol that `query` names, trying its exact spelling first and its demangled ones last. None
/// or several are an error. [`Image::find`] lists the forms of a query.
pub(super) fn find<'a>(image: &'a Image, query: &str) -> Result<Symbol<'a>> {
    let Query { module, file, name } = Query::parse(query.trim());
    if let Some(module) =
        module.filter(|module| !image.is_listing() && !image.is_named_for(module, None))
    {
        return Err(Error::new(
            ErrorKind::NotFound,
            format!("this is not the module `{module}`"),
        ));
    }
    let is_in_file = |symbol: &Symbol<'_>| {
        file.is_none_or(|file| {
            symbol
                .file()
                .is_some_and(|own| file_name(own) == file_name(file))
        })
    };
    let defined = image
        .symbols()
        .filter(|symbol| symbol.entry.role != Role::Undefined);
    let defined: Vec<_> = defined.filter(is_in_file).collect();
    let [unversioned, unprefixed] =
        [Prefix::None, Prefix::Underscore].map(|prefix| names::undecorate(name, prefix));
    let (default_version, squeezed) = (name.replacen('@', "@@", 1), squeeze(name));
    let is_versioned = name
        .split_once('@')
        .is_some_and(|(_, version)| version.contains(|c: char| c.is_alphabetic()));
    let spellings: [&dyn Fn(&Symbol<'_>) -> bool; 5] = [
        &|symbol| symbol.name() == name || symbol.name() == default_version,
        &|symbol| {
            symbol.undecorated() == unversioned && !(is_versioned && symbol.name().contains('@'))
        },
        &|symbol| symbol.undecorated() == unprefixed && !is_versioned,
        &|symbol| squeeze(&symbol.demangled()) == squeezed,
        &|symbol| {
            let bare = names::demangle_bare(symbol.undecorated());
            let bare = bare
                .split('(')
                .next()
                .filter(|bare| !bare.is_empty())
                .unwrap_or(&bare);
            squeeze(bare) == squeezed || bare.split('<').next() == Some(name)
        },
    ];
    let matching = |spelling: &&dyn Fn(&Symbol<'_>) -> bool| {
        defined
            .iter()
            .copied()
            .filter(|symbol| spelling(symbol))
            .collect()
    };
    match spellings
        .iter()
        .map(matching)
        .find(|found: &Vec<_>| !found.is_empty())
    {
        Some(found) => choose(found, name),
        None => Err(not_found(image, name, file)),
    }
}

/// The start of each function by each name that a debugger may give it, without spaces. A name that
/// several functions have gives `None`.
#[derive(Debug)]
pub(super) struct FunctionStarts(HashMap<String, Option<StaticAddress>>);

impl FunctionStarts {
    pub(super) fn of(image: &Image) -> Self {
        let mut starts = HashMap::default();
        for function in image.functions() {
            let start = Some(function.range.start);
            for symbol in image
                .aliases_of(function)
                .chain([image.symbol_of(function)])
            {
                let (name, demangled) = (symbol.undecorated(), symbol.demangled());
                // A part or a clone, such as `f.cold`, is not the function.
                let bare = (!name.contains('.')).then(|| names::demangle_bare(name));
                let bare = bare.as_ref().and_then(|it| it.split('(').next());
                for spelling in [name, &demangled].into_iter().chain(bare) {
                    let known = starts.entry(squeeze(spelling)).or_insert(start);
                    *known = known.filter(|_| *known == start);
                }
            }
        }
        Self(starts)
    }

    pub(super) fn get(&self, name: &str) -> Option<StaticAddress> {
        *self.0.get(&squeeze(name))?
    }
}

/// The error for a `name` that no symbol has. It adds the first of these that applies: the name is imported,
/// there are similar names, or the binary is stripped, with a hint at its debug file.
fn not_found(image: &Image, name: &str, file: Option<&str>) -> Error {
    let mut cause = format!("no symbol is called `{name}`");
    if let Some(file) = file {
        cause += &format!(" among the local ones of {file}");
    }
    let near = similar_names(image, name);
    if image
        .table
        .iter()
        .any(|symbol| symbol.address().is_none() && symbol.undecorated() == name)
    {
        cause += "; it is imported from another module";
    } else if !near.is_empty() {
        cause += &format!("; did you mean {}?", near.join(", "));
    } else if image.is_stripped() && !image.is_listing() {
        cause += "; the binary is stripped";
        return Error::new(ErrorKind::NotFound, cause).with_hint(image.debug_file_hint());
    }
    Error::new(ErrorKind::NotFound, cause)
}

/// Up to four names that a mistyped `name` may have meant, the closest first and each in backticks. They
/// differ from it in about a third of its letters at most, or only in case or namespace.
fn similar_names(image: &Image, name: &str) -> Vec<String> {
    let wanted = shortened(name, 200).to_lowercase();
    let mut near: Vec<(usize, String)> = image
        .symbols()
        .filter(|symbol| symbol.entry.role <= Role::Label || symbol.entry.role == Role::Data)
        .filter_map(|symbol| {
            let known = names::demangle_bare(symbol.undecorated());
            let lowered = known.to_lowercase();
            let allowed = wanted.len().div_ceil(3);
            let distance = if lowered.rsplit("::").next() == Some(&wanted) {
                0
            } else if lowered.len().abs_diff(wanted.len()) <= allowed {
                strsim::osa_distance(&lowered, &wanted)
            } else {
                return None;
            };
            (distance <= allowed).then(|| (distance, format!("`{known}`")))
        })
        .collect();
    near.sort();
    near.dedup();
    near.into_iter().take(4).map(|(_, name)| name).collect()
}

struct Query<'a> {
    module: Option<&'a str>,
    file: Option<&'a str>,
    name: &'a str,
}

impl<'a> Query<'a> {
    /// Splits `[MODULE!][FILE:]NAME`. The `!` of an operator and the `::` of a C++ name split nothing.
    fn parse(query: &'a str) -> Self {
        let qualified = |text: &'a str, split: Option<(&'a str, &'a str)>| {
            split.map_or((None, text), |(before, after)| (Some(before), after))
        };
        let (module, rest) = qualified(
            query,
            query
                .split_once('!')
                .filter(|(before, _)| !before.contains("operator")),
        );
        let is_file =
            |(before, after): &(&str, &str)| before.contains('.') && !after.starts_with(':');
        let (file, name) = qualified(rest, rest.split_once(':').filter(is_file));
        Self { module, file, name }
    }
}

/// `name` without its spaces, about which demanglers and people disagree.
fn squeeze(name: &str) -> String {
    name.replace(' ', "")
}

/// Picks one of the symbols that match `name`, preferring global ones and then the default version.
/// If several addresses remain, the error lists them.
fn choose<'a>(mut found: Vec<Symbol<'a>>, name: &str) -> Result<Symbol<'a>> {
    // The version marked `@@` is the one that a program links to.
    let preferences: [fn(&Symbol<'_>) -> bool; 2] = [
        |symbol| symbol.is_global(),
        |symbol| symbol.name().contains("@@"),
    ];
    for is_preferred in preferences {
        if found.iter().any(is_preferred) {
            found.retain(is_preferred);
        }
    }
    found.sort_by_key(Symbol::address);
    found.dedup_by_key(|symbol| symbol.address());
    if let [only] = found[..] {
        return Ok(only);
    }
    let choices = found.iter().map(|symbol| {
        let file = symbol
            .file()
            .map(|file| format!("{}:", file_name(file)))
            .unwrap_or_default();
        let demangled = symbol.demangled();
        let meaning = if demangled == symbol.undecorated() {
            String::new()
        } else {
            format!(" ({demangled})")
        };
        format!(
            "{file}{}{meaning} at {}",
            symbol.name(),
            symbol.entry.address
        )
    });
    let cause = format!(
        "`{name}` names {} addresses; choose one of {}",
        found.len(),
        listed(choices, 12)
    );
    Err(Error::new(ErrorKind::Ambiguous, cause))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files::Input;

    fn find(listing: &str, query: &str) -> Result<u64> {
        let image = Image::parse_listing(Input::from_bytes("app.nm", listing)?)?;
        Ok(image.find(query)?.entry.address.0)
    }

    #[test]
    fn a_windows_name_is_found_with_or_without_its_decoration() {
        for query in ["entry", "_entry", "_entry@8", "entry@8"] {
            assert_eq!(
                find("00000010 T _entry@8\n00000020 T __entry_point\n", query).unwrap(),
                0x10,
                "{query}"
            );
        }
    }

    #[test]
    fn the_default_version_wins_unless_another_is_named() {
        let listing = "00000010 T memcpy@V1\n00000020 T memcpy@@V2\n";
        assert_eq!(
            ["memcpy", "memcpy@V1", "memcpy@V2"].map(|query| find(listing, query).unwrap()),
            [0x20, 0x10, 0x20]
        );
        assert!(find(listing, "memcpy@V3").is_err());
    }

    #[test]
    fn a_global_wins_and_a_file_picks_a_local() {
        let statics = "00000010 t init\t/src/a.c:1\n00000020 t init\t/src/b.c:1\n00000040 T main\n";
        assert!(
            find(statics, "init")
                .unwrap_err()
                .to_string()
                .ends_with("a.c:init at 0x10, b.c:init at 0x20")
        );
        assert_eq!(find(statics, "b.c:init").unwrap(), 0x20);
        assert_eq!(
            find(&format!("{statics}00000030 T init\n"), "init").unwrap(),
            0x30
        );
    }

    #[test]
    fn overloads_need_their_parameters() {
        let listing = "00000010 T _ZN3geo5scaleEi\n00000020 T _ZN3geo5scaleEd\n00000030 T _ZN3geo4areaIiEET_S1_\n\
                       00000040 T _ZN4demo3run17h0123456789abcdefE\n00000050 T _ZN3geontERKNS_1AE\n";
        assert_eq!(
            find(listing, "geo::scale").unwrap_err().kind(),
            ErrorKind::Ambiguous
        );
        let queries = [
            "geo::scale( double )",
            "geo::area<int>",
            "geo::area",
            "demo::run",
            "geo::operator!",
        ];
        assert_eq!(
            queries.map(|query| find(listing, query).unwrap()),
            [0x20, 0x30, 0x30, 0x40, 0x50]
        );
    }

    #[test]
    fn an_unknown_name_suggests_near_ones() {
        let error = find("00000010 T entry\n00000020 T render\n", "Enrty").unwrap_err();
        assert_eq!(
            error.to_string(),
            "app.nm: no symbol is called `Enrty`; did you mean `entry`?"
        );
    }
}
