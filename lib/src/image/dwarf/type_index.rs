//! Where a binary's DWARF describes each variable, function and structure.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use gimli::{
    AttributeValue, DebugInfoOffset, DebugTypeSignature, Dwarf, Operation, UnitOffset, UnitRef,
    UnitType,
};
use indexmap::IndexMap;

use super::elsewhere::DwarfFiles;
use super::scopes::Scopes;
use super::sections::Reader;
use crate::address::StaticAddress;

pub(super) type DebugEntry<'a> = gimli::DebuggingInformationEntry<Reader<'a>>;

/// The place of a debugging information entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct EntryId {
    /// The position of its unit among those of the [`TypeIndex`].
    pub unit: usize,
    pub offset: UnitOffset,
}

/// Tells the DWARF of one file from that of another, by where it is in memory.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct FileId(usize);

impl FileId {
    fn of(file: &Arc<Dwarf<Reader<'_>>>) -> Self {
        Self(Arc::as_ptr(file).addr())
    }
}

/// A unit, and the DWARF of the file that it is in.
struct IndexedUnit<'a> {
    file: Arc<Dwarf<Reader<'a>>>,
    unit: gimli::Unit<Reader<'a>>,
    /// Each structure's entry and the position of its name in `definitions`, in order.
    structure_names: Vec<(UnitOffset, usize)>,
}

/// The variables and the named structures, classes and unions of one binary. What is damaged is left out.
#[derive(Default)]
pub(super) struct TypeIndex<'a> {
    units: Vec<IndexedUnit<'a>>,
    variables: HashMap<StaticAddress, EntryId>,
    /// The code of each function, in the order of its start.
    functions: Vec<(Range<StaticAddress>, EntryId)>,
    /// The first definition of each structure, by its name with its namespaces.
    definitions: IndexMap<String, Option<EntryId>, foldhash::fast::RandomState>,
    type_units: HashMap<DebugTypeSignature, EntryId>,
    /// The position in `units` of each unit of a `.debug_info`, by its file and its offset there.
    unit_starts: BTreeMap<(FileId, DebugInfoOffset), usize>,
}

impl<'a> TypeIndex<'a> {
    /// Indexes the variables and structures of every unit, split and supplementary ones too. A
    /// damaged unit gives the entries before the damage.
    pub(super) fn new(files: &'a DwarfFiles) -> Self {
        let (mut index, main) = (Self::default(), Arc::new(files.dwarf()));
        index.add_file(&main, None);
        for position in 0..index.units.len() {
            let skeleton = &index.units[position].unit;
            if let Some(split) = skeleton.dwo_id.and_then(|id| files.split_unit(id, &main)) {
                index.add_file(&Arc::new(split), Some(position));
            }
        }
        if let Some(supplement) = &main.sup {
            index.add_file(supplement, None);
        }
        for position in 0..index.units.len() {
            // The entries before any damage are still good.
            let _ = index.add_entries(position);
        }
        index.functions.sort_by_key(|(code, _)| code.start);
        index
    }

    /// Adds the units of `file` that can be read, and indexes them by offset and by type signature; their
    /// entries are not read yet. The file of a split unit needs the position of its `skeleton`.
    fn add_file(&mut self, file: &Arc<Dwarf<Reader<'a>>>, skeleton: Option<usize>) {
        let headers = file.units().map_while(Result::ok);
        for header in headers.chain(file.type_units().map_while(Result::ok)) {
            let Ok(mut unit) = file.unit(header) else {
                continue;
            };
            if let Some(skeleton) = skeleton {
                unit.copy_relocated_attributes(&self.units[skeleton].unit);
            }
            if let UnitType::Type {
                type_signature,
                type_offset: offset,
            }
            | UnitType::SplitType {
                type_signature,
                type_offset: offset,
            } = unit.header.type_()
            {
                let unit = self.units.len();
                self.type_units
                    .insert(type_signature, EntryId { unit, offset });
            }
            if let Some(start) = unit.header.debug_info_offset() {
                self.unit_starts
                    .insert((FileId::of(file), start), self.units.len());
            }
            self.units.push(IndexedUnit {
                file: Arc::clone(file),
                unit,
                structure_names: Vec::new(),
            });
        }
    }

    /// Indexes the unit at `position`: its functions, its variables that have a fixed address, and its named
    /// structures by their qualified names. Only the first definition of a name is kept.
    fn add_entries(&mut self, position: usize) -> gimli::Result<()> {
        let IndexedUnit {
            file,
            unit,
            structure_names,
        } = &mut self.units[position];
        let unit = unit.unit_ref(file);
        let mut scopes = Scopes::default();
        let mut entries = unit.entries();
        while let Some(entry) = entries.next_dfs()? {
            scopes.leave_down_to(entry.depth());
            let id = EntryId {
                unit: position,
                offset: entry.offset(),
            };
            if entry.tag() == gimli::DW_TAG_variable {
                self.variables
                    .extend(fixed_address(unit, entry).map(|address| (address, id)));
            }
            if entry.tag() == gimli::DW_TAG_subprogram {
                (self.functions).extend(code_ranges(unit, entry).into_iter().map(|it| (it, id)));
            }
            if !is_structure(entry) && entry.tag() != gimli::DW_TAG_namespace {
                continue;
            }
            let own_name = name_of(unit, entry);
            scopes.enter(
                entry.depth(),
                own_name.as_deref().unwrap_or("(anonymous namespace)"),
            );
            if is_structure(entry)
                && own_name.is_some()
                && let Some(name) = scopes.qualified_name()
            {
                let definition = self.definitions.entry(name.to_owned());
                structure_names.push((id.offset, definition.index()));
                let first = definition.or_default();
                if first.is_none() && !entry.has_attr(gimli::DW_AT_declaration) {
                    *first = Some(id);
                }
            }
        }
        Ok(())
    }

