//! `PREFIX.PID.symmap/`, which dmprof prepares so that a dump can be read without its binaries.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::address::{StaticAddress, parse_hex};
use crate::files::text::{self, Line};
use crate::{Error, Result};

/// `files.json`: for the path of each module, the files in the folder that stand for it.
pub(crate) type Files = BTreeMap<String, StandIns>;

#[derive(Debug, Deserialize)]
pub(crate) struct StandIns {
    pub nm: Option<StandIn>,
    #[serde(rename = "readelf-e")]
    pub headers: Option<StandIn>,
}

#[derive(Debug, Deserialize)]
pub(crate) struct StandIn {
    pub file: String,
}

/// A `LOAD` row of the program headers that `readelf -e` prints.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Load {
    pub offset: u64,
    pub address: StaticAddress,
    pub file_size: u64,
    pub memory_size: u64,
    pub is_writable: bool,
    pub is_executable: bool,
}

/// Parses the text of `files.json`.
pub(crate) fn files(text: &str) -> Result<Files> {
    serde_json::from_str(text).map_err(|error| {
        Error::malformed(format!("not dmprof's list of files: {error}")).with_source(error)
    })
}

/// The `LOAD` segments in the program headers that `readelf` printed. Without `-W`, a row takes two lines.
pub(crate) fn loads(text: &str) -> Vec<Load> {
    let load = |row: &str| {
        let mut words = row.split_whitespace();
        let mut number = || parse_hex(words.next()?);
        let (offset, address, _physical) = (number()?, StaticAddress(number()?), number()?);
        let (file_size, memory_size) = (number()?, number()?);
        let flags: String = words
            .take_while(|word| word.starts_with(['R', 'W', 'E']))
            .collect();
        Some(Load {
            offset,
            address,
            file_size,
            memory_size,
            is_writable: flags.contains('W'),
            is_executable: flags.contains('E'),
        })
    };
    text.split(" LOAD ").skip(1).filter_map(load).collect()
}

/// The listing without the `<ADDRESS>` that dmprof may have put after each name.
pub(crate) fn untagged(listing: &str) -> String {
    let lines = text::lines(listing)
        .flatten()
        .map(|Line { text: line, .. }| {
            let address = line.split(' ').next().unwrap_or(line);
            let bare = || {
                line.strip_suffix('>')?
                    .strip_suffix(address)?
                    .strip_suffix('<')
            };
            bare().unwrap_or(line)
        });
    lines.flat_map(|line| [line, "\n"]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tags_go_under_any_line_ending() {
        assert_eq!(
            untagged("10 t a()<10> \r20 t b<10>\r"),
            "10 t a()\n20 t b<10>\n"
        );
    }

    #[test]
    fn program_headers_read_wide_or_narrow() {
        let wide = "  LOAD  0x000600 0x0000000000001600 0x0000000000001600 0x20 0x30 R E 0x1000\n";
        let expected = [Load {
            offset: 0x600,
            address: StaticAddress(0x1600),
            file_size: 0x20,
            memory_size: 0x30,
            is_writable: false,
            is_executable: true,
        }];
        assert_eq!(loads(wide), expected);
        assert_eq!(loads(&wide.replace(" 0x20", "\n   0x20")), expected);
    }
}
