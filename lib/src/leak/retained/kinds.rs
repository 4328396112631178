//! The types of blocks and the names of their rows, looked up once for all that are alike.

use std::num::NonZeroU32;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::facts::{BlockFacts, Fingerprint};
use super::tree::{NameId, RowKey, RowTree};
use crate::image::dwarf::{self, Reach};
use crate::leak::fields::{FieldFinder, ObjectType};
use crate::leak::marked_heap::MarkedHeap;
use crate::leak::names::{BlockDescription, BlockNamer};
use crate::leak::roots::VariablePlace;

/// The fields at larger offsets are the elements of arrays, which are too many to remember.
const MAX_REMEMBERED_OFFSET: u64 = 4096;

/// One more than the position of a type, so that the optional type of each block takes four bytes.
pub(super) type TypeNumber = NonZeroU32;

/// The field that holds a pointer.
#[derive(Clone, Copy)]
pub(super) struct NumberedField {
    /// There is no name if the pointer is the whole object, or an element of it.
    pub name: Option<NameId>,
    pub target: Option<TypeNumber>,
    pub reach: Reach,
    /// See [`PointerField::array_size`](crate::leak::fields::PointerField::array_size).
    pub array_size: u64,
}

/// What a block's signature says of it.
#[derive(Clone, Copy)]
struct SignatureKind {
    key: RowKey,
    class: Option<TypeNumber>,
    /// Whether the class is a library's, which says less than a type that was declared.
    is_of_library: bool,
}

pub(super) struct KindFinder<'a> {
    marked: &'a MarkedHeap<'a>,
    /// The description of each signature, by its position.
    descriptions: Vec<BlockDescription>,
    finder: FieldFinder<'a>,
    types: IndexSet<ObjectType, RandomState>,
    /// The name of each of the `types`.
    type_names: Vec<Option<NameId>>,
    /// The distance between the elements of an array of each of the `types`.
    strides: Vec<u64>,
    fields: HashMap<(TypeNumber, u64), Option<NumberedField>>,
    /// What is known of the signatures, by their positions.
    signatures: HashMap<usize, SignatureKind>,
}

impl<'a> KindFinder<'a> {
    pub(super) fn new(
        marked: &'a MarkedHeap<'a>,
        finder: FieldFinder<'a>,
        facts: &BlockFacts<'_>,
    ) -> Self {
        let mut namer = BlockNamer::new(&marked.graph, &marked.heap.modules);
        Self {
            marked,
            descriptions: namer.describe_all(&facts.signatures()),
            finder,
            types: IndexSet::default(),
            type_names: Vec::new(),
            strides: Vec::new(),
            fields: HashMap::default(),
            signatures: HashMap::default(),
        }
    }

    /// The number of the type that DWARF gives the variable at `place`, if it gives one.
    pub(super) fn type_of_variable(
        &mut self,
        place: VariablePlace,
        rows: &mut RowTree,
    ) -> Option<TypeNumber> {
        let of_type = self.finder.type_of_variable(place)?;
        self.number_of_type(of_type, rows)
    }

    /// The field that is `offset` bytes into an object of the type `holder`, with its name, less
    /// any array indexes, and its target's type as numbers. Answers for offsets under 4,096 are
    /// cached.
    pub(super) fn field_at(
        &mut self,
        holder: TypeNumber,
        offset: u64,
        rows: &mut RowTree,
    ) -> Option<NumberedField> {
        // All later elements of an array are like its second.
        let stride = self.strides[position_of(holder)];
        if let Some(skipped) = offset
            .checked_div(stride)
            .and_then(|it| it.checked_sub(1))
            .filter(|&it| it > 0)
        {
            let mut field = self.field_at(holder, offset - skipped * stride, rows)?;
            if field.array_size > 0 {
                field.array_size += skipped * stride;
                return Some(field);
            }
        }
        if let Some(&known) = self.fields.get(&(holder, offset)) {
            return known;
        }
        let field = self
            .finder
            .field_at(self.types[position_of(holder)], offset)
            .map(|field| {
                let name = field.name_without_indexes();
                NumberedField {
                    array_size: field.array_size,
                    reach: field.reach,
                    name: (!name.is_empty()).then(|| rows.name_id(&name)),
                    target: field
                        .target
                        .and_then(|target| self.number_of_type(target, rows)),
                }
            });
        if offset < MAX_REMEMBERED_OFFSET {
            self.fields.insert((holder, offset), field);
        }
        field
    }

