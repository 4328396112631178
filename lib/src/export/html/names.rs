//! The texts that all views of a page share, each once.

use std::borrow::Cow;

use foldhash::fast::RandomState;
use indexmap::IndexSet;

use crate::export::stack_namer::StackNamer;
use crate::report::{Report, distinct_names};

#[derive(Default)]
pub(super) struct Names {
    /// The name of each frame, and whether it is a marker, such as `[group]`, and no function.
    pub frames: IndexSet<(String, bool), RandomState>,
    /// Modules, files and places in them.
    pub texts: IndexSet<String, RandomState>,
}

impl Names {
    /// The position among the frames of the name of each function of `report`, by its ID.
    pub(super) fn of_functions(&mut self, report: &Report) -> Vec<u32> {
        let rows = report.functions();
        let mut positions = vec![0; report.profile().functions.len()];
        for (row, name) in rows.iter().zip(distinct_names(&rows)) {
            positions[row.id.index()] = self.frame(name, false);
        }
        positions
    }

    /// The position among the frames of each name of `namer`. Its functions are at `functions`.
    pub(super) fn of_stacks(&mut self, namer: StackNamer<'_>, mut functions: Vec<u32>) -> Vec<u32> {
        let markers = namer.into_names().into_iter().skip(functions.len());
        functions.extend(markers.map(|marker| self.frame(marker, true)));
        functions
    }

    /// The position of `text` among the texts.
    pub(super) fn text(&mut self, text: &str) -> usize {
        let known = self.texts.get_index_of(text);
        known.unwrap_or_else(|| self.texts.insert_full(text.to_owned()).0)
    }

    fn frame(&mut self, name: Cow<'_, str>, is_marker: bool) -> u32 {
        self.frames.insert_full((name.into_owned(), is_marker)).0 as u32
    }
}
