//! The types of a binary's variables, and the field that is at an offset in each.

use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;

use super::containers::Pointee;
use super::elsewhere::DwarfFiles;
use super::layout::{Member, TypeLayout, TypeShape};
use super::library_types::{is_node, is_of_library, is_reserved, short_name};
use super::locals::{DeclaringFunction, declared, locals_at};
use super::location::VariableLocation;
use super::type_index::{EntryId, TypeIndex};
use crate::address::StaticAddress;
use crate::image::Image;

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
pub(crate) struct DwarfType {
    pub(super) id: EntryId,
    /// For a block of a standard container: the type of its nodes, and that of the container.
    pub(super) node: Option<EntryId>,
    pub(super) container: Option<EntryId>,
}

impl From<EntryId> for DwarfType {
    fn from(id: EntryId) -> Self {
        Self {
            id,
            node: None,
            container: None,
        }
    }
}

/// The part of an object that is at some offset.
pub(crate) struct Field {
    /// What follows the object's name in C to name the field, such as `.slots[3].next`. It is empty
    /// if the object is a pointer itself, or a container of the standard library. In an element of such a
    /// container it starts with the element's type, as `Entry::body` does.
    pub path: String,
    pub is_pointer: bool,
    /// The type of the block that the field points at, if that is known and says something about it.
    pub target: Option<DwarfType>,
    pub reach: Reach,
}

/// What the type of a pointer says about a block that it points into the middle of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    Nothing,
    /// The object starts at the pointer, as it does after the counts of a `shared_ptr`.
    FromPointer,
    WholeBlock,
}

/// A local variable or a parameter, at one instruction.
pub(crate) struct Local {
    pub function: DeclaringFunction,
    pub name: String,
    pub of_type: DwarfType,
    pub size: u64,
    pub location: VariableLocation,
}

/// A field, as far as it has been described from the inside out.
#[derive(Default)]
struct FoundField {
    path: String,
    /// The outermost of the program's own structures that it is in.
    declared_in: Option<EntryId>,
    pointee: Option<Pointee>,
}

/// The types of one binary. Each is read once it is needed.
pub(crate) struct DwarfTypes {
    index: IndexedFiles,
    layouts: HashMap<EntryId, Option<Rc<TypeLayout>>>,
    /// By a container and the base of its nodes.
    pub(super) derived_nodes: HashMap<(EntryId, EntryId), Option<EntryId>>,
}

impl DwarfTypes {
    /// Reads the types in the DWARF of `image`, if it has any that can be read.
    pub(crate) fn of(image: &Image) -> Option<Self> {
        let files =
            DwarfFiles::open(image.dwarf()?, image.path(), Arc::clone(&image.places)).ok()?;
        Some(Self {
            index: IndexedFiles::new(files, |files| TypeIndex::new(files)),
            layouts: HashMap::default(),
            derived_nodes: HashMap::default(),
        })
    }

    /// The type of the variable that starts at `address`.
    pub(crate) fn of_variable(&self, address: StaticAddress) -> Option<DwarfType> {
        self.index
            .with_dependent(|_, index| {
                let variable = index.variable_at(address)?;
                declared(index, variable, |index, id, it| {
                    index.follow(id, it, gimli::DW_AT_type)
                })
            })
            .map(DwarfType::from)
    }

    /// The local variables that are in scope at `address`, those of the outermost scope first.
    pub(crate) fn locals_at(&mut self, address: StaticAddress) -> Vec<Local> {
        let entries = self
            .index
            .with_dependent(|_, index| locals_at(index, address));
        let locals = entries.into_iter().flatten().map(|entry| Local {
            function: entry.function,
            name: entry.name,
            of_type: entry.of_type.into(),
            size: self.size_of(entry.of_type),
            location: entry.location,
        });
        locals.collect()
    }

    /// The class that has `name`, with its namespaces.
    pub(crate) fn class_named(&self, name: &str) -> Option<DwarfType> {
        self.index
            .with_dependent(|_, index| index.definition_of(name))
            .map(DwarfType::from)
    }

    /// What to call a block of this type: the program's own structure, or else the library's container.
    pub(crate) fn name(&mut self, of: DwarfType) -> Option<String> {
        let layout = self.layout(of.id)?;
        match layout.name.as_deref() {
            // The block that `make_shared` allocates is called after its object.
            Some(name)
                if is_of_library(name)
                    && is_reserved(name)
                    && !is_node(name)
                    && of.container.is_none() =>
            {
                self.layout(layout.parameters.first()?.1)?
                    .name
                    .as_deref()
                    .map(short_name)
            }
            Some(name) if !is_of_library(name) => Some(name.to_owned()),
            own => {
                let container = of.container.and_then(|id| self.layout(id)?.name.clone());
                container
                    .as_deref()
                    .or(own.filter(|it| !is_node(it)))
                    .map(short_name)
            }
        }
    }

    /// Whether the type is a standard library's.
    pub(crate) fn is_of_library(&mut self, of: DwarfType) -> bool {
        self.has_name(of.id, is_of_library)
    }

