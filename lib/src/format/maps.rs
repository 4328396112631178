//! The mappings of a process, as `/proc/PID/maps` and the dumps that copy it list them.

use std::fmt;
use std::io::{self, Write};
use std::ops::Range;

use super::scan::Scanner;
use super::skipped::SkippedLines;
use crate::address::{RuntimeAddress, parse_hex};
use crate::files::text::{self, Line};
use crate::text::printable;
use crate::{Error, ErrorKind, Result};

/// Sixteen times Linux's default `vm.max_map_count`.
pub(crate) const MAX_MAPPINGS: usize = 1 << 20;

/// What Linux appends to the path of a mapped file that has been deleted or replaced.
pub(crate) const DELETED_SUFFIX: &str = " (deleted)";

/// The path of a mapped file, without the [`DELETED_SUFFIX`] that it may have.
pub(crate) fn without_deleted_suffix(path: &str) -> &str {
    path.strip_suffix(DELETED_SUFFIX).unwrap_or(path)
}

/// One range of a process's address space. It displays as a line of `/proc/PID/maps`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Mapping {
    /// The addresses that it covers.
    pub range: Range<RuntimeAddress>,
    /// Such as `r-xp`; empty where the list does not say.
    pub permissions: String,
    /// The offset in the file of the first byte.
    pub offset: u64,
    /// The major and the minor number of the file's device; zero where the list does not say.
    pub device: (u32, u32),
    /// The file's inode; zero where the list does not say.
    pub inode: u64,
    /// The file's path. It is empty for anonymous memory, and in brackets for the kernel's own names.
    pub path: String,
    /// Whether the file had been deleted or replaced by the time that the list was made.
    pub is_deleted: bool,
    /// Known only from formats that record it.
    pub(crate) build_id: Option<Vec<u8>>,
    /// The time stamp in the header of a Windows module, which the recorder writes as its inode.
    pub(crate) time_stamp: Option<u32>,
    /// Whether this is code that was copied to huge pages. Its path and its offset are then those
    /// that its neighbours suggest.
    pub(crate) is_remapped: bool,
}

impl Mapping {
    /// The bytes of the file at `path`, from `offset` on, mapped at `range` with `permissions` such
    /// as `r-xp`.
    pub fn new(range: Range<RuntimeAddress>, permissions: &str, offset: u64, path: &str) -> Self {
        Self {
            range,
            permissions: permissions.to_owned(),
            offset,
            path: path.to_owned(),
            ..Self::default()
        }
    }

    /// A mapping of all addresses, for a module of which only the path is known. Its addresses may
    /// be relative to its start.
    pub(crate) fn unbounded(path: &str) -> Self {
        Self {
            range: RuntimeAddress(0)..RuntimeAddress(u64::MAX),
            path: path.to_owned(),
            ..Self::default()
        }
    }

    /// Whether it is code, or does not say.
    pub(crate) fn may_hold_code(&self) -> bool {
        self.is_executable() || self.permissions.is_empty()
    }

    /// Parses `start-end perms offset device inode path`, or the older `start-end: path`. A final
    /// ` (deleted)` becomes `is_deleted`, and the inode of a Windows module is also taken as its time
    /// stamp.
    pub(crate) fn parse(line: &str) -> Option<Self> {
        let mut rest = line;
        let mut field = || {
            let (field, tail) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
            rest = tail.trim_start();
            field
        };
        let (start, end) = field().split_once('-')?;
        let short = end.strip_suffix(':');
        let range =
            RuntimeAddress(parse_hex(start)?)..RuntimeAddress(parse_hex(short.unwrap_or(end))?);
        let mut mapping = Self {
            range,
            ..Self::default()
        };
        if short.is_none() {
            mapping.permissions = field().to_ascii_lowercase();
            mapping.offset = parse_hex(field())?;
            let (major, minor) = field().split_once(':')?;
            let number = |digits| u32::from_str_radix(digits, 16).unwrap_or(0);
            mapping.device = (number(major), number(minor));
            mapping.inode = field().parse().ok()?;
            if mapping.permissions.len() != 4 {
                return None;
            }
            if is_windows_path(rest) {
                mapping.time_stamp = u32::try_from(mapping.inode)
                    .ok()
                    .filter(|&stamp| stamp != 0);
            }
        }
        mapping.is_deleted = rest.ends_with(DELETED_SUFFIX);
        mapping.path = without_deleted_suffix(rest).to_owned();
        (mapping.range.start <= mapping.range.end).then_some(mapping)
    }