    pub(super) fn unit_of(&self, id: EntryId) -> UnitRef<'_, Reader<'a>> {
        let IndexedUnit { file, unit, .. } = &self.units[id.unit];
        unit.unit_ref(file)
    }

    pub(super) fn entry(&self, id: EntryId) -> Option<DebugEntry<'a>> {
        self.unit_of(id).entry(id.offset).ok()
    }

    pub(super) fn variable_at(&self, address: StaticAddress) -> Option<EntryId> {
        self.variables.get(&address).copied()
    }

    /// The function whose code has `address`.
    pub(super) fn function_at(&self, address: StaticAddress) -> Option<EntryId> {
        let after = (self.functions).partition_point(|(code, _)| code.start <= address);
        let (code, id) = self.functions[..after].last()?;
        code.contains(&address).then_some(*id)
    }

    /// The code of a function or a scope, whose `entry` is at `id`.
    pub(super) fn code_of(&self, id: EntryId, entry: &DebugEntry<'a>) -> Vec<Range<StaticAddress>> {
        code_ranges(self.unit_of(id), entry)
    }

    /// The definition of the structure that has `name`, with its namespaces.
    pub(super) fn definition_of(&self, name: &str) -> Option<EntryId> {
        *self.definitions.get(name)?
    }

    /// The name of the structure at `id`, with its namespaces.
    pub(super) fn structure_name(&self, id: EntryId) -> Option<&str> {
        let names = &self.units[id.unit].structure_names;
        let position = names
            .binary_search_by_key(&id.offset, |&(offset, _)| offset)
            .ok()?;
        Some(self.definitions.get_index(names[position].1)?.0)
    }

    /// The entry that an `attribute` of `entry`, which is in the unit of `id`, refers to.
    pub(super) fn follow(
        &self,
        id: EntryId,
        entry: &DebugEntry<'a>,
        attribute: gimli::DwAt,
    ) -> Option<EntryId> {
        let file = &self.units[id.unit].file;
        let (file, offset) = match entry.attr_value(attribute)? {
            AttributeValue::UnitRef(offset) => return Some(EntryId { offset, ..id }),
            AttributeValue::DebugTypesRef(signature) => {
                return self.type_units.get(&signature).copied();
            }
            AttributeValue::DebugInfoRef(offset) => (file, offset),
            AttributeValue::DebugInfoRefSup(offset) => (file.sup.as_ref()?, offset),
            _ => return None,
        };
        let file = FileId::of(file);
        let mut units_up_to_offset = self
            .unit_starts
            .range((file, DebugInfoOffset(0))..=(file, offset));
        let (_, &unit) = units_up_to_offset.next_back()?;
        let offset = offset.to_unit_offset(&self.units[unit].unit.header)?;
        Some(EntryId { unit, offset })
    }
}

/// Whether `entry` is a structure, a class or a union.
pub(super) fn is_structure(entry: &DebugEntry<'_>) -> bool {
    matches!(
        entry.tag(),
        gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type | gimli::DW_TAG_union_type
    )
}

pub(super) fn name_of<'a>(unit: UnitRef<'_, Reader<'a>>, entry: &DebugEntry<'a>) -> Option<String> {
    let name = unit
        .attr_string(entry.attr_value(gimli::DW_AT_name)?)
        .ok()?;
    Some(name.to_string_lossy().into_owned())
}

fn code_ranges<'a>(
    unit: UnitRef<'_, Reader<'a>>,
    entry: &DebugEntry<'a>,
) -> Vec<Range<StaticAddress>> {
    let mut list = unit.die_ranges(entry).ok();
    let ranges = std::iter::from_fn(|| list.as_mut()?.next().ok()?);
    ranges
        .map(|it| StaticAddress(it.begin)..StaticAddress(it.end))
        .collect()
}

/// The address of a `variable` that is neither on a stack nor local to a thread.
fn fixed_address<'a>(
    unit: UnitRef<'_, Reader<'a>>,
    variable: &DebugEntry<'a>,
) -> Option<StaticAddress> {
    let expression = variable
        .attr_value(gimli::DW_AT_location)?
        .exprloc_value()?;
    let mut operations = expression.operations(unit.encoding());
    let address = match operations.next().ok()?? {
        Operation::Address { address } => address,
        Operation::AddressIndex { index } => unit.address(index).ok()?,
        _ => return None,
    };
    operations
        .next()
        .ok()?
        .is_none()
        .then_some(StaticAddress(address))
}
