//! What has been looked up in an image so far.
//!
//! Parsing debug info and demangling are slow. Their results stay with the image, so every file that
//! refers to the image shares them.

use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::debug_info::LineReaders;
use super::line_reader::SourceFrame;
use super::{Extent, Image, Symbol, names};
use crate::Warning;
use crate::address::StaticAddress;
use crate::diagnostic::{BinaryWarning, Failure};

/// A thread must first index the debug info for itself, which fewer addresses do not repay.
const ADDRESSES_PER_THREAD: usize = 1000;

/// One function's part in an address. The innermost has the line of the address itself, and each
/// other has the line of its call.
#[derive(Clone, Debug)]
pub(crate) struct SourceLine {
    /// The function, if it was inlined. The outermost one is named by the symbol table.
    pub inlined: Option<SourceFunction>,
    /// The function that the line is in, if the linker folded it into the one that the symbol table names.
    pub folded: Option<SourceFunction>,
    pub file: Option<Arc<str>>,
    pub line: Option<u32>,
}

#[derive(Clone, Debug)]
pub(crate) struct SourceFunction {
    /// The demangled name.
    pub name: Arc<str>,
    pub symbol: Option<Arc<str>>,
}

#[derive(Default)]
pub(super) struct NameCache {
    /// `None` for an image with no debug info, and a warning for one whose debug info is unreadable.
    reader: OnceLock<Result<Option<Mutex<LineReaders>>, Warning>>,
    /// The first damage that a look-up has met.
    damage: OnceLock<Warning>,
    answers: Mutex<Answers>,
}

#[derive(Default)]
struct Answers {
    texts: HashSet<Arc<str>>,
    /// By the mangled name.
    demangled: HashMap<Arc<str>, Arc<str>>,
    files: HashMap<StaticAddress, Option<Arc<str>>>,
    lines: HashMap<StaticAddress, Arc<[SourceLine]>>,
}

/// Whether the image has debug info, which this opens, or the warning that it is unreadable.
pub(super) fn has_lines(image: &Image) -> Result<bool, &Warning> {
    opened_reader(image).as_ref().map(Option::is_some)
}

/// A warning for each part of the debug info that is in another file, which was not found. This opens
/// the debug info.
pub(super) fn missing_debug_parts(image: &Image) -> Vec<Warning> {
    line_reader(image)
        .map(|reader| reader.missing_parts())
        .unwrap_or_default()
}

/// The warning about the first damaged debug info that a look-up has met, if any has.
pub(super) fn debug_damage(image: &Image) -> Option<&Warning> {
    image.name_cache.damage.get()
}

/// The files with parts of the debug info that have been read so far.
pub(super) fn debug_part_paths(image: &Image) -> Vec<PathBuf> {
    match image.name_cache.reader.get() {
        Some(Ok(Some(reader))) => lock(reader).other_paths(),
        _ => Vec::new(),
    }
}

/// The name of `symbol` as `nm` prints it, and as the source code has it. A mangled name is
/// demangled only the first time.
pub(super) fn names_of(image: &Image, symbol: Symbol<'_>) -> (Arc<str>, Arc<str>) {
    let raw: Arc<str> = symbol.name().into();
    if names::is_mangled(symbol.undecorated()) {
        let known = lock(&image.name_cache.answers).demangled.get(&raw).cloned();
        // The lock is free meanwhile, so that several threads can demangle.
        let name = known.unwrap_or_else(|| symbol.demangled().into());
        lock(&image.name_cache.answers)
            .demangled
            .insert(Arc::clone(&raw), Arc::clone(&name));
        return (raw, name);
    }
    let readable = symbol.demangled();
    if *readable == *raw {
        return (Arc::clone(&raw), raw);
    }
    (raw, readable.into())
}

/// The source file of the line at `address`, which is looked up only the first time.
pub(super) fn source_file(image: &Image, address: StaticAddress) -> Option<Arc<str>> {
    let reader = line_reader(image)?;
    let mut answers = lock(&image.name_cache.answers);
    if let Some(known) = answers.files.get(&address) {
        return known.clone();
    }
    let file = reader.file(address).map(|file| answers.intern(&file));
    answers.files.insert(address, file.clone());
    file
}

/// The source lines of `address`, innermost first, which are looked up only the first time. There
/// are several where code was inlined, and none without debug info.
pub(super) fn source_lines(image: &Image, address: StaticAddress) -> Arc<[SourceLine]> {
    let Some(reader) = line_reader(image) else {
        return Arc::default();
    };
    let mut answers = lock(&image.name_cache.answers);
    if let Some(known) = answers.lines.get(&address) {
        return Arc::clone(known);
    }
    let lines = look_up_lines(image, &reader, address, &mut answers);
    answers.lines.insert(address, Arc::clone(&lines));
    lines
}