    /// Parses a line of FreeBSD's `/proc/PID/map`, which gives no offset (`procfs_doprocmap`):
    /// `START END RESIDENT PRIVATE OBJECT PERMISSIONS REFS SHADOWS FLAGS COW COPY TYPE PATH CHARGED UID`.
    fn parse_freebsd(line: &str) -> Option<Self> {
        let fields: Vec<&str> = line.split_ascii_whitespace().collect();
        let [
            start,
            end,
            _,
            _,
            _,
            permissions,
            _,
            _,
            _,
            "COW" | "NCOW" | "NCO",
            _,
            kind,
            rest @ ..,
        ] = &fields[..]
        else {
            return None;
        };
        // Versions before 8.0 end with the path.
        let path = match rest {
            [path @ .., "CH" | "NCH", _] | path => path.join(" "),
        };
        let range = RuntimeAddress(parse_hex(start)?)..RuntimeAddress(parse_hex(end)?);
        (range.start <= range.end && permissions.len() == 3).then(|| Self {
            range,
            permissions: format!("{permissions}p"),
            path: if *kind == "vnode" && path != "-" {
                path
            } else {
                String::new()
            },
            ..Self::default()
        })
    }

    /// The number of bytes that it covers.
    pub(crate) fn len(&self) -> u64 {
        self.range.end.0.saturating_sub(self.range.start.0)
    }

    /// Whether a file is behind it, as opposed to `[heap]` or nothing.
    pub(crate) fn is_file(&self) -> bool {
        !self.path.is_empty() && !self.path.starts_with('[')
    }

    #[cfg(feature = "leaks")]
    pub(crate) fn is_writable(&self) -> bool {
        self.permissions.contains('w')
    }

    /// Whether its permissions have an `x`. It is false where the list gives none.
    pub(crate) fn is_executable(&self) -> bool {
        self.permissions.contains('x')
    }
}

/// Whether `path` starts with a drive, as `C:\` does, or with a server.
pub(crate) fn is_windows_path(path: &str) -> bool {
    matches!(path.as_bytes(), [_, b':', b'\\', ..] | [b'\\', b'\\', ..])
}

impl fmt::Display for Mapping {
    /// Writes a line of `/proc/PID/maps`, with `r-xp` if the permissions are unknown.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Range { start, end } = self.range;
        let permissions = if self.permissions.is_empty() {
            "r-xp"
        } else {
            &self.permissions
        };
        let (major, minor) = self.device;
        let mark = if self.is_deleted { DELETED_SUFFIX } else { "" };
        write!(
            f,
            "{:08x}-{:08x} {permissions} {:08x} {major:02x}:{minor:02x} {} {}{mark}",
            start.0, end.0, self.offset, self.inode, self.path
        )
    }
}

/// The list of mappings at the end of a heap dump or a CPU profile.
#[derive(Debug, Default)]
pub(crate) struct Mappings {
    pub list: Vec<Mapping>,
    /// The lines that are no mappings.
    pub skipped: SkippedLines,
}

/// Whether `line` is what a heap dump has between its rows and its mappings.
pub(super) fn is_heading_of_mappings(line: &str) -> bool {
    Scanner(line).has("MAPPED_LIBRARIES:") || Scanner(line).has("--- Memory map:")
}

impl Mappings {
    /// Reads every mapping among `lines`, with its `$variable` expanded. Other lines are counted as
    /// skipped, except headings and the definitions of variables.
    pub(crate) fn parse<'a>(lines: impl Iterator<Item = Result<Line<'a>>>) -> Result<Self> {
        let (mut list, mut skipped) = (List::default(), SkippedLines::default());
        for line in lines {
            let line = line?;
            if !list.push(&line)? && !is_heading_of_mappings(line.text) {
                skipped.add(line.number);
            }
        }
        let list = list.mappings;
        Ok(Self { list, skipped })
    }

    /// Adds a mapping that a caller made. Fails if its line could not be read back.
    pub(super) fn add(&mut self, mapping: Mapping) -> Result<()> {
        let line = mapping.to_string();
        if line.contains(['\n', '\r']) || Mapping::parse(&line).is_none() {
            return Err(Error::usage(format!(
                "`{}` is no mapping: it needs a range that ascends, four letters of permissions and a path on one line",
                printable(&line)
            )));
        }
        self.list.push(mapping);
        Ok(())
    }

    /// Writes a line for each mapping.
    pub(super) fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut mappings = self.list.iter();
        mappings.try_for_each(|mapping| writeln!(out, "{mapping}"))
    }
}

impl From<Vec<Mapping>> for Mappings {
    fn from(list: Vec<Mapping>) -> Self {
        let skipped = SkippedLines::default();
        Self { list, skipped }
    }
}

