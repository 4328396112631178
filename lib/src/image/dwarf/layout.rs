//! Where the members of a type are, read from its entries in DWARF.

use gimli::Operation;

use super::type_index::{DebugEntry, EntryId, TypeIndex, is_structure, name_of};

/// No real type is behind more typedefs and qualifiers than this. A damaged one may be behind a loop.
const MAX_ALIASES: usize = 32;

/// What a type is made of.
pub(super) struct TypeLayout {
    /// The name of a structure, with its namespaces.
    pub name: Option<String>,
    pub shape: TypeShape,
    /// The names and the types of a template's parameters.
    pub parameters: Vec<(String, EntryId)>,
    /// The typedefs that a structure declares.
    pub typedefs: Vec<EntryId>,
}

pub(super) enum TypeShape {
    /// A structure or a class. The members of a union, or of a Rust enum, overlap.
    Structure { size: u64, members: Vec<Member> },
    /// The number of elements in each dimension is 0 if it is not known.
    Array {
        element: EntryId,
        dimensions: Vec<u64>,
    },
    /// A pointer or a reference. One to `void` has no target.
    Pointer { size: u64, target: Option<EntryId> },
    /// A number, or anything else that has no parts.
    Plain { size: u64 },
}

/// A data member, or a base class.
pub(super) struct Member {
    /// A base class has no name, and nor has an anonymous union.
    pub name: Option<String>,
    pub offset: u64,
    pub of_type: EntryId,
}

impl TypeLayout {
    /// Reads the type at `id`, behind any typedefs, qualifiers and declarations. A structure with no
    /// name takes its typedef's. `None` if no definition is reached in 32 steps.
    pub(super) fn read(index: &TypeIndex<'_>, mut id: EntryId) -> Option<Self> {
        let mut typedef_name = None;
        for _ in 0..MAX_ALIASES {
            let entry = index.entry(id)?;
            if entry.tag() == gimli::DW_TAG_typedef {
                typedef_name = name_of(index.unit_of(id), &entry);
            }
            if is_alias(&entry) {
                id = index.follow(id, &entry, gimli::DW_AT_type)?;
            } else if entry.has_attr(gimli::DW_AT_signature) {
                id = index.follow(id, &entry, gimli::DW_AT_signature)?;
            } else if entry.has_attr(gimli::DW_AT_declaration) {
                id = index.definition_of(index.structure_name(id)?)?;
            } else {
                // A definition outside its namespace has its name in the declaration that it completes.
                let named = index
                    .follow(id, &entry, gimli::DW_AT_specification)
                    .unwrap_or(id);
                let name = index
                    .structure_name(named)
                    .map(str::to_owned)
                    .or(typedef_name);
                let mut layout = Self {
                    name: name.filter(|_| is_structure(&entry)),
                    shape: read_shape(index, id, &entry)?,
                    parameters: Vec::new(),
                    typedefs: Vec::new(),
                };
                if is_structure(&entry) {
                    layout.read_children(index, id).ok()?;
                }
                return Some(layout);
            }
        }
        None
    }

    /// Reads the parameters, typedefs, data members and base classes of the structure at `id`, but for members with no
    /// offset, such as bit fields. The members of a Rust enum are inside its variants.
    fn read_children(&mut self, index: &TypeIndex<'_>, id: EntryId) -> gimli::Result<()> {
        let TypeShape::Structure { members, .. } = &mut self.shape else {
            return Ok(());
        };
        let unit = index.unit_of(id);
        let mut entries = unit.entries_at_offset(id.offset)?;
        entries.next_dfs()?;
        // Entries that are deeper than this belong to a nested type or to a method.
        let mut member_depth = 1;
        while let Some(entry) = entries.next_dfs()?
            && entry.depth() > 0
        {
            if entry.depth() > member_depth {
                continue;
            }
            member_depth = entry.depth();
            match entry.tag() {
                gimli::DW_TAG_variant_part | gimli::DW_TAG_variant => member_depth += 1,
                gimli::DW_TAG_member | gimli::DW_TAG_inheritance => {
                    if let Some(offset) = member_offset(entry, unit.encoding())
                        && let Some(of_type) = index.follow(id, entry, gimli::DW_AT_type)
                    {
                        // A variant's one member only repeats the variant's name.
                        let name = name_of(unit, entry).filter(|_| entry.depth() == 1);
                        members.push(Member {
                            name,
                            offset,
                            of_type,
                        });
                    }
                }
                gimli::DW_TAG_template_type_parameter => {
                    let of_type = index.follow(id, entry, gimli::DW_AT_type);
                    self.parameters
                        .extend(of_type.map(|it| (name_of(unit, entry).unwrap_or_default(), it)));
                }
                gimli::DW_TAG_typedef => self.typedefs.push(EntryId {
                    offset: entry.offset(),
                    ..id
                }),
                _ => {}
            }
        }
        Ok(())
    }
}

