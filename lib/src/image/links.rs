//! What a binary says of its debug files.

use object::{File, Object, ObjectSection};

/// How a PDB file starts.
pub(super) const PDB_MAGIC: &[u8] = b"Microsoft C/C++ MSF 7.00";

#[derive(Debug, Default)]
pub(super) struct DebugLinks {
    /// The name and the CRC-32 in `.gnu_debuglink`.
    pub gnu: Option<(String, u32)>,
    /// The path and the ID of its PDB.
    pub pdb: Option<(String, CodeViewId)>,
}

/// What ties a PDB to one link of its binary.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct CodeViewId {
    /// As the file has it, with its first three fields little-endian.
    pub guid: [u8; 16],
    /// Counts the incremental links since the GUID was made.
    pub age: u32,
}

impl DebugLinks {
    pub(super) fn of(file: &File<'_>) -> Self {
        Self {
            gnu: gnu_link(file),
            pdb: pdb_link(file),
        }
    }
}

impl CodeViewId {
    /// The name of the PDB's folder in a symbol store.
    pub(super) fn store_key(self) -> String {
        const BYTES_AS_PRINTED: [usize; 16] =
            [3, 2, 1, 0, 5, 4, 7, 6, 8, 9, 10, 11, 12, 13, 14, 15];
        let guid = crate::text::hex(&BYTES_AS_PRINTED.map(|index| self.guid[index]));
        format!("{guid}{:x}", self.age).to_uppercase()
    }
}

/// The name and the checksum of the debug file, from `.gnu_debuglink`. object reads this section
/// only in ELF files, and MinGW's tools write it in PE files too.
fn gnu_link(file: &File<'_>) -> Option<(String, u32)> {
    let data = file.section_by_name(".gnu_debuglink")?.data().ok()?;
    let name = &data[..memchr::memchr(0, data)?];
    let crc = *data
        .get((name.len() + 1).next_multiple_of(4)..)?
        .first_chunk()?;
    let crc = if file.is_little_endian() {
        u32::from_le_bytes(crc)
    } else {
        u32::from_be_bytes(crc)
    };
    Some((String::from_utf8_lossy(name).into_owned(), crc))
}

/// The path and the ID of the PDB, from the CodeView record. MinGW's `--build-id` makes the same
/// record, with no path.
fn pdb_link(file: &File<'_>) -> Option<(String, CodeViewId)> {
    let record = file
        .pdb_info()
        .ok()?
        .filter(|record| !record.path().is_empty())?;
    let id = CodeViewId {
        guid: record.guid(),
        age: record.age(),
    };
    Some((String::from_utf8_lossy(record.path()).into_owned(), id))
}
