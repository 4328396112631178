//! The local variables of the function at an address, and where each is at that instruction.

use gimli::AttributeValue;

use super::location::VariableLocation;
use super::sections::Reader;
use super::type_index::{DebugEntry, EntryId, TypeIndex, name_of};
use crate::address::StaticAddress;

/// An entry leaves its name and its type to no longer a chain of others.
const MAX_ORIGINS: usize = 4;

/// A local variable or a parameter.
pub(super) struct LocalEntry {
    pub function: DeclaringFunction,
    pub name: String,
    pub of_type: EntryId,
    pub location: VariableLocation,
}

/// The function that declares a variable. It may have been inlined.
#[derive(Clone)]
pub(crate) struct DeclaringFunction {
    /// Its name without its scopes.
    pub name: String,
    pub symbol: Option<String>,
}

impl DeclaringFunction {
    fn at(index: &TypeIndex<'_>, id: EntryId) -> Option<Self> {
        let symbol = declared(index, id, |index, id, entry| {
            let symbol = index
                .unit_of(id)
                .attr_string(entry.attr_value(gimli::DW_AT_linkage_name)?);
            Some(symbol.ok()?.to_string_lossy().into_owned())
        });
        Some(Self {
            name: declared(index, id, name_in)?,
            symbol,
        })
    }
}

/// The variables that are in scope at `address`, those of the outermost scope first.
pub(super) fn locals_at(index: &TypeIndex<'_>, address: StaticAddress) -> Option<Vec<LocalEntry>> {
    let function = index.function_at(address)?;
    let unit = index.unit_of(function);
    let mut entries = unit.entries_at_offset(function.offset).ok()?;
    let entry = entries.next_dfs().ok()??;
    let frame_base = expression_at(
        index,
        function,
        entry.attr_value(gimli::DW_AT_frame_base),
        address,
    );
    // The function of each scope that is open.
    let mut scopes = vec![DeclaringFunction::at(index, function)?];
    let mut locals = Vec::new();
    while let Ok(Some(entry)) = entries.next_dfs()
        && entry.depth() > 0
    {
        let depth = entry.depth().cast_unsigned();
        if depth > scopes.len() {
            continue;
        }
        scopes.truncate(depth);
        let id = EntryId {
            offset: entry.offset(),
            ..function
        };
        let function = scopes[depth - 1].clone();
        match entry.tag() {
            gimli::DW_TAG_lexical_block if holds(index, id, entry, address) => {
                scopes.push(function)
            }
            gimli::DW_TAG_inlined_subroutine if holds(index, id, entry, address) => {
                scopes.push(DeclaringFunction::at(index, id).unwrap_or(function));
            }
            gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter => {
                let location = entry.attr_value(gimli::DW_AT_location);
                let of_type = declared(index, id, |index, id, it| {
                    index.follow(id, it, gimli::DW_AT_type)
                });
                if let Some((name, of_type)) = declared(index, id, name_in).zip(of_type)
                    && let Some(expression) = expression_at(index, id, location, address)
                {
                    let location = VariableLocation {
                        expression,
                        frame_base: frame_base.clone().unwrap_or_default(),
                        encoding: unit.encoding(),
                    };
                    locals.push((
                        depth,
                        LocalEntry {
                            function,
                            name,
                            of_type,
                            location,
                        },
                    ));
                }
            }
            _ => {}
        }
    }
    locals.sort_by_key(|&(depth, _)| depth);
    Some(locals.into_iter().map(|(_, local)| local).collect())
}

/// What `read` finds in the entry `id` or, if that only completes another, in that other.
pub(super) fn declared<'a, T>(
    index: &TypeIndex<'a>,
    mut id: EntryId,
    read: impl Fn(&TypeIndex<'a>, EntryId, &DebugEntry<'a>) -> Option<T>,
) -> Option<T> {
    for _ in 0..MAX_ORIGINS {
        let entry = index.entry(id)?;
        if let Some(found) = read(index, id, &entry) {
            return Some(found);
        }
        let origin = index.follow(id, &entry, gimli::DW_AT_abstract_origin);
        id = origin.or_else(|| index.follow(id, &entry, gimli::DW_AT_specification))?;
    }
    None
}

fn name_in<'a>(index: &TypeIndex<'a>, id: EntryId, entry: &DebugEntry<'a>) -> Option<String> {
    name_of(index.unit_of(id), entry)
}

/// Whether the code of the scope `entry` has `address`.
fn holds<'a>(
    index: &TypeIndex<'a>,
    id: EntryId,
    entry: &DebugEntry<'a>,
    address: StaticAddress,
) -> bool {
    index
        .code_of(id, entry)
        .iter()
        .any(|range| range.contains(&address))
}

/// The bytes of the expression that a `location` of the entry `id` has for `address`.
fn expression_at<'a>(
    index: &TypeIndex<'a>,
    id: EntryId,
    location: Option<AttributeValue<Reader<'a>>>,
    address: StaticAddress,
) -> Option<Vec<u8>> {
    let location = location?;
    let expression = location.exprloc_value().or_else(|| {
        let mut list = index.unit_of(id).attr_locations(location).ok()??;
        let mut entries = std::iter::from_fn(|| list.next().ok()?);
        Some(
            entries
                .find(|it| (it.range.begin..it.range.end).contains(&address.0))?
                .data,
        )
    });
    Some(expression?.0.slice().to_vec())
}
