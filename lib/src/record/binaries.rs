//! The binaries that the recorded processes have loaded. Each build of a file is read once.

use std::cell::OnceCell;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::SystemTime;

use foldhash::HashMap;

use super::system;
use crate::address::{RuntimeAddress, Shift};
use crate::files::Input;
use crate::format::maps::Mapping;
use crate::image::Image;
use crate::image::first_page::FirstPage;
use crate::unwind::UnwindTables;

/// One build of a file, as a process had it in memory.
pub(super) struct Binary {
    pub path: String,
    /// The bytes by which it is told from another build.
    pub first_page: Vec<u8>,
    pub header: FirstPage,
    /// When a process was first seen to have it.
    seen: SystemTime,
    tables: OnceCell<Option<Rc<UnwindTables>>>,
}

/// A binary, and the address of its first page in a process.
#[derive(Clone)]
pub(super) struct Loaded {
    pub binary: Rc<Binary>,
    pub base: u64,
}

/// Every build that has been seen, by its path.
#[derive(Default)]
pub(super) struct Binaries(HashMap<String, Vec<Rc<Binary>>>);

impl Binaries {
    /// The binary at `path` that starts with `first_page`, and that a process had when it was `seen`.
    /// `None` if that is the start of no binary. Headers that are not in the page are read from the first
    /// of `files` that starts with it.
    pub(super) fn get(
        &mut self,
        path: &str,
        first_page: &[u8],
        seen: SystemTime,
        mut files: impl Iterator<Item = Input>,
    ) -> Option<Rc<Binary>> {
        let builds = self.0.entry(path.to_owned()).or_default();
        if let Some(known) = builds.iter().find(|it| it.first_page == first_page) {
            return Some(Rc::clone(known));
        }
        let header = match FirstPage::parse(first_page) {
            None if FirstPage::starts_elf(first_page) => {
                header_of(files.find(|it| it.bytes().starts_with(first_page))?.bytes())
            }
            in_page => in_page,
        };
        let binary = Rc::new(Binary {
            path: path.to_owned(),
            header: header?,
            first_page: first_page.to_vec(),
            seen,
            tables: OnceCell::new(),
        });
        builds.push(Rc::clone(&binary));
        Some(binary)
    }
}

impl Loaded {
    /// How far `image`, which is its file, has been moved.
    pub(super) fn shift(&self, image: &Image) -> Shift {
        Shift::between(RuntimeAddress(self.base), image.base.unwrap_or_default())
    }
}

impl Binary {
    /// Its unwind tables. At the first call they are read from the first of `files` that is this build.
    pub(super) fn tables(&self, files: impl Iterator<Item = Input>) -> Option<Rc<UnwindTables>> {
        let read = || {
            let mut of_this_build = files.filter(|file| self.is_start_of(file.bytes()));
            let image = Image::parse(of_this_build.next()?.known_as(&self.path)).ok()?;
            Some(Rc::new(UnwindTables::new(Arc::new(image))))
        };
        self.tables.get_or_init(read).clone()
    }

    /// The mappings of its code, were it loaded at `base`.
    pub(super) fn mappings_at(&self, base: u64) -> impl Iterator<Item = Mapping> {
        let is_deleted = self.was_replaced();
        self.header.code.iter().map(move |(pages, offset)| {
            let range = RuntimeAddress(base + pages.start)..RuntimeAddress(base + pages.end);
            Mapping {
                // A maps file has no other place for the time stamp of a Windows module.
                inode: self.header.time_stamp.unwrap_or(0).into(),
                build_id: self.header.build_id.clone(),
                is_deleted,
                ..Mapping::new(range, "r-xp", *offset, &self.path)
            }
        })
    }

    /// Whether the file has changed since it was loaded, for a binary that has no build ID to show it.
    fn was_replaced(&self) -> bool {
        let is_another = |file: Input| !self.is_start_of(file.bytes());
        self.header.build_id.is_none()
            && (system::last_changed(&self.path).is_some_and(|changed| changed > self.seen)
                || Input::open_regular(Path::new(&self.path)).is_ok_and(is_another))
    }

    /// Whether `file` has this binary's headers.
    fn is_start_of(&self, file: &[u8]) -> bool {
        header_of(file).as_ref() == Some(&self.header)
    }
}

/// What the first page of `file` says, or its headers wherever else they are.
fn header_of(file: &[u8]) -> Option<FirstPage> {
    FirstPage::parse(&file[..file.len().min(FirstPage::SIZE)]).or_else(|| FirstPage::parse(file))
}
