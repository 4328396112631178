//! The types of variables and blocks, and the names of their fields, where DWARF gives them.
//!
//! A variable has a type, and so has a block with a vtable. A pointer in either gives the type of
//! the block that it points at, and so on.

use foldhash::HashMap;

use super::graph::{HeapGraph, Pointer};
use super::roots::VariablePlace;
use super::vtables::ClassFinder;
use crate::address::RuntimeAddress;
use crate::heap::blocks::Block;
use crate::image::dwarf::{DwarfType, DwarfTypes, Local, Reach};
use crate::process::Modules;

/// A smart pointer keeps no more than this many bytes of its own before its object.
const MAX_HEADER: u64 = 64;

/// A type in one of the process's binaries.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct ObjectType {
    /// The position of the binary among the process's modules.
    module: usize,
    in_binary: DwarfType,
    /// How far into its block the object starts.
    start: u8,
}

impl ObjectType {
    fn new(module: usize, in_binary: DwarfType) -> Self {
        Self {
            module,
            in_binary,
            start: 0,
        }
    }

    /// The type of a block, given a pointer of this type that has this `reach` and is `offset` bytes into it.
    pub(super) fn of_block(self, reach: Reach, offset: u64) -> Option<Self> {
        match reach {
            _ if offset == 0 => Some(self),
            Reach::Nothing => None,
            Reach::WholeBlock => Some(self),
            Reach::FromPointer => (offset <= MAX_HEADER).then_some(Self {
                start: offset as u8,
                ..self
            }),
        }
    }
}

/// The field of a variable or a block that holds a pointer.
pub(super) struct PointerField {
    /// The field's name, such as `slots[3].next`. It is empty if the object is the pointer itself.
    pub name: String,
    /// Whether it is declared as a pointer.
    pub is_pointer: bool,
    /// The type that the field points at, and what that says of a block if it points into its middle.
    pub target: Option<ObjectType>,
    pub reach: Reach,
    /// If the field is in a later element of an array, the size of the array up to that element's
    /// end; else 0. In a smaller block the pointer is in padding, left there by an earlier block.
    pub array_size: u64,
}

/// A variable or a block whose type is known.
#[derive(Clone, Copy)]
pub(super) struct TypedHolder {
    pub start: u64,
    /// The size of a block, which may be an array of that type. For a variable it is 0.
    pub array_size: u64,
    pub of_type: ObjectType,
}

impl TypedHolder {
    /// A block that holds one object of `of_type`, or an array of them.
    pub(super) fn block(block: Block, of_type: ObjectType) -> Self {
        Self {
            start: block.start,
            array_size: block.size,
            of_type,
        }
    }
}

/// Looks up types and fields, and reads the DWARF of each binary when it is first needed.
pub(super) struct FieldFinder<'a> {
    graph: &'a HeapGraph<'a>,
    modules: &'a Modules<'a>,
    classes: ClassFinder<'a>,
    /// The types of the binaries that have been asked about, by the positions of their modules.
    binaries: HashMap<usize, Option<DwarfTypes>>,
}

impl<'a> FieldFinder<'a> {
    pub(super) fn new(graph: &'a HeapGraph<'a>, modules: &'a Modules<'a>) -> Self {
        Self {
            graph,
            modules,
            classes: ClassFinder::new(graph.process, modules),
            binaries: HashMap::default(),
        }
    }

    /// The type of the variable at `place`.
    pub(super) fn type_of_variable(&mut self, place: VariablePlace) -> Option<ObjectType> {
        let address = self
            .modules
            .binary_at(place.in_module)?
            .to_static(place.start);
        let (module, types) = self.types_at(place.in_module)?;
        let in_binary = place.type_of_local.or_else(|| types.of_variable(address))?;
        Some(ObjectType::new(module, in_binary))
    }

    /// The local variables of a frame that is at the instruction with this `address`.
    pub(super) fn locals_at(&mut self, address: RuntimeAddress) -> Option<Vec<Local>> {
        let in_binary = self.modules.binary_at(address)?.to_static(address);
        Some(self.types_at(address)?.1.locals_at(in_binary))
    }

    /// Whether `local`, of a frame that is at `address`, is declared to have a pointer at `offset`.
    pub(super) fn has_pointer_at(
        &mut self,
        address: RuntimeAddress,
        local: &Local,
        offset: u64,
    ) -> bool {
        let field =
            (self.types_at(address)).and_then(|(_, types)| types.field_at(local.of_type, offset));
        field.is_some_and(|it| it.is_pointer)
    }

    /// The DWARF type of the class whose vtable `block` starts with or, if that is not known, the
    /// type that was `declared` for it. That also wins over a library's class, such as a `shared_ptr`'s block.
    pub(super) fn type_of_block(
        &mut self,
        block: Block,
        declared: Option<ObjectType>,
    ) -> Option<ObjectType> {
        let first_word = self.graph.memory.word(block.start);
        let vtable = first_word.filter(|&word| self.graph.may_be_vtable(word));
        let class = vtable.and_then(|vtable| self.type_with_vtable(vtable));
        class
            .filter(|&it| declared.is_none() || !self.is_of_library(it))
            .or(declared)
    }

