//! The types of a binary's variables, and the field that is at an offset in each.

use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;

use super::elsewhere::DwarfFiles;
use super::layout::{Member, TypeLayout, TypeShape};
use super::type_index::{EntryId, TypeIndex};
use crate::address::StaticAddress;
use crate::image::Image;

/// The namespaces of the standard libraries of C++ and Rust. The members of their types, such as
/// `_M_impl._M_start`, mean nothing to the user of a container, and are left out of a field's path.
const LIBRARY_NAMESPACES: [&str; 5] = ["std::", "__gnu_cxx::", "core::", "alloc::", "hashbrown::"];
/// The most types that are looked into for one field. A damaged type can contain itself.
const MAX_STEPS: u32 = 256;
/// The most arrays of arrays that a type can be, through typedefs.
const MAX_NESTED_ARRAYS: usize = 16;

self_cell::self_cell!(
    struct IndexedFiles {
        owner: DwarfFiles,
        #[not_covariant]
        dependent: TypeIndex,
    }
);

/// A type in the DWARF of one binary.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct DwarfType(EntryId);

/// The part of an object that is at some offset.
#[derive(Default)]
pub(crate) struct Field {
    /// What follows the object's name in C to name the field, such as `.slots[3].next`. It is empty
    /// if the object is a pointer itself, or a container of the standard library.
    pub path: String,
    pub is_pointer: bool,
    /// The type that the field points at, if that is known.
    pub target: Option<DwarfType>,
}

/// The types of one binary. Each is read once it is needed.
pub(crate) struct DwarfTypes {
    index: IndexedFiles,
    layouts: HashMap<EntryId, Option<Rc<TypeLayout>>>,
}

impl DwarfTypes {
    /// Reads the types in the DWARF of `image`, if it has any that can be read.
    pub(crate) fn of(image: &Image) -> Option<Self> {
        let files =
            DwarfFiles::open(image.dwarf()?, image.path(), Arc::clone(&image.places)).ok()?;
        Some(Self {
            index: IndexedFiles::new(files, |files| TypeIndex::new(files)),
            layouts: HashMap::default(),
        })
    }

    /// The type of the variable that starts at `address`.
    pub(crate) fn of_variable(&self, address: StaticAddress) -> Option<DwarfType> {
        self.index.with_dependent(|_, index| {
            let mut id = index.variable_at(address)?;
            let mut entry = index.entry(id)?;
            // A variable that was declared before leaves its type to the declaration.
            for link in [gimli::DW_AT_abstract_origin, gimli::DW_AT_specification] {
                if !entry.has_attr(gimli::DW_AT_type) && entry.has_attr(link) {
                    id = index.follow(id, &entry, link)?;
                    entry = index.entry(id)?;
                }
            }
            index.follow(id, &entry, gimli::DW_AT_type).map(DwarfType)
        })
    }

    /// The class that has `name`, with its namespaces.
    pub(crate) fn class_named(&self, name: &str) -> Option<DwarfType> {
        self.index
            .with_dependent(|_, index| index.definition_of(name))
            .map(DwarfType)
    }

    /// The name of a structure that is not the standard library's.
    pub(crate) fn name(&mut self, DwarfType(id): DwarfType) -> Option<String> {
        let layout = self.layout(id)?;
        layout.name.clone().filter(|_| !is_of_library(&layout))
    }

    /// Whether a block can be read as objects of this type, when a pointer to the type leads there. Not
    /// for numbers, which say nothing of a block, nor for the nodes of a library's containers, which
    /// are declared by their links alone.
    pub(crate) fn describes_blocks(&mut self, DwarfType(id): DwarfType) -> bool {
        self.layout(id).is_some_and(|layout| {
            !matches!(layout.shape, TypeShape::Plain { .. }) && !is_node_of_container(&layout)
        })
    }

    /// The size of an object in bytes, or 0 if that is not known.
    pub(crate) fn size(&mut self, DwarfType(mut id): DwarfType) -> u64 {
        let mut count: u64 = 1;
        for _ in 0..MAX_NESTED_ARRAYS {
            match self.layout(id).as_ref().map(|layout| &layout.shape) {
                None => break,
                Some(TypeShape::Array {
                    element,
                    dimensions,
                }) => {
                    count = count.saturating_mul(product(dimensions));
                    id = *element;
                }
                Some(
                    TypeShape::Structure { size, .. }
                    | TypeShape::Pointer { size, .. }
                    | TypeShape::Plain { size },
                ) => {
                    return count.saturating_mul(*size);
                }
            }
        }
        0
    }

    /// The field that is `offset` bytes into an object.
    pub(crate) fn field_at(&mut self, DwarfType(id): DwarfType, offset: u64) -> Option<Field> {
        let mut steps_left = MAX_STEPS;
        self.find_field(id, offset, &mut steps_left)
    }