    /// The type of the block that `field` points `offset` bytes into.
    pub(super) fn type_around(
        &mut self,
        field: NumberedField,
        offset: u64,
        rows: &mut RowTree,
    ) -> Option<TypeNumber> {
        let of_block = self.types[position_of(field.target?)].of_block(field.reach, offset)?;
        self.number_of_type(of_block, rows)
    }

    /// The key of the row of the block with `id`, and its type. The key is its class, the type that
    /// was `declared` for it or the function that allocated it, whichever is known first.
    #[inline]
    pub(super) fn kind_of(
        &mut self,
        id: usize,
        declared: Option<TypeNumber>,
        facts: &BlockFacts<'_>,
        rows: &mut RowTree,
    ) -> (RowKey, Option<TypeNumber>) {
        let SignatureKind {
            key,
            class,
            is_of_library,
        } = match facts.fingerprint(id) {
            Fingerprint::Signature(position) => self.kind_of_signature(position, id, rows),
            Fingerprint::Pointers(_) => SignatureKind {
                key: RowKey::Nameless,
                class: None,
                is_of_library: false,
            },
        };
        let declared_name = declared.and_then(|number| self.type_names[position_of(number)]);
        match (key, declared_name) {
            (_, Some(name)) if is_of_library => (RowKey::Type(name), declared),
            (RowKey::Type(_), _) | (_, None) => (key, class.or(declared)),
            (_, Some(name)) => (RowKey::Type(name), class.or(declared)),
        }
    }

    /// The key of the row and the DWARF class for the signature at `position`, which is that of the
    /// block with `id`. The key is the C++ type, or else the allocating function, or else nameless.
    /// The answer is cached.
    fn kind_of_signature(
        &mut self,
        position: usize,
        id: usize,
        rows: &mut RowTree,
    ) -> SignatureKind {
        if let Some(&known) = self.signatures.get(&position) {
            return known;
        }
        let description = &self.descriptions[position];
        let is_of_library =
            (description.class.as_ref()).is_some_and(|it| dwarf::is_of_library(&it.name));
        let key = match &description.class {
            Some(class) => RowKey::Type(rows.name_id(&class.name)),
            None if description.frames.is_empty() => RowKey::Nameless,
            None => RowKey::Function(rows.name_id(&description.name)),
        };
        let class = self
            .finder
            .type_of_block(self.marked.graph.blocks.with_id(id), None);
        let class = class.and_then(|class| self.number_of_type(class, rows));
        let own_name = class
            .and_then(|it| self.type_names[position_of(it)])
            .filter(|_| is_of_library);
        let kind = SignatureKind {
            key: own_name.map_or(key, RowKey::Type),
            class,
            is_of_library,
        };
        self.signatures.insert(position, kind);
        kind
    }

    /// The number that stands for `of_type`. A type that is new gets the next, and its name is looked
    /// up.
    fn number_of_type(&mut self, of_type: ObjectType, rows: &mut RowTree) -> Option<TypeNumber> {
        let (position, is_new) = self.types.insert_full(of_type);
        if is_new {
            self.strides.push(self.finder.stride(of_type));
            let name = self.finder.name(of_type);
            self.type_names.push(name.map(|name| rows.name_id(&name)));
        }
        TypeNumber::new(position as u32 + 1)
    }
}

fn position_of(number: TypeNumber) -> usize {
    number.get() as usize - 1
}