/// Reads a file that holds nothing but mappings: `/proc/PID/maps` or `smaps`. Comments and the details
/// of `smaps` are passed over, and any other line is an error.
pub(crate) fn parse(text: &str) -> Result<Vec<Mapping>> {
    let mut list = List::default();
    for line in text::lines(text) {
        let line = line?;
        let is_smaps_detail = || {
            line.text
                .split_whitespace()
                .next()
                .is_some_and(|key| key.ends_with(':'))
        };
        if !list.push(&line)? && !line.text.starts_with('#') && !is_smaps_detail() {
            return Err(line.expected("a line of /proc/PID/maps"));
        }
    }
    Ok(list.mappings)
}

/// Gathers mappings a line at a time, for formats that hold them among other things.
#[derive(Debug, Default)]
pub(crate) struct List {
    pub mappings: Vec<Mapping>,
    /// Old dumps define `build=/some/path` and then use `$build`.
    variables: Vec<(String, String)>,
}

impl List {
    const MAX_VARIABLES: usize = 64;
    const MAX_PATH: usize = 4096;

    /// Takes the line if it is a mapping of Linux or FreeBSD or defines a variable, and says whether it
    /// did. A `$variable` in a mapping's path is expanded. Fails past `MAX_MAPPINGS`.
    pub(crate) fn push(&mut self, line: &Line<'_>) -> Result<bool> {
        let parsed = Mapping::parse(line.text).or_else(|| Mapping::parse_freebsd(line.text));
        if let Some(mut mapping) = parsed {
            if self.mappings.len() == MAX_MAPPINGS {
                let cause = "there are more mappings than the limit of 1,048,576";
                return Err(Error::new(ErrorKind::Limit, cause).at_line(line.number));
            }
            if let Some((before, after)) = mapping.path.split_once('$')
                && let Some((name, value)) = self
                    .variables
                    .iter()
                    .rfind(|(name, _)| after.starts_with(name))
            {
                mapping.path = format!("{before}{value}{}", &after[name.len()..]);
            }
            self.mappings.push(mapping);
            return Ok(true);
        }
        let Some((name, value)) = line.text.split_once('=') else {
            return Ok(false);
        };
        let name = name.trim();
        let is_variable = !name.is_empty()
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            && value.len() <= Self::MAX_PATH
            && self.variables.len() < Self::MAX_VARIABLES;
        if is_variable {
            self.variables
                .push((name.to_owned(), value.trim().to_owned()));
        }
        Ok(is_variable)
    }
}

#[cfg(test)]
pub(super) mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Any mapping that Linux could list.
    pub(crate) fn any_mapping() -> impl Strategy<Value = Mapping> {
        let permissions = prop::sample::select(&["r-xp", "rw-p", "r--s", "---p"][..]);
        let paths = ["", "[heap]", "/app", "/opt/my app/libgröße.so.1"];
        let path = prop::sample::select(paths.to_vec());
        let file = (path, any::<(u64, (u32, u32), u64, bool)>());
        (any::<(u64, u64)>(), permissions, file).prop_map(|((one, other), permissions, file)| {
            let (path, (offset, device, inode, is_deleted)) = file;
            let range = RuntimeAddress(one.min(other))..RuntimeAddress(one.max(other));
            Mapping {
                device,
                inode,
                is_deleted: is_deleted && path.starts_with('/'),
                ..Mapping::new(range, permissions, offset, path)
            }
        })
    }

    #[test]
    fn paths_keep_their_spaces_and_lose_the_deleted_mark() {
        let mappings =
            parse("7f00-8f00 r-xp 00001000 fe:00 75   /opt/my app/a.so (deleted)\nRss: 4 kB\n")
                .unwrap();
        assert_eq!(mappings[0].path, "/opt/my app/a.so");
        assert_eq!(
            mappings[0].to_string(),
            "00007f00-00008f00 r-xp 00001000 fe:00 75 /opt/my app/a.so (deleted)"
        );
    }

    #[test]
    fn old_lists_have_short_lines_and_variables() {
        let mappings = parse("\tsource=/home\n  00400000-00fcb000: $source/server\n").unwrap();
        assert_eq!(
            (&*mappings[0].path, mappings[0].len()),
            ("/home/server", 0xbc_b000)
        );
    }

    #[test]
    fn a_line_that_is_no_mapping_is_named() {
        assert!(
            parse("\n7f00-8f00 r-xp\n")
                .unwrap_err()
                .to_string()
                .starts_with("line 2: expected")
        );
    }
}