    /// The innermost field at `offset` in the type `id`, with the path of members and subscripts to
    /// it. `None` if there is none, or `steps_left` runs out.
    fn find_field(&mut self, id: EntryId, offset: u64, steps_left: &mut u32) -> Option<Field> {
        *steps_left = steps_left.checked_sub(1)?;
        let layout = self.layout(id)?;
        match &layout.shape {
            TypeShape::Plain { size } => (offset < *size).then(Field::default),
            TypeShape::Pointer { target, .. } => (offset == 0).then(|| Field {
                path: String::new(),
                is_pointer: true,
                target: target.map(DwarfType),
            }),
            TypeShape::Array {
                element,
                dimensions,
            } => {
                let element_size = self.size(DwarfType(*element));
                let position = offset.checked_div(element_size)?;
                let mut field = self.find_field(*element, offset % element_size, steps_left)?;
                // A pointer among characters is in raw storage, where no index means anything.
                if element_size > 1 {
                    field.path.insert_str(0, &subscripts(position, dimensions));
                }
                Some(field)
            }
            TypeShape::Structure { members, .. } => {
                self.find_in_members(members, !is_of_library(&layout), offset, steps_left)
            }
        }
    }

    /// Finds the field at `offset` in the `members` of a structure, and names the member in its path if
    /// `names_members`. A final flexible array reaches past its size. Of overlapping members a pointer
    /// wins, and if several remain the field has no path.
    fn find_in_members(
        &mut self,
        members: &[Member],
        names_members: bool,
        offset: u64,
        steps_left: &mut u32,
    ) -> Option<Field> {
        let mut fields = Vec::new();
        for (position, member) in members.iter().enumerate() {
            let Some(inside) = offset.checked_sub(member.offset) else {
                continue;
            };
            let is_flexible =
                position + 1 == members.len() && self.is_flexible_array(member.of_type);
            if (is_flexible || inside < self.size(DwarfType(member.of_type)))
                && let Some(mut field) = self.find_field(member.of_type, inside, steps_left)
            {
                if names_members && let Some(name) = &member.name {
                    field.path.insert_str(0, &format!(".{name}"));
                }
                fields.push(field);
            }
        }
        // Of a union's members, one that is a pointer is meant. If several are, none is named.
        let is_pointer = fields.iter().any(|field| field.is_pointer);
        fields.retain(|field| field.is_pointer == is_pointer);
        if fields.len() > 1 {
            return Some(Field {
                is_pointer,
                ..Field::default()
            });
        }
        fields.pop()
    }

    /// Whether the type at `id` is an array of no length, or of one element. C programs end a
    /// structure with such an array, and allocate room for more.
    fn is_flexible_array(&mut self, id: EntryId) -> bool {
        self.layout(id).is_some_and(|layout| {
            matches!(&layout.shape, TypeShape::Array { dimensions, .. } if product(dimensions) <= 1)
        })
    }

    /// The layout of the type `id`, which is read from DWARF only the first time.
    fn layout(&mut self, id: EntryId) -> Option<Rc<TypeLayout>> {
        let layout = self.layouts.entry(id).or_insert_with(|| {
            self.index
                .with_dependent(|_, index| TypeLayout::read(index, id))
                .map(Rc::new)
        });
        layout.clone()
    }
}

/// Whether the type's name is in one of `LIBRARY_NAMESPACES`.
fn is_of_library(layout: &TypeLayout) -> bool {
    let name = layout.name.as_deref().unwrap_or_default();
    LIBRARY_NAMESPACES
        .iter()
        .any(|namespace| name.starts_with(namespace))
}

/// Whether `layout` looks like a node of a standard container: it is a library's type with `node` or `Node`
/// in its name, as `std::_Rb_tree_node_base` is.
fn is_node_of_container(layout: &TypeLayout) -> bool {
    let name = layout.name.as_deref().unwrap_or_default();
    let without_arguments = name.split('<').next().unwrap_or(name);
    is_of_library(layout)
        && (without_arguments.contains("node") || without_arguments.contains("Node"))
}

fn product(dimensions: &[u64]) -> u64 {
    dimensions.iter().copied().fold(1, u64::saturating_mul)
}

/// The subscripts of the element at `position` in an array of these `dimensions`, such as `[2][5]`.
fn subscripts(mut position: u64, dimensions: &[u64]) -> String {
    let mut text = String::new();
    for &count in dimensions.iter().skip(1).rev() {
        text.insert_str(0, &format!("[{}]", position % count.max(1)));
        position /= count.max(1);
    }
    format!("[{position}]{text}")
}
