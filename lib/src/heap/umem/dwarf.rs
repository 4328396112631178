//! The layout of libumem's structures, from its DWARF.

use std::collections::HashMap;

use crate::files::Input;
use crate::image::dwarf::sections::{Reader, Sections};

const WANTED: [&str; 7] = [
    "umem_cache",
    "umem_cpu_cache",
    "umem_bufctl_audit",
    "umem_maglist",
    "umem_slab",
    "vmem",
    "vmem_seg",
];
/// No offset or size of these structures comes near it.
const MAX_SIZE: u64 = 1 << 16;

type DwarfUnit<'u, 'a> = gimli::UnitRef<'u, Reader<'a>>;
type DwarfEntry<'a> = gimli::DebuggingInformationEntry<Reader<'a>>;

/// The sizes of libumem's structures and the offsets of their members, by name.
#[derive(Default)]
pub(super) struct DwarfStructures(HashMap<&'static str, DwarfStructure>);

struct DwarfStructure {
    size: u64,
    members: HashMap<String, u64>,
}

impl DwarfStructures {
    /// Reads the layouts of libumem's structures from the DWARF in `input`. Returns `None` unless
    /// it describes every wanted one.
    pub(super) fn read(input: &Input) -> Option<Self> {
        let sections = Sections::read(input).ok()?;
        let dwarf = sections.dwarf();
        let mut structures = Self::default();
        let mut units = dwarf.units();
        while structures.0.len() < WANTED.len() {
            let unit = dwarf.unit(units.next().ok()??).ok()?;
            structures.add_unit(unit.unit_ref(&dwarf)).ok()?;
        }
        Some(structures)
    }

    /// Records the size and the members' offsets of each wanted structure that `unit` defines at
    /// its top level.
    fn add_unit(&mut self, unit: DwarfUnit<'_, '_>) -> gimli::Result<()> {
        let mut tree = unit.entries_tree(None)?;
        let mut types = tree.root()?.children();
        while let Some(node) = types.next()? {
            let entry = node.entry();
            if entry.tag() == gimli::DW_TAG_structure_type
                && let Some(size) = small_number(entry, gimli::DW_AT_byte_size)
                && let Some(name) = name_of(unit, entry)
                && let Some(wanted) = WANTED.into_iter().find(|&wanted| wanted == name)
            {
                let mut members = HashMap::new();
                let mut children = node.children();
                while let Some(member) = children.next()? {
                    let offset = small_number(member.entry(), gimli::DW_AT_data_member_location);
                    members.extend(name_of(unit, member.entry()).zip(offset));
                }
                self.0.insert(wanted, DwarfStructure { size, members });
            }
        }
        Ok(())
    }

    pub(super) fn size(&self, structure: &str) -> Option<u64> {
        Some(self.0.get(structure)?.size)
    }

    /// The offset of `member` in the `structure` of that name.
    pub(super) fn offset(&self, structure: &str, member: &str) -> Option<u64> {
        self.0.get(structure)?.members.get(member).copied()
    }
}

fn name_of<'a>(unit: DwarfUnit<'_, 'a>, entry: &DwarfEntry<'a>) -> Option<String> {
    let name = unit
        .attr_string(entry.attr_value(gimli::DW_AT_name)?)
        .ok()?;
    Some(name.to_string_lossy().into_owned())
}

/// The value of an attribute that is a size or an offset. `None` if it is absent, is no constant,
/// or is 64 KiB or more.
fn small_number(entry: &DwarfEntry<'_>, attribute: gimli::DwAt) -> Option<u64> {
    let number = entry.attr_value(attribute)?.udata_value()?;
    (number < MAX_SIZE).then_some(number)
}