    /// The distance between the objects of a block that is an array of this type. A node is in no array.
    pub(crate) fn stride(&mut self, of: DwarfType) -> u64 {
        if self.has_name(of.id, is_node) {
            0
        } else {
            self.size_of(of.id)
        }
    }

    pub(super) fn pointer_size(&self, id: EntryId) -> u64 {
        (self.index).with_dependent(|_, index| index.unit_of(id).encoding().address_size.into())
    }

    /// The size of an object in bytes, or 0 if that is not known.
    pub(super) fn size_of(&mut self, mut id: EntryId) -> u64 {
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
    pub(crate) fn field_at(&mut self, holder: DwarfType, offset: u64) -> Option<Field> {
        let mut steps_left = MAX_STEPS;
        let FoundField {
            mut path,
            declared_in,
            pointee,
        } = self.find_field(holder.id, offset, &mut steps_left)?;
        if self.is_of_library(holder)
            && let Some(element) = declared_in.and_then(|id| self.layout(id)?.name.clone())
            && let Some((_, member)) = path.split_once('.')
        {
            path = format!("{}::{member}", short_name(&element));
        }
        let target = pointee.and_then(|pointee| self.type_of_target(pointee, holder));
        Some(Field {
            path,
            is_pointer: pointee.is_some(),
            target: target.filter(|&target| self.describes_blocks(target)),
            reach: match pointee {
                Some(pointee) if pointee.fills_block() => Reach::WholeBlock,
                Some(pointee) if pointee.is_in_container() => Reach::FromPointer,
                _ => Reach::Nothing,
            },
        })
    }

    /// Whether a pointer to this type says anything of its block. One to plain numbers does not.
    fn describes_blocks(&mut self, of: DwarfType) -> bool {
        let layout = self.layout(of.id);
        layout.is_some_and(|it| {
            of.container.is_some() || !matches!(it.shape, TypeShape::Plain { .. })
        })
    }

    /// The innermost field at `offset` in the type `id`, with the path of members and subscripts to
    /// it. `None` if there is none, or `steps_left` runs out.
    fn find_field(&mut self, id: EntryId, offset: u64, steps_left: &mut u32) -> Option<FoundField> {
        *steps_left = steps_left.checked_sub(1)?;
        let layout = self.layout(id)?;
        match &layout.shape {
            TypeShape::Plain { size } => (offset < *size).then(FoundField::default),
            TypeShape::Pointer { target, .. } => (offset == 0).then(|| FoundField {
                pointee: Some(self.pointee(*target)),
                ..FoundField::default()
            }),
            TypeShape::Array {
                element,
                dimensions,
            } => {
                let element_size = self.size_of(*element);
                let position = offset.checked_div(element_size)?;
                let mut field = self.find_field(*element, offset % element_size, steps_left)?;
                // A pointer among characters is in raw storage, where no index means anything.
                if element_size > 1 {
                    field.path.insert_str(0, &subscripts(position, dimensions));
                }
                Some(field)
            }
            TypeShape::Structure { size, members } => {
                let is_own = !layout.name.as_deref().is_some_and(is_of_library);
                let mut field = self.find_in_members(members, is_own, offset, steps_left);
                // The members of a library's anonymous unions and arrays are its own business too.
                if let Some(field) = field
                    .as_mut()
                    .filter(|it| !is_own && it.declared_in.is_none())
                {
                    field.path.clear();
                }
                // A library keeps an element that may not exist yet in bytes of the element's size.
                if !is_own
                    && field.as_ref().is_some_and(|it| it.pointee.is_none())
                    && let Some(&(_, element)) = layout.parameters.first()
                    && self.size_of(element) == *size
                {
                    field = self.find_field(element, offset, steps_left).or(field);
                }
                let mut field = field?;
                if is_own && layout.name.is_some() {
                    field.declared_in = Some(id);
                }
                if let Some(pointee) = &mut field.pointee {
                    self.pass_outward(pointee, id, &layout);
                }
                Some(field)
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
    ) -> Option<FoundField> {
        let mut fields = Vec::new();
        for (position, member) in members.iter().enumerate() {
            let Some(inside) = offset.checked_sub(member.offset) else {
                continue;
            };
            let is_flexible =
                position + 1 == members.len() && self.is_flexible_array(member.of_type);
            if (is_flexible || inside < self.size_of(member.of_type))
                && let Some(mut field) = self.find_field(member.of_type, inside, steps_left)
            {
                if names_members && let Some(name) = &member.name {
                    field.path.insert_str(0, &format!(".{name}"));
                }
                fields.push(field);
            }
        }
        // Of a union's members, one that is a pointer is meant. If several are, none is named.
        let is_pointer = fields.iter().any(|field| field.pointee.is_some());
        fields.retain(|field| field.pointee.is_some() == is_pointer);
        if fields.len() > 1 {
            return Some(FoundField {
                pointee: is_pointer.then(|| self.pointee(None)),
                ..FoundField::default()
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
    pub(super) fn layout(&mut self, id: EntryId) -> Option<Rc<TypeLayout>> {
        let layout = self.layouts.entry(id).or_insert_with(|| {
            self.index
                .with_dependent(|_, index| TypeLayout::read(index, id))
                .map(Rc::new)
        });
        layout.clone()
    }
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