/// Looks up the source lines of `addresses` on several threads, and keeps them for later. Does
/// nothing if they are too few to share out.
pub(super) fn prepare_source_lines(
    image: &Image,
    addresses: impl IntoIterator<Item = StaticAddress>,
) {
    let mut wanted: Vec<_> = addresses.into_iter().collect();
    let answers = lock(&image.name_cache.answers);
    wanted.retain(|address| !answers.lines.contains_key(address));
    drop(answers);
    let threads = rayon::current_num_threads().min(wanted.len() / ADDRESSES_PER_THREAD);
    if threads < 2 {
        return;
    }
    wanted.sort_unstable();
    wanted.dedup();
    wanted
        .par_chunks(wanted.len().div_ceil(threads))
        .for_each(|stretch| {
            let Some(Ok(reader)) = line_reader(image).map(|reader| reader.duplicate()) else {
                return;
            };
            let mut own_answers = Answers::default();
            let found: Vec<_> = stretch
                .iter()
                .map(|&address| {
                    (
                        address,
                        look_up_lines(image, &reader, address, &mut own_answers),
                    )
                })
                .collect();
            lock(&image.name_cache.answers).lines.extend(found);
        });
}

/// Reads the source lines at `address`, innermost first, with the names of inlined functions.
/// Damaged debug information gives at most a bare line, and is noted once for a warning.
fn look_up_lines(
    image: &Image,
    reader: &LineReaders,
    address: StaticAddress,
    answers: &mut Answers,
) -> Arc<[SourceLine]> {
    let folded = image
        .function_at(address)
        .filter(|it| may_be_folded(image, it));
    let frames = reader
        .frames(address, folded.map(|it| it.range.start))
        .unwrap_or_else(|error| {
            image
                .name_cache
                .damage
                .get_or_init(|| Warning::new(BinaryWarning::BadDwarf(Failure::from(&error))));
            Vec::from_iter(reader.bare_line(address))
        });
    let outermost = frames.len().saturating_sub(1);
    let lines = frames.iter().enumerate().map(|(depth, frame)| SourceLine {
        inlined: (depth < outermost).then(|| inlined_function(image, frame, answers)),
        folded: folded
            .filter(|_| depth == outermost)
            .and_then(|it| alias_named(image, it, frame.function.as_deref()?)),
        file: frame.file.as_ref().map(|file| answers.intern(file)),
        line: frame.line,
    });
    lines.collect()
}

/// Whether `function` has the name of another function too, and not only a library's reserved names or
/// those of the same constructor.
fn may_be_folded(image: &Image, function: &Extent) -> bool {
    let own = image.symbol_of(function);
    image.aliases_of(function).any(|alias| {
        let name = alias.demangled();
        !name.starts_with('_') && name != own.demangled()
    })
}

/// The other function at the start of `function` that debug info calls `name`, unless that is its own name.
fn alias_named(image: &Image, function: &Extent, name: &str) -> Option<SourceFunction> {
    let is_it = |symbol: &Symbol<'_>| {
        let bare = names::demangle_bare(symbol.undecorated());
        symbol.undecorated() == name || bare == name || bare.rsplit("::").next() == Some(name)
    };
    let own = image.symbol_of(function);
    let alias = image
        .aliases_of(function)
        .find(is_it)
        .filter(|_| !is_it(&own))?;
    let shown = alias.demangled();
    (!shown.starts_with('_') && shown != own.demangled()).then(|| SourceFunction {
        name: shown.into(),
        symbol: Some(alias.name().into()),
    })
}

/// The demangled name and the symbol of an inlined frame, or `(inlined)` if it has no name.
fn inlined_function(
    image: &Image,
    frame: &SourceFrame<'_>,
    answers: &mut Answers,
) -> SourceFunction {
    let Some(symbol) = &frame.function else {
        return SourceFunction {
            name: answers.intern(names::NAMELESS_INLINED),
            symbol: None,
        };
    };
    let symbol = answers.intern(symbol);
    let known = answers.demangled.entry(Arc::clone(&symbol));
    SourceFunction {
        name: Arc::clone(known.or_insert_with(|| image.table.demangle(&symbol, None).into())),
        symbol: Some(symbol),
    }
}

/// The image's reader of source lines, opened on first use: `None` without debug information, and a
/// warning if that cannot be read.
fn opened_reader(image: &Image) -> &Result<Option<Mutex<LineReaders>>, Warning> {
    image.name_cache.reader.get_or_init(|| {
        let base = image.base.unwrap_or_default();
        match image.debug_info.open(image.path(), base, &image.places) {
            Ok(reader) => Ok(reader.map(Mutex::new)),
            Err(error) => Err(Warning::new(BinaryWarning::BadDwarf(Failure::from(&error)))),
        }
    })
}

/// Locks the image's reader of source lines, which is opened on first use. `None` if the debug info is
/// missing or unreadable.
fn line_reader(image: &Image) -> Option<MutexGuard<'_, LineReaders>> {
    opened_reader(image).as_ref().ok()?.as_ref().map(lock)
}

impl Answers {
    /// One shared copy of a path or a symbol, however many addresses have it.
    fn intern(&mut self, text: &str) -> Arc<str> {
        if let Some(known) = self.texts.get(text) {
            return Arc::clone(known);
        }
        let text: Arc<str> = text.into();
        self.texts.insert(Arc::clone(&text));
        text
    }
}

/// Locks `mutex` even if it is poisoned. An answer is stored whole or not at all, so a panic elsewhere
/// leaves the cache usable.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl fmt::Debug for NameCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NameCache").finish_non_exhaustive()
    }
}
