//! The layout of libumem's structures, from its DWARF.

use std::collections::HashMap;

use crate::files::Input;
use crate::image::dwarf::{Reader, Sections};

const WANTED: [&str; 5] = [
    "umem_cache",
    "umem_cpu_cache",
    "umem_bufctl_audit",
    "vmem",
    "vmem_seg",
];
/// No offset or size of these structures comes near it.
const MAX_SIZE: u64 = 1 << 16;

#[derive(Default)]
pub(super) struct Structures(HashMap<&'static str, Structure>);

struct Structure {
    size: u64,
    members: HashMap<String, u64>,
}

impl Structures {
    pub(super) fn read(input: &Input) -> Option<Self> {
        let sections = Sections::read(input).ok()?;
        let dwarf = sections.dwarf();
        let mut structures = Self::default();
        let mut units = dwarf.units();
        while structures.0.len() < WANTED.len() {
            let unit = dwarf.unit(units.next().ok()??).ok()?;
            structures.add(unit.unit_ref(&dwarf)).ok()?;
        }
        Some(structures)
    }

    fn add<'a>(&mut self, unit: gimli::UnitRef<'_, Reader<'a>>) -> gimli::Result<()> {
        let name = |entry: &gimli::DebuggingInformationEntry<Reader<'a>>| {
            let name = unit
                .attr_string(entry.attr_value(gimli::DW_AT_name)?)
                .ok()?;
            Some(name.to_string_lossy().into_owned())
        };
        let number = |entry: &gimli::DebuggingInformationEntry<Reader<'a>>, attribute| {
            entry
                .attr_value(attribute)?
                .udata_value()
                .filter(|&number| number < MAX_SIZE)
        };
        let mut tree = unit.entries_tree(None)?;
        let mut types = tree.root()?.children();
        while let Some(node) = types.next()? {
            let entry = node.entry();
            if entry.tag() == gimli::DW_TAG_structure_type
                && let Some(size) = number(entry, gimli::DW_AT_byte_size)
                && let Some(wanted) =
                    name(entry).and_then(|name| WANTED.into_iter().find(|&wanted| wanted == name))
            {
                let mut members = HashMap::new();
                let mut children = node.children();
                while let Some(member) = children.next()? {
                    let member = member.entry();
                    members.extend(
                        name(member).zip(number(member, gimli::DW_AT_data_member_location)),
                    );
                }
                self.0.insert(wanted, Structure { size, members });
            }
        }
        Ok(())
    }

    pub(super) fn size(&self, structure: &str) -> Option<u64> {
        Some(self.0.get(structure)?.size)
    }

    pub(super) fn offset(&self, structure: &str, member: &str) -> Option<u64> {
        self.0.get(structure)?.members.get(member).copied()
    }
}