/// Whether `entry` is a typedef or a qualifier such as `const`, which has the layout of the type it
/// refers to.
fn is_alias(entry: &DebugEntry<'_>) -> bool {
    matches!(
        entry.tag(),
        gimli::DW_TAG_typedef
            | gimli::DW_TAG_const_type
            | gimli::DW_TAG_volatile_type
            | gimli::DW_TAG_restrict_type
            | gimli::DW_TAG_atomic_type
    )
}

/// Reads a type as a structure that has no members yet, an array, a pointer to data, or else plain bytes.
/// `None` if its elements cannot be read.
fn read_shape<'a>(index: &TypeIndex<'a>, id: EntryId, entry: &DebugEntry<'a>) -> Option<TypeShape> {
    let size = unsigned_attribute(entry, gimli::DW_AT_byte_size).unwrap_or(0);
    if is_structure(entry) {
        let members = Vec::new();
        return Some(TypeShape::Structure { size, members });
    }
    let target = index.follow(id, entry, gimli::DW_AT_type);
    let is_function =
        |id| (index.entry(id)).is_some_and(|it| it.tag() == gimli::DW_TAG_subroutine_type);
    let pointer_size = index.unit_of(id).encoding().address_size.into();
    Some(match entry.tag() {
        gimli::DW_TAG_pointer_type if target.is_some_and(is_function) => {
            TypeShape::Plain { size: pointer_size }
        }
        gimli::DW_TAG_array_type => TypeShape::Array {
            element: target?,
            dimensions: read_dimensions(index, id).ok()?,
        },
        gimli::DW_TAG_pointer_type
        | gimli::DW_TAG_reference_type
        | gimli::DW_TAG_rvalue_reference_type => TypeShape::Pointer {
            size: pointer_size,
            target,
        },
        _ => TypeShape::Plain { size },
    })
}

/// The offset of a `member`. A static member, a bit field and a virtual base class have none.
fn member_offset(member: &DebugEntry<'_>, encoding: gimli::Encoding) -> Option<u64> {
    if member.has_attr(gimli::DW_AT_declaration) || member.has_attr(gimli::DW_AT_bit_size) {
        return None;
    }
    let Some(location) = member.attr_value(gimli::DW_AT_data_member_location) else {
        // The members of a union need not say that they are at its start.
        return Some(0);
    };
    let Some(expression) = location.exprloc_value() else {
        return location.udata_value();
    };
    match expression.operations(encoding).next().ok()?? {
        Operation::PlusConstant { value } => Some(value),
        _ => None,
    }
}

/// Reads the number of elements in each dimension of the array at `id`. One that is not stated is 0.
fn read_dimensions(index: &TypeIndex<'_>, id: EntryId) -> gimli::Result<Vec<u64>> {
    let unit = index.unit_of(id);
    let mut tree = unit.entries_tree(Some(id.offset))?;
    let (mut subranges, mut dimensions) = (tree.root()?.children(), Vec::new());
    while let Some(subrange) = subranges.next()? {
        let last = unsigned_attribute(subrange.entry(), gimli::DW_AT_upper_bound);
        let count = unsigned_attribute(subrange.entry(), gimli::DW_AT_count)
            .or(last.map(|last| last.wrapping_add(1)));
        dimensions.push(count.unwrap_or(0));
    }
    Ok(dimensions)
}

fn unsigned_attribute(entry: &DebugEntry<'_>, attribute: gimli::DwAt) -> Option<u64> {
    entry.attr_value(attribute)?.udata_value()
}
