//! The local variables of the function at an address, and where each is at that instruction.

use gimli::{AttributeValue, Expression, Operation};

use super::sections::Reader;
use super::type_index::{DebugEntry, EntryId, TypeIndex, name_of};
use crate::address::StaticAddress;

/// An entry leaves its name and its type to no longer a chain of others.
const MAX_ORIGINS: usize = 4;

/// A local variable or a parameter.
pub(super) struct LocalEntry {
    /// The function that declares it, which may have been inlined.
    pub function: String,
    pub name: String,
    pub of_type: EntryId,
    pub pieces: Vec<Piece>,
}

/// Some bytes of a variable. The compiler may keep each field in another place.
#[derive(Clone, Copy)]
pub(crate) struct Piece {
    /// `None` if the bytes have been optimized out, or their place is not one of the usual kinds.
    pub place: Option<Place>,
    /// `None` for the whole variable.
    pub size: Option<u64>,
}

#[derive(Clone, Copy)]
pub(crate) enum Place {
    /// The register with this number of DWARF's.
    Register(u16),
    /// Memory at an offset from a register.
    AtRegister(u16, i64),
    /// Memory at an offset from the caller's stack pointer.
    AtFrameAddress(i64),
}

/// The variables that are in scope at `address`, those of the outermost scope first.
pub(super) fn locals_at(index: &TypeIndex<'_>, address: StaticAddress) -> Option<Vec<LocalEntry>> {
    let function = index.function_at(address)?;
    let unit = index.unit_of(function);
    let mut entries = unit.entries_at_offset(function.offset).ok()?;
    let entry = entries.next_dfs().ok()??;
    let frame_base = pieces_at(
        index,
        function,
        entry.attr_value(gimli::DW_AT_frame_base),
        address,
        None,
    );
    let frame_base = frame_base.first().and_then(|piece| piece.place);
    // The name of the function of each scope that is open.
    let mut scopes = vec![declared(index, function, name_in)?];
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
                scopes.push(declared(index, id, name_in).unwrap_or(function));
            }
            gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter => {
                let location = entry.attr_value(gimli::DW_AT_location);
                let of_type = declared(index, id, |index, id, it| {
                    index.follow(id, it, gimli::DW_AT_type)
                });
                if let Some((name, of_type)) = declared(index, id, name_in).zip(of_type) {
                    let pieces = pieces_at(index, id, location, address, frame_base);
                    locals.push((
                        depth,
                        LocalEntry {
                            function,
                            name,
                            of_type,
                            pieces,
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

/// The pieces that a `location` of the entry `id` gives at `address`.
fn pieces_at<'a>(
    index: &TypeIndex<'a>,
    id: EntryId,
    location: Option<AttributeValue<Reader<'a>>>,
    address: StaticAddress,
    frame_base: Option<Place>,
) -> Vec<Piece> {
    let unit = index.unit_of(id);
    let expression = location.and_then(|location| {
        location.exprloc_value().or_else(|| {
            let mut list = unit.attr_locations(location).ok()??;
            let mut entries = std::iter::from_fn(|| list.next().ok()?);
            let entry = entries.find(|it| (it.range.begin..it.range.end).contains(&address.0));
            Some(entry?.data)
        })
    });
    expression.map_or(Vec::new(), |it| pieces_of(it, unit.encoding(), frame_base))
}

/// Reads a location's `expression`. A piece has a place only if that takes one operation.
fn pieces_of(
    expression: Expression<Reader<'_>>,
    encoding: gimli::Encoding,
    frame_base: Option<Place>,
) -> Vec<Piece> {
    let mut operations = expression.operations(encoding);
    let (mut pieces, mut place, mut count) = (Vec::new(), None, 0);
    while let Ok(Some(operation)) = operations.next() {
        if let Operation::Piece { size_in_bits, .. } = operation {
            let size = Some(size_in_bits / u64::from(u8::BITS));
            pieces.push(Piece {
                place: place.take(),
                size,
            });
            count = 0;
            continue;
        }
        count += 1;
        place = place_of(&operation, frame_base).filter(|_| count == 1);
    }
    if count > 0 {
        pieces.push(Piece { place, size: None });
    }
    pieces
}

fn place_of(operation: &Operation<Reader<'_>>, frame_base: Option<Place>) -> Option<Place> {
    match *operation {
        Operation::Register { register } => Some(Place::Register(register.0)),
        Operation::RegisterOffset {
            register, offset, ..
        } => Some(Place::AtRegister(register.0, offset)),
        Operation::CallFrameCFA => Some(Place::AtFrameAddress(0)),
        Operation::FrameOffset { offset } => Some(match frame_base? {
            Place::Register(number) => Place::AtRegister(number, offset),
            Place::AtRegister(number, base) => Place::AtRegister(number, base.checked_add(offset)?),
            Place::AtFrameAddress(base) => Place::AtFrameAddress(base.checked_add(offset)?),
        }),
        _ => None,
    }
}
