//! Gathers the numbers of the lines that are in no tool's layout, and writes their names.

use std::path::Path;

use foldhash::HashMap;

use super::lines::MAX_STACK_DEPTH;
use crate::format::log::{FrameName, LogNumber, read_shapes};
use crate::image::{Binaries, Wanted};
use crate::locate::NumberLocator;

/// How many words are looked for among the binaries. Later ones are modules only by their extensions.
const MAX_LOOKED_UP: usize = 10_000;

/// The numbers among some lines. Those of neighbouring lines may be a stack.
#[derive(Default)]
pub(super) struct LogNumbers<'a> {
    pub stacks: Vec<Vec<LogNumber<'a>>>,
    /// For each number of all the stacks in turn, the position of its line.
    pub line_positions: Vec<usize>,
}

/// Which words of a log are the names of binaries at hand.
#[derive(Default)]
pub(super) struct ModuleNames(HashMap<String, bool>);

impl ModuleNames {
    fn is_at_hand(&mut self, path: &str, binaries: &Binaries, log: &Path) -> bool {
        if let Some(&known) = self.0.get(path) {
            return known;
        }
        if self.0.len() >= MAX_LOOKED_UP {
            return binaries
                .given()
                .iter()
                .any(|it| it.is_named_for(path, None));
        }
        let wanted = Wanted {
            path,
            build_id: None,
            dump: log,
            mapped_file: None,
        };
        let is_found = binaries.find(&wanted, |_| Ok(())).is_ok();
        *self.0.entry(path.to_owned()).or_insert(is_found)
    }

    /// Reads `lines` of `log`, each after its position, and gives `locator` the rows of their tables.
    /// A stack goes on past one line with no number, since some layouts take two lines for a frame.
    pub(super) fn find_numbers<'a>(
        &mut self,
        lines: impl Iterator<Item = (usize, &'a str)>,
        (binaries, log): (&Binaries, &Path),
        locator: &mut NumberLocator,
    ) -> LogNumbers<'a> {
        let mut found = LogNumbers::default();
        for (position, line) in lines {
            let shapes = read_shapes(line, &mut |name| self.is_at_hand(name, binaries, log));
            if let Some(row) = shapes.row {
                locator.add_row(row);
            }
            let last = found.line_positions.last();
            let mut continues = !shapes.starts_stack && last.is_some_and(|it| position - it <= 2);
            for number in shapes.numbers {
                match found.stacks.last_mut() {
                    Some(stack) if continues && stack.len() < MAX_STACK_DEPTH => stack.push(number),
                    _ => found.stacks.push(vec![number]),
                }
                found.line_positions.push(position);
                continues = true;
            }
        }
        found
    }
}

/// The text that follows a number that has `names`: ` <inner at a.c:3, inlined in outer at a.c:9>`.
pub(super) fn annotation(names: &[FrameName]) -> String {
    let parts = names.iter().map(|name| match &name.source {
        Some((file, line)) => format!("{} at {file}:{line}", name.function),
        None => name.function.clone(),
    });
    format!(" <{}>", Vec::from_iter(parts).join(", inlined in "))
}
