//! What has been looked up in an image so far.
//!
//! Parsing DWARF and demangling are slow. Their results stay with the image, so every file that
//! refers to the image shares them.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use foldhash::{HashMap, HashSet};

use super::lines::Lines;
use super::{Image, Symbol, names};
use crate::Warning;
use crate::address::StaticAddress;

/// One function's part in an address. The innermost has the line of the address itself, and each
/// other has the line of its call.
#[derive(Clone, Debug)]
pub(crate) struct SourceLine {
    /// The function, if it was inlined. The outermost one is named by the symbol table.
    pub inlined: Option<InlinedFunction>,
    pub file: Option<Arc<str>>,
    pub line: Option<u32>,
}

#[derive(Clone, Debug)]
pub(crate) struct InlinedFunction {
    /// The demangled name.
    pub name: Arc<str>,
    pub symbol: Option<Arc<str>>,
}

#[derive(Default)]
pub(super) struct NameCache {
    /// `None` for an image with no DWARF, and a warning for one whose DWARF is damaged.
    dwarf: OnceLock<Result<Option<Mutex<Lines>>, Warning>>,
    answers: Mutex<Answers>,
}

#[derive(Default)]
struct Answers {
    texts: HashSet<Arc<str>>,
    demangled: HashMap<Box<str>, Arc<str>>,
    files: HashMap<StaticAddress, Option<Arc<str>>>,
    lines: HashMap<StaticAddress, Arc<[SourceLine]>>,
}

impl Image {
    /// Whether the image has DWARF, which this parses, or the warning that it is damaged.
    pub(crate) fn has_lines(&self) -> Result<bool, &Warning> {
        self.parsed_dwarf().as_ref().map(Option::is_some)
    }

    /// The name of `symbol` as `nm` prints it, and as the source code has it.
    pub(crate) fn names_of(&self, symbol: Symbol<'_>) -> (Arc<str>, Arc<str>) {
        let raw: Arc<str> = symbol.name().into();
        let undecorated = symbol.undecorated();
        let readable = if !names::is_mangled(undecorated) && *undecorated == *raw {
            Arc::clone(&raw)
        } else {
            lock(&self.name_cache.answers).demangle(undecorated)
        };
        (raw, readable)
    }

    /// The source file of the line at `address`, which costs far less than its
    /// [`source_lines`](Self::source_lines).
    pub(crate) fn source_file(&self, address: StaticAddress) -> Option<Arc<str>> {
        let lines = self.lines()?;
        let mut answers = lock(&self.name_cache.answers);
        if let Some(known) = answers.files.get(&address) {
            return known.clone();
        }
        let file = lines.file(address).map(|file| answers.intern(file));
        answers.files.insert(address, file.clone());
        file
    }

    /// The lines of `address`, innermost first. There are several where code was inlined, and none
    /// where DWARF knows nothing of the address.
    pub(crate) fn source_lines(&self, address: StaticAddress) -> Arc<[SourceLine]> {
        let Some(lines) = self.lines() else {
            return Arc::default();
        };
        let mut answers = lock(&self.name_cache.answers);
        if let Some(known) = answers.lines.get(&address) {
            return Arc::clone(known);
        }
        let frames = lines.frames(address);
        let mut found = Vec::with_capacity(frames.len());
        for (depth, frame) in frames.iter().enumerate() {
            let is_inlined = depth + 1 < frames.len();
            let symbol = frame.function.as_deref();
            found.push(SourceLine {
                inlined: is_inlined.then(|| InlinedFunction {
                    name: answers.demangle(symbol.unwrap_or("(inlined)")),
                    symbol: symbol.map(|symbol| answers.intern(symbol)),
                }),
                file: frame.file.map(|file| answers.intern(file)),
                line: frame.line,
            });
        }
        Arc::clone(answers.lines.entry(address).or_insert(found.into()))
    }

    fn parsed_dwarf(&self) -> &Result<Option<Mutex<Lines>>, Warning> {
        self.name_cache
            .dwarf
            .get_or_init(|| match Lines::open(self) {
                Ok(lines) => Ok(lines.map(Mutex::new)),
                Err(error) => Err(error.to_warning("bad-dwarf")),
            })
    }

    fn lines(&self) -> Option<MutexGuard<'_, Lines>> {
        self.parsed_dwarf().as_ref().ok()?.as_ref().map(lock)
    }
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

    fn demangle(&mut self, symbol: &str) -> Arc<str> {
        if let Some(known) = self.demangled.get(symbol) {
            return Arc::clone(known);
        }
        let name: Arc<str> = names::demangle(symbol).into();
        self.demangled.insert(symbol.into(), Arc::clone(&name));
        name
    }
}

/// An answer is stored whole or not at all, so a panic elsewhere leaves the cache usable.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl fmt::Debug for NameCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NameCache").finish_non_exhaustive()
    }
}
