//! The `nm` table.

use std::borrow::Cow;
use std::fmt;

use foldhash::HashMap;

use super::names::{self, Languages, Prefix};
use crate::address::{StaticAddress, Width};

/// Symbols, with all of their text in one string.
#[derive(Debug, Default)]
pub(super) struct Table {
    entries: Vec<Entry>,
    text: String,
    /// Names that demangling does not lead to, by where the symbol's own name starts in `text`.
    source_names: HashMap<u32, Box<str>>,
    pub languages: Languages,
    pub prefix: Prefix,
    pub width: Option<Width>,
    pub has_local_functions: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Entry {
    pub address: StaticAddress,
    /// Zero where the format has none.
    pub size: u64,
    pub name: Text,
    /// The source file that the table puts it in.
    pub file: Text,
    pub letter: u8,
    pub role: Role,
}

/// What a symbol says about the bytes at its address. Of several there, the first kind names them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    Function,
    /// The code of a PowerPC64 function, whose listed symbol is its descriptor.
    DescribedFunction,
    /// In code but with no type: an assembly routine, or a mark such as `etext`.
    Label,
    /// The start of one object file's part of a section, which ends the function before it.
    Boundary,
    Data,
    Other,
    Undefined,
}

/// A part of [`Table::text`].
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Text {
    start: u32,
    end: u32,
}

impl Table {
    /// Names may overlap in a file, so a small one could otherwise ask for any amount of memory.
    pub(super) const MAX_TEXT: usize = 1 << 30;

    /// Makes room for so many more symbols and their names.
    pub(super) fn reserve(&mut self, symbols: usize) {
        self.entries.reserve(symbols);
        self.text.reserve(symbols * 32);
    }

    /// Stores a name, and returns where it is. `None` if the table's text would pass 1 GiB.
    pub(super) fn text(&mut self, text: &str) -> Option<Text> {
        let start = self.text.len();
        (start + text.len() <= Self::MAX_TEXT).then(|| {
            self.text.push_str(text);
            Text {
                start: start as u32,
                end: self.text.len() as u32,
            }
        })
    }

    /// Adds a symbol, and notes whether it is a local function and whether its name shows Ada or Fortran.
    pub(super) fn push(&mut self, entry: Entry) {
        self.has_local_functions |= entry.letter == b't' && entry.role <= Role::DescribedFunction;
        let name = &self.text[entry.name.start as usize..entry.name.end as usize];
        self.languages.note_symbol(name);
        self.entries.push(entry);
    }

    /// Gives a symbol the name that its debug info has for it.
    pub(super) fn set_source_name(&mut self, entry: &Entry, name: &str) {
        self.source_names.insert(entry.name.start, name.into());
    }

    /// The source code's name for an undecorated one of C++ or Rust or, if the binary has that language, of
    /// Ada or Fortran. Any other comes back unchanged. `file` is its source file, if that is known.
    pub(super) fn demangle<'a>(&self, name: &'a str, file: Option<&str>) -> Cow<'a, str> {
        if names::is_mangled(name) {
            return names::demangle(name);
        }
        self.languages
            .demangle(name, file)
            .map_or(Cow::Borrowed(name), Cow::Owned)
    }

    pub(super) fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub(super) fn get(&self, index: usize) -> Symbol<'_> {
        Symbol {
            table: self,
            entry: &self.entries[index],
        }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = Symbol<'_>> + Clone {
        self.entries
            .iter()
            .map(|entry| Symbol { table: self, entry })
    }

    fn str(&self, text: Text) -> &str {
        &self.text[text.start as usize..text.end as usize]
    }
}

/// One row of an [`Image`](super::Image)'s symbol table.
#[derive(Clone, Copy)]
pub struct Symbol<'a> {
    table: &'a Table,
    pub(super) entry: &'a Entry,
}

impl<'a> Symbol<'a> {
    /// The name as `nm` prints it.
    pub fn name(&self) -> &'a str {
        self.table.str(self.entry.name)
    }

    /// The name as the source code has it: demangled, and without a platform's decoration.
    pub fn demangled(&self) -> Cow<'a, str> {
        match self.table.source_names.get(&self.entry.name.start) {
            Some(name) => Cow::Borrowed(name),
            None => self.table.demangle(self.undecorated(), self.file()),
        }
    }

    /// Without a leading underscore, a calling convention's `@8` or a version, but still mangled.
    pub(crate) fn undecorated(&self) -> &'a str {
        names::undecorate(self.name(), self.table.prefix)
    }

    /// Its address, unless it is undefined.
    pub fn address(&self) -> Option<StaticAddress> {
        (self.entry.role != Role::Undefined).then_some(self.entry.address)
    }

    /// Its size, where the format records one.
    pub fn size(&self) -> Option<u64> {
        (self.entry.size != 0).then_some(self.entry.size)
    }

    /// `nm`'s letter for it, such as `T` for a global function and `t` for a static one.
    pub fn letter(&self) -> char {
        self.entry.letter.into()
    }

    /// The source file that the symbol table names for it.
    pub fn file(&self) -> Option<&'a str> {
        Some(self.table.str(self.entry.file)).filter(|file| !file.is_empty())
    }

    /// Whether other files can link to it, as to a global, weak or unique symbol or an indirect
    /// function.
    pub(crate) fn is_global(&self) -> bool {
        matches!(self.entry.letter, b'A'..=b'Z' | b'u' | b'w' | b'v')
            || self.entry.letter == b'i' && self.entry.role == Role::Function
    }

    /// Whether `nm` lists it, as it does all but the symbols added at the code of PowerPC64
    /// descriptors.
    pub(super) fn is_listed(&self) -> bool {
        self.entry.role != Role::DescribedFunction
    }
}

impl fmt::Debug for Symbol<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} {} {}",
            self.entry.address,
            self.letter(),
            self.name()
        )
    }
}