    pub(super) fn is_of_library(&mut self, of: ObjectType) -> bool {
        (self.types_of_binary_with(of)).is_some_and(|types| types.is_of_library(of.in_binary))
    }

    /// The DWARF type of the class whose objects start with the address `vtable`.
    fn type_with_vtable(&mut self, vtable: u64) -> Option<ObjectType> {
        let class = self.classes.class_of(vtable)?;
        let (module, types) = self.types_at(RuntimeAddress(vtable))?;
        let in_binary = types.class_named(&class.name)?;
        Some(ObjectType::new(module, in_binary))
    }

    /// The distance between the objects in a block that is an array of this type, or 0 if none can be.
    pub(super) fn stride(&mut self, of: ObjectType) -> u64 {
        let types = self.types_of_binary_with(of).filter(|_| of.start == 0);
        types.map_or(0, |types| types.stride(of.in_binary))
    }

    /// What to call a block of this type.
    pub(super) fn name(&mut self, of: ObjectType) -> Option<String> {
        self.types_of_binary_with(of)?.name(of.in_binary)
    }

    /// The field that is `offset` bytes into a variable or a block of the type `holder`.
    ///
    /// A block may be an array of such objects. It is taken for one if a pointer is past the end of
    /// the first, and the type has a pointer at that place in a later one.
    pub(super) fn field_at(&mut self, holder: ObjectType, offset: u64) -> Option<PointerField> {
        let types = self.types_of_binary_with(holder)?;
        let (offset, mut array_size) = (offset.checked_sub(holder.start.into())?, 0);
        let field = match types.field_at(holder.in_binary, offset) {
            Some(field) => field,
            None => {
                let size = types.stride(holder.in_binary);
                let mut field = types.field_at(holder.in_binary, offset.checked_rem(size)?)?;
                let needs_no_dot = field.path.is_empty() || field.path.starts_with(['.', '[']);
                let dot = if needs_no_dot { "" } else { "." };
                field
                    .path
                    .insert_str(0, &format!("[{}]{dot}", offset / size));
                array_size = (offset - offset % size).saturating_add(size);
                field.is_pointer.then_some(field)?
            }
        };
        Some(PointerField {
            array_size,
            is_pointer: field.is_pointer,
            name: field.path.trim_start_matches('.').to_owned(),
            target: field.target.map(|it| ObjectType::new(holder.module, it)),
            reach: field.reach,
        })
    }

    /// The field of `holder` that has `pointer`. Its `target` is the type of the block that the pointer
    /// is into. `None` if the field is in an element of an array that the holder is too
    /// small for.
    pub(super) fn field_of(
        &mut self,
        holder: TypedHolder,
        pointer: Pointer,
    ) -> Option<PointerField> {
        let mut field = self.field_at(holder.of_type, pointer.location - holder.start)?;
        let offset = pointer.address - pointer.target.start;
        field.target = field.target.and_then(|it| it.of_block(field.reach, offset));
        (field.array_size <= holder.array_size).then_some(field)
    }

    /// `place` as a holder of pointers, if the variable's type is known.
    pub(super) fn typed_variable(&mut self, place: VariablePlace) -> Option<TypedHolder> {
        Some(TypedHolder {
            start: place.start.0,
            array_size: 0,
            of_type: self.type_of_variable(place)?,
        })
    }

    /// The types of the binary that declares the type `of`.
    fn types_of_binary_with(&mut self, of: ObjectType) -> Option<&mut DwarfTypes> {
        self.binaries.get_mut(&of.module)?.as_mut()
    }

    /// The position of the module that holds `address`, and the DWARF types of its binary, which
    /// are read on first use and cached. `None` if there is no such module, or it has no types.
    fn types_at(&mut self, address: RuntimeAddress) -> Option<(usize, &mut DwarfTypes)> {
        let module = self.modules.space().module_at(address)?;
        let types = self
            .binaries
            .entry(module)
            .or_insert_with(|| self.modules.binary_at(address)?.types());
        Some((module, types.as_mut()?))
    }
}

impl PointerField {
    /// The name that this field shares with those in the other elements of its arrays, such as
    /// `slots[].next`. An array that is the whole object is left out of it.
    pub(super) fn name_without_indexes(&self) -> String {
        let mut name = String::new();
        let mut is_in_brackets = false;
        for character in self.name.chars() {
            match character {
                '[' => is_in_brackets = true,
                ']' => is_in_brackets = false,
                _ if is_in_brackets => continue,
                _ => {}
            }
            name.push(character);
        }
        name.trim_start_matches(['[', ']', '.']).to_owned()
    }
}
